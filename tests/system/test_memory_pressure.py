"""Large replies leave room in Redis for other runs' jobs."""

import re

import pytest

from harness import Queue, RedisServer, Worker, wait_for
from harness.operations import ask, dead_letters, replies, status, wait_until_empty
from harness.web import Dashboard, Metrics

MB = 1 << 20


def peak(server):
    return server.client.info("memory")["used_memory_peak"]


@pytest.fixture(scope="module")
def tight():
    with RedisServer() as server:
        # A tenth of this is far more than Redis's own buffers and statistics grow and shrink by.
        server.client.set("ballast", bytes(40 * MB))
        queue = Queue(server)
        with Worker(queue):
            queue.value("1")  # Redis sets memory aside when it first sees each script and command.
            yield queue


def leave_room(queue, size):
    """Sets `maxmemory` so that large replies may take about `size` more bytes."""
    queue.redis.config_set("maxmemory", int((queue.redis.info("memory")["used_memory"] + size) / 0.9))


def test_twelve_large_values_neither_fill_redis_nor_stop_other_runs():
    cap = 150 * MB
    with RedisServer("--maxmemory", cap, "--appendonly", "yes", "--appendfsync", "no") as server:
        queue = Queue(server)
        with Worker(queue, "--http", "127.0.0.1:0", "--lease", 5) as worker:
            jobs = [queue.submit("b'x' * (40 << 20)", run="large", id=f"j{n}") for n in range(12)]
            answers = []
            for number, job in enumerate(jobs):
                answers.append(queue.reply(job))
                assert queue.value(f"{number}", run="small") == number
                if "more" in answers[-1]:
                    assert len(answers[-1].pop("value")) == 40 * MB
            whole = [reply for reply in answers if reply["status"] == "ok"]
            cut = [reply for reply in answers if reply["status"] != "ok"]
            assert 1 <= len(whole) <= 3 and all("more" in reply and "dropped" not in reply for reply in whole)
            for reply in cut:
                assert (reply["status"], reply["error"]["type"]) == ("failed", "RedisFull")
                assert reply["value"] is None and reply["dropped"] == {"value": 40 * MB + 5}
            assert {letter["id"] for letter in dead_letters(queue)} == {reply["id"] for reply in cut}

            found = status(queue)
            assert found["replies_dropped"] == len(cut) and found["memory"]["max"] == cap
            assert found["memory"]["room"] == int(cap * 0.9) - found["memory"]["used"]
            assert f"from {len(cut)} replies" in queue.cli("status").stdout
            url = re.search(r"http://\S+/(?=metrics)", worker.log())[0]
            wait_for(lambda: Metrics(url)("queue_replies_dropped_total") == len(cut), "the metric")
            assert Metrics(url)("redis_max_bytes") == cap and Metrics(url)("redis_used_bytes") > 40 * MB
            with Dashboard(queue) as dashboard:
                metrics = Metrics(dashboard.url)
            assert (metrics("queue_replies_dropped_total"), metrics("redis_max_bytes")) == (len(cut), cap)
            assert metrics("redis_room_bytes") == int(cap * 0.9) - metrics("redis_used_bytes")

            queue.redis.delete(*whole[0]["more"])
            ask(queue, "dlq", "replay", cut[0]["id"])
            again = queue.reply(cut[0])
            assert (again["status"], again["replay"], len(again["value"])) == ("ok", 1, 40 * MB)
        print("peak", peak(server) / cap)
        assert peak(server) < 1.2 * cap

        # Loading the append-only file repeats every write, and `maxmemory` does not apply meanwhile.
        server.kill()
        server.start()
        print("peak after the restart", peak(server) / cap)
        assert 40 * MB < peak(server) < 1.2 * cap
        queue.submit("1")


def test_many_replies_that_need_no_chunks_do_not_fill_redis_either(tight):
    leave_room(tight, 2 * MB)
    jobs = [tight.submit("'x' * 200_000") for _ in range(16)]
    wait_until_empty(tight)
    assert tight.value("1") == 1
    assert {reply["status"] for job in jobs for reply in replies(tight, job)} == {"ok", "failed"}


def test_a_job_that_loses_only_printed_text_keeps_its_status_and_the_ends_of_the_text(tight):
    leave_room(tight, -2 * MB)
    printing = "print('first' + 'é' * 15_000 + 'last')\n"
    fine, broken = tight.run(printing + "7", id="fine"), tight.run(printing + "1 / 0", id="broken")
    assert (fine["status"], fine["value"]) == ("ok", 7)
    assert (broken["status"], broken["error"]["type"]) == ("error", "ZeroDivisionError")
    for reply in fine, broken:
        head, note, tail = reply["stdout"].splitlines()
        assert re.fullmatch("firsté+", head) and re.fullmatch("é+last", tail)
        assert reply["dropped"] == {"stdout": 30_009 - len((head + tail).encode())}
        assert str(reply["dropped"]["stdout"]) in note
    assert {"fine", "broken"} <= {letter["id"] for letter in dead_letters(tight) if letter["replayable"]}


def test_a_frame_to_keep_and_artifacts_need_room_too(tight):
    leave_room(tight, -2 * MB)
    keeping = tight.run("pd.Series(np.arange(10_000.0))", keep="large")
    assert (keeping["status"], keeping["kept"], list(keeping["dropped"])) == ("failed", None, ["value"])
    writing = tight.run("import pathlib\n_ = pathlib.Path('out.txt').write_text('x' * 300_000)")
    assert (writing["status"], writing["artifacts"]) == ("failed", {})
    assert list(writing["dropped"]) == ["artifacts"]
