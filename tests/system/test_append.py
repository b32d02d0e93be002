"""`frame append` and `append_frame`, through a real Redis, with today's workers and the release's."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import paddock
from harness import Queue, RedisServer, Worker, release, wait_for
from paddock._runtime import finish

DAYS = pd.date_range("2024-01-01", periods=40, name="date")
PRICES = pd.DataFrame({"close": np.arange(40) + 0.5, "volume": np.arange(40)}, DAYS)


def connect(queue):
    return paddock.connect(queue.url, queue=queue.name)


@pytest.fixture(scope="module")
def client(one_slot):
    with connect(one_slot) as connected:
        yield connected


def ask(queue, script, *arguments):
    with connect(queue) as client:
        return finish(client._inner._link.query(script, *arguments))


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_freq=False)


def frame_keys(queue):
    return sorted(queue.redis.keys(queue.key("frame*")) + queue.redis.keys(queue.key("chunk:*")))


def end_all_holds(queue):
    if held := queue.redis.zrange(queue.key("frame-expiry"), 0, -1):
        queue.redis.zadd(queue.key("frame-expiry"), dict.fromkeys(held, 1))


def test_every_version_is_whole_for_jobs_and_readers(client):
    ids = {10: client.put_frame("versions", PRICES[:10])}
    for end in (11, 12, 13, 14):
        ids[end] = client.append_frame("versions", PRICES[end - 1 : end])
    for end in (12, 14, 10, 11):  # from nothing, from a joined version, the first, and from the first
        assert_same(client.run("p", frames={"p": ids[end]}).value, PRICES[:end])
        assert_same(client.get_frame(ids[end]), PRICES[:end])
    info = client.frame_info("versions")
    assert (info.id, info.version, info.summary["rows"]) == (ids[14], 5, 14)
    assert info.summary["last"] == "2024-01-14T00:00:00"
    assert client.append_frame("versions", PRICES[:0]) == ids[14]


def test_windows_keep_and_the_check_work_on_an_appended_frame(client):
    client.put_frame("cut", PRICES[:20])
    client.append_frame("cut", PRICES[20:])
    window = {"ref": "cut", "since": "2024-01-15", "until": "2024-01-25"}
    reply = client.run("p", frames={"p": window}, keep="part")
    assert_same(client.get_frame(reply.kept), PRICES[14:25])
    assert (
        client.run("p.close.shift(-1)", frames={"p": "cut"}, check=["lookahead"]).lookahead.verdict == "leak"
    )


def test_only_the_new_rows_are_sent_and_a_job_maps_one_block():
    minutes = pd.date_range("2020", periods=200_002, freq="min")
    table = pd.DataFrame(np.arange(800_008.0).reshape(-1, 4), minutes, list("abcd"))
    with RedisServer() as server, connect(queue := Queue(server)) as client, Worker(queue, slots=1) as worker:
        client.put_frame("large", table[:-2])
        client.append_frame("large", table[-2:-1])
        client.run("0", frames={"p": "large"})
        before = server.client.info("stats")
        client.append_frame("large", table[-1:])
        code = """
owner = p.to_numpy()
while isinstance(owner, np.ndarray):
    owner = owner.base
