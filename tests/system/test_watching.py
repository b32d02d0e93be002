"""`paddock status` and `paddock events`, and the records that the dashboard reads."""

import subprocess

import msgpack
import pytest

from harness import PADDOCK, Queue, RedisServer, wait_for
from harness.machine import environment
from harness.operations import FOREVER, ask, cancel, holder, status, wait_until


def test_status_of_a_queue_that_has_no_worker(queue):
    queue.submit("1")
    found = status(queue)
    assert (found["workers"], found["unread"], found["runs"], found["ended"]) == ([], 1, [], {})
    assert "start one with `paddock worker`" in queue.cli("status").stdout


@pytest.mark.parametrize(
    "words", [["status"], ["events", "--follow"], ["dlq", "list"], ["cancel", "--run", "r"]]
)
def test_no_redis_is_exit_status_3(words):
    with RedisServer(start=False) as absent:
        assert Queue(absent).cli(*words).returncode == 3


def test_status_shows_workers_runs_and_totals(one_slot):
    one_slot.run("import os\nimport sys")
    holder(one_slot, one_slot.submit(FOREVER, run="slow", id="held"))
    for run in ("slow", "second", "third"):
        one_slot.submit("1", run=run)
    wait_until(one_slot, waiting=3)

    (found,) = ask(one_slot, "status", "--runs", 2)
    (worker,) = found["workers"]
    assert (worker["state"], worker["slots"], worker["busy"]) == ("serving", 1, 1)
    assert worker["offer"]["research"]["limits"]["wall_s"] == 300
    assert found["runs"] == [
        {"run": "slow", "waiting": 1, "running": 1},
        {"run": "second", "waiting": 1, "running": 0},
    ]
    assert (found["run_count"], found["ended"], found["layers"]) == (3, {"rejected": 1}, {"scan": 1})
    shown = one_slot.cli("status", "--runs", 2).stdout
    assert worker["name"] in shown and "1 running, 3 waiting" in shown and "and 1 more" in shown
    cancel(one_slot, "slow")


def test_events_are_those_of_the_replies(one_slot):
    one_slot.run("import socket", run="earlier")
    reply = one_slot.run("x = 1\nimport os\neval('1')", run="audited", id="two")
    found = ask(one_slot, "events", "--run", "audited")
    assert [{key: event[key] for key in reply["events"][0]} for event in found] == reply["events"]
    assert {(event["id"], event["iteration"], event["attempt"]) for event in found} == {
        ("two", reply["iteration"], 1)
    }
    assert ask(one_slot, "events", "--last", 1) == found[1:]
    assert ask(one_slot, "events", "--last", 5000) == ask(one_slot, "events")
    assert ask(one_slot, "events", "--layer", "kernel") == []
    assert one_slot.cli("events", "--layer", "scna").returncode == 2


def test_follow_prints_new_events_as_text_and_rides_out_a_restart(tmp_path):
    with RedisServer() as server, open(tmp_path / "out", "w") as out:
        queue = Queue(server)

        def add_and_see(message):
            queue.redis.xadd(
                queue.key("events"), {"run": "r", "iteration": 1, "line": "", "message": message}
            )
            wait_for(lambda: message[-5:] in (tmp_path / "out").read_text(), "the event to be printed")

        command = [PADDOCK, "events", "--follow", "--redis", server.url, "--queue", queue.name]
        with subprocess.Popen(command, stdout=out, env=environment()) as follower:
            try:
                add_and_see("\x1b[2J\nfirst")
                server.kill()
                server.start()
                add_and_see("again")
            finally:
                follower.kill()
        assert ["\x1b" in line for line in (tmp_path / "out").read_text().splitlines()] == [False, False]


def test_recent_jobs_are_recorded(one_slot):
    reply = one_slot.run("import os", id="recent")
    ((_, fields),) = one_slot.redis.xrevrange(one_slot.key("recent"), count=1)
    job = msgpack.unpackb(fields[b"job"])
    assert (job["id"], job["status"], job["layers"]) == ("recent", "rejected", ["scan"])
    assert job["run_ms"] == pytest.approx(reply["usage"]["run_ms"], abs=0.001)
