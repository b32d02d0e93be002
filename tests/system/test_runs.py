"""`paddock runs ls|show|extend|rm` and `client.history`."""

import asyncio
import json
import zipfile

import pytest

import paddock
from harness import Queue, RedisServer, Worker, release, wait_for
from harness.operations import FOREVER, ask, holder, keys
from harness.study import IDS, PRICES, run_study


@pytest.fixture(scope="module")
def client(one_slot):
    with paddock.connect(one_slot.url, queue=one_slot.name) as connected:
        run_study(connected, "study")
        yield connected


def test_history_gives_each_reply_with_what_was_sent(client, one_slot):
    history = client.history("study")
    assert [job.id for job in history] == IDS
    base, _, broken, right, *_ = history
    assert (base.value, base.stdout, base.checkpoint) == (20, "loaded\n", True)
    assert base.frames == {
        "prices": {"ref": client.frame_info("spy").id, "until": "2024-01-20", "columns": ["close"]}
    }
    assert (broken.code, broken.error.type) == ("seen.clear()\n1 / 0", "ZeroDivisionError")
    assert (right.params["cap"], right.after, right.policy) == (float("inf"), "base", "research")
    assert right.seed == right.provenance["seed"] and right.lacks is None
    assert history[5].value.equals(PRICES[["close"]] * 2)

    async def pages():
        async with paddock.connect_async(one_slot.url, queue=one_slot.name, run="study") as other:
            first = await other.history(limit=3, status="ok")
            return first, await other.history(after=first[-1], limit=2), await other.history(iteration=2)

    assert [[job.id for job in page] for page in asyncio.run(pages())] == [
        ["base", "left", "right"],
        ["deeper", "maker"],
        ["broken"],
    ]
    assert client.history("never") == []
    with pytest.raises(ValueError, match="no status 'fine'"):
        client.history("study", status="fine")


def test_history_keeps_the_order_of_sending_large_values_and_wrong_messages(client, one_slot):
    client.map("np.zeros(params['n'])", [{"n": 50_000}, {"n": 1}], run="mixed")
    one_slot.run(5, run="mixed", iteration=1, params=[1], frames="spy", limits="none", files=7)
    large, small, wrong = client.history("mixed")
    assert (len(large.value), len(small.value)) == (50_000, 1)
    assert (wrong.status, wrong.code, wrong.params) == ("invalid", None, {})
    assert len(ask(one_slot, "runs", "show", "mixed")) == 3


def test_show_lists_filters_and_pages(client, one_slot):
    lines = ask(one_slot, "runs", "show", "study")
    assert [(line["id"], line["iteration"]) for line in lines] == [(id, n) for n, id in enumerate(IDS)]
    assert lines[1]["code"] == "seen.append('left')\nseen" and lines[1]["value"] == [20, "left"]
    assert lines[3]["params"]["side"] == "right" and lines[2]["status"] == "error"

    page = one_slot.cli("runs", "show", "study", "--status", "ok", "--count", 2, "--after", "base")
    assert [row.split()[1] for row in page.stdout.splitlines()[1:3]] == ["left", "right"]
    assert "5 more; --after right" in page.stderr


def test_show_prints_a_jobs_text_as_text(client, one_slot):
    client.run("print('\\x1b[2J')  # \x1b[31m\n'\\x1b'", run="escapes", id="a", params={"\x1b": "\x9b"})
    whole = one_slot.cli("runs", "show", "escapes", "a").stdout
    assert "    print('\\x1b[2J')  # \\x1b[31m\n" in whole
    assert not {"\x1b", "\x9b"} & set(whole + one_slot.cli("runs", "show", "escapes").stdout)


def test_ls_gives_bytes_and_pages(client, one_slot):
    for number in range(3):
        client.run("'x' * params['n']", run=f"size-{number}", params={"n": number * 50_000})
    runs = ask(one_slot, "runs", "ls", "size-")
    assert [run["run"] for run in runs] == ["size-2", "size-1", "size-0"]
    assert runs[0]["bytes"] > 100_000 > 5_000 > runs[2]["bytes"]
    page = one_slot.cli("runs", "ls", "size-", "--after", "size-2", "--count", 1)
    assert page.stdout.splitlines()[1].split()[:2] == ["size-1", "1"] and "--after size-1" in page.stderr
    (first,) = client.runs("size-", limit=1)
    assert [run.run for run in client.runs("size-", after=first)] == ["size-1", "size-0"]
    assert client.runs("study")[0].frame_bytes > 50_000