len(p), p["d"].iloc[-1], type(owner).__name__"""
        assert client.run(code, frames={"p": "large"}).value == [200_002, 800_007, "memoryview"]
        after = server.client.info("stats")
        for way in ("total_net_input_bytes", "total_net_output_bytes"):
            assert after[way] - before[way] < 200_000, way  # of 8 MB
        client.run("0", frames={"p": "large"})
        assert worker.log().count("to join") == 2


def test_appends_at_once_lose_nothing(one_slot, client):
    client.put_frame("raced", PRICES[:8])

    def write(first):
        with connect(one_slot) as own:
            for row in range(first, 24, 4):
                own.append_frame("raced", PRICES[row : row + 1])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(8, 12)))
    assert_same(client.get_frame("raced"), PRICES[:24])
    assert client.frame_info("raced").version == 17


def test_a_commit_that_is_repeated_after_another_append_counts_once(queue):
    with connect(queue) as client:
        base = client.put_frame("p", PRICES[:5])
        id = client.append_frame("p", PRICES[5:6])
        client.append_frame("p", PRICES[6:7])
        upload = queue.redis.hget(queue.key(f"frame:{id}"), "upload")
        assert ask(queue, "frame_append", "p", base, 1, id, upload, 1, 1, b"\x80") == 2
        assert ask(queue, "frame_append", "p", base, 1, id, "another", 1, 1, b"\x80") == "moved"
        assert_same(client.get_frame("p"), PRICES[:7])


def test_a_refusal_names_the_cause_and_changes_nothing(client):
    id = client.put_frame("refusing", PRICES[:10])
    with pytest.raises(ValueError, match="overlap 2 of the frame's, from 2024-01-09T00:00:00; replace=True"):
        client.append_frame("refusing", PRICES[8:12])
    with pytest.raises(paddock.NotFound, match="there is no frame 'absent'"):
        client.append_frame("absent", PRICES)
    with pytest.raises(TypeError, match="not dict"):
        client.append_frame("refusing", {})
    assert client.frame_info("refusing").id == id


def test_removing_a_name_frees_only_what_no_other_needs(queue):
    with connect(queue) as client:
        for name in ("long", "short"):
            client.put_frame(name, PRICES[:5])
            client.append_frame(name, PRICES[5:6])
        ticks = pd.date_range("2025", periods=70, freq="s")  # more than one step of the collector
        for tick in ticks:
            client.append_frame("long", PRICES[:1].set_axis([tick]))
        client.remove_frame("long")
        assert len(queue.redis.keys(queue.key("frame:*"))) == 2
        assert_same(client.get_frame("short"), PRICES[:6])
        client.remove_frame("short")
    assert frame_keys(queue) == []


def test_the_command_line(one_slot, tmp_path):
    def frame(*words, status=0, **options):
        done = one_slot.cli("frame", *words, **options)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr * bool(status)

    head = "date,symbol,close\n"
    (first := tmp_path / "first.csv").write_text(head + "2024-01-02,A,1.5\n2024-01-02,B,2.5\n")
    (second := tmp_path / "second.csv").write_text(head + "2024-01-03,A,3\n2024-01-03,B,4\n")
    assert "`paddock frame put` stores" in frame("append", "cli", first, status=2)
    frame("put", "cli", first)
    assert json.loads(frame("append", "cli", second, "--json"))["rows"] == 4
    assert "2024-01-03T00:00:00, A; --replace" in frame("append", "cli", second, status=2)
    fix = head + "2024-01-03,A,9.5\n"
    assert "version 3 (1 row added, 1 replaced)" in frame("append", "cli", "-", "--replace", input=fix)
    rows = ["2024-01-02,A,1.5", "2024-01-02,B,2.5", "2024-01-03,A,9.5", "2024-01-03,B,4.0"]
    assert frame("get", "cli", "-").split() == [head.strip(), *rows]
    shown = frame("show", "cli")
    assert "4 rows" in shown and "1.5" in shown and "9.5" in shown
    listed = [json.loads(line) for line in frame("ls", "--json").splitlines()]
    assert [(each["version"], each["rows"]) for each in listed if each["name"] == "cli"] == [(3, 4)]
    frame("append", "cli", "-", "--whole", input=head + "2024-01-04,A,5\n")
    id = json.loads(frame("show", "cli", "--json"))["id"]
    assert one_slot.redis.hget(one_slot.key(f"frame:{id}"), "base") is None
    assert one_slot.value("p.close.tolist()", frames={"p": "cli"}) == [1.5, 2.5, 9.5, 4, 5]
    assert "takes no --replace" in frame("put", "cli", first, "--replace", status=2)


def test_a_polars_table_is_put_and_appended(client):
    polars = pytest.importorskip("polars")
    table = polars.from_pandas(PRICES.reset_index())
    client.put_frame("polars", table[:30])
    assert_same(client.run("p", frames={"p": "polars"}).value, PRICES[:30].reset_index())
    client.append_frame("polars", table[30:])
    assert_same(client.get_frame("polars"), PRICES.reset_index())
    client.put_frame("indexed", PRICES[:30])
    client.append_frame("indexed", table[30:])
    assert_same(client.get_frame("indexed"), PRICES)


def test_the_released_client_neither_misreads_nor_frees_an_appended_frame(queue, tmp_path):
    (path := tmp_path / "prices.csv").write_text(PRICES[:10].to_csv())
    assert release.cli(queue, "frame", "put", "p", path).returncode == 0
    with connect(queue) as client:
        client.append_frame("p", PRICES[10:11])
        client.append_frame("p", PRICES[11:12])
        end_all_holds(queue)
        rows, refusal = release.python(
            queue,
            """
            import pandas as pd
            client = paddock.connect()
            client.put_frame("other", pd.Series([1]))
            client.remove_frame("other")  # which runs its collector
            try:
                client.get_frame("p")
            except ValueError as error:
                result = [client.frame_info("p").summary["rows"], str(error)]
            """,
        )
        assert rows == 12 and "version 2 is unknown" in refusal
        assert client.get_frame("p")["close"].tolist() == PRICES["close"][:12].tolist()

    assert release.cli(queue, "frame", "rm", "p").returncode == 0
    assert len(queue.redis.keys(queue.key("frame:*"))) == 2
    while ask(queue, "frame_collect"):
        pass
    assert frame_keys(queue) == []


def test_beside_a_released_worker(server, queue, tmp_path):
    shared_cache = {"PADDOCK_CACHE_DIR": str(tmp_path / "cache")}
    with connect(queue) as client:
        client.put_frame("p", PRICES[:10])
        appended = client.append_frame("p", PRICES[10:11])
        with release.worker(queue, slots=1, env=shared_cache):
            late = queue.run("len(p)", frames={"p": "p"})
            assert late["status"] != "ok" and "version 2 is unknown" in late["error"]["message"]
            client.append_frame("p", PRICES[11:12])  # which is stored whole, for its sake
            assert queue.value("len(p)", frames={"p": "p"}) == 12

            # It has put the addition's own bytes in the host's cache, under the version's id.
            other = Queue(server)
            with connect(other) as second, Worker(other, slots=1, env=shared_cache):
                second.put_frame("p", PRICES[:10])
                assert second.append_frame("p", PRICES[10:11]) == appended
                assert other.value("len(p)", frames={"p": "p"}) == 11


def test_a_job_on_an_appended_frame_waits_for_a_worker_that_can_read_it(one_slot, client):
    client.put_frame("needed", PRICES[:10])
    client.append_frame("needed", PRICES[10:11])
    busy = client.submit("while True: pass")
    job = client.submit("len(p)", frames={"p": "needed"})
    key = one_slot.key(f"job:{job.run}:{job.id}")
    assert wait_for(lambda: one_slot.redis.hget(key, "lane"), "the job to wait") == b"research,append"
    client.cancel(busy)
    assert client.wait(job).value == 11