def test_extend_only_ever_lengthens(client, one_slot):
    client.run("1", run="brief", id="a", ttl_s=600)
    assert ask(one_slot, "runs", "extend", "brief", "--ttl", "7d") == [
        {"run": "brief", "jobs": 1, "ttl_s": 604_800}
    ]
    assert client.extend_run("brief", ttl_s=5) == 1
    assert min(one_slot.redis.ttl(one_slot.key(key)) for key in ("result:brief:a", "record:brief")) > 600_000


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("runs", "takes ls, show"),
        ("runs show never", "no ended job of run never"),
        ("runs show study nobody", "no ended job 'nobody'"),
        ("runs show a:b", "must be 1 to 128"),
        ("runs ls --force", "takes no --force"),
        ("runs extend study", "--ttl SPAN"),
        ("runs extend study --ttl soon", '"soon"'),
        ("runs rm never", "no run never"),
        ("runs rm *", "must be 1 to 128"),
        ("runs export study out.tar", ".zip"),
        ("rerun", "usage"),
    ],
)
def test_wrong_input_is_refused_with_its_cause(client, one_slot, words, cause):
    done = one_slot.cli(*words.split())
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


def test_rm_frees_a_full_redis_in_short_steps():
    with RedisServer("--maxmemory-policy", "noeviction") as server:
        queue = Queue(server)
        with Worker(queue), paddock.connect(queue.url, queue=queue.name) as client:
            client.run("1", run="stays")
            before = server.client.info("memory")["used_memory"]
            client.run("pd.Series(np.arange(1e6))", run="large", keep="made", checkpoint=True)
            client.run("1 / 0", run="large", dead_letter="all", frames={"made": "made"})
        server.client.mset({f"other:{number}": "" for number in range(3000)})
        server.client.config_set("maxmemory", 1)
        calls = server.client.info("commandstats").get("cmdstat_scan", {"calls": 0})["calls"]

        assert ask(queue, "runs", "rm", "large") == [{"run": "large", "jobs": 2}]
        assert server.client.info("commandstats")["cmdstat_scan"]["calls"] - calls > 3
        assert not [
            key for key in keys(queue) if "large" in key or key.startswith(("chunk:", "frame:", "dead"))
        ]
        wait_for(lambda: server.client.info("memory")["used_memory"] < before + 4e6, "the memory to be freed")
        assert [run["run"] for run in ask(queue, "runs", "ls")] == ["stays"]


def test_rm_spares_a_run_with_pending_jobs_unless_forced(client, one_slot):
    client.run("1", run="busy", id="done")
    job = client.submit(FOREVER, run="busy", id="slow")
    holder(one_slot, {"run": "busy", "id": job.id})
    refused = one_slot.cli("runs", "rm", "busy")
    assert refused.returncode == 2 and "--force" in refused.stderr
    assert len(client.history("busy")) == 1
    assert ask(one_slot, "runs", "rm", "busy", "--force") == [{"run": "busy", "jobs": 2}]
    assert client.runs("busy") == []


def test_a_run_that_the_release_stored_opens_and_says_what_it_lacks(queue, tmp_path):
    with release.worker(queue):
        for iteration in (1, 0):
            queue.run(
                "params['n']",
                run="old",
                id=f"j{iteration}",
                iteration=iteration,
                params={"n": iteration},
                seed=7,
            )
    assert [(run["run"], run["jobs"]) for run in ask(queue, "runs", "ls")] == [("old", 2)]
    lines = ask(queue, "runs", "show", "old")
    assert [(line["value"], line["code"], line["params"], line["seed"]) for line in lines] == [
        (0, None, None, 7),
        (1, None, None, 7),
    ]
    assert (
        "without its code" in lines[0]["lacks"]
        and "without its code" in queue.cli("runs", "show", "old").stdout
    )

    exported = queue.cli("runs", "export", "old", tmp_path / "old.zip")
    assert exported.returncode == 0 and "job j0: version 0.1.0" in exported.stderr
    assert json.loads(zipfile.ZipFile(tmp_path / "old.zip").read("jobs/1/reply.json"))["value"] == 1
    assert queue.cli("runs", "export", "old", tmp_path / "old.ipynb").returncode == 0
    assert "without its code" in (tmp_path / "old.ipynb").read_text()
    with Worker(queue):
        again = queue.cli("rerun", tmp_path / "old.zip")
    assert again.returncode == 1 and "j0: unknown: version 0.1.0" in again.stdout
    assert ask(queue, "runs", "rm", "old") == [{"run": "old", "jobs": 2}]
