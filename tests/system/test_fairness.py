"""Which job gets the next free slot."""

import msgpack
import pytest

from harness import Worker, wait_for
from harness.machine import freeze, thaw
from harness.operations import FOREVER, cancel, holder, status, wait_until, wait_until_empty


@pytest.fixture
def gated(one_slot):
    """The queue, with its only slot taken until the run `gate` is cancelled."""
    one_slot.redis.delete(one_slot.key("recent"), one_slot.key("result:gate:gate"))
    holder(one_slot, one_slot.submit(FOREVER, run="gate", id="gate"))
    yield one_slot
    wait_until_empty(one_slot)


def finished(queue):
    """The jobs that ran to their end, in that order."""
    jobs = [msgpack.unpackb(fields[b"job"]) for _, fields in queue.redis.xrange(queue.key("recent"))]
    return [job for job in jobs if job["status"] == "ok"]


def open_gate(queue, waiting):
    wait_until(queue, waiting=waiting)
    cancel(queue, "gate")


def test_priority_comes_first_and_then_the_order_of_sending(gated):
    sent = [("a", "low"), ("b", "normal"), ("a", "high"), ("b", "low"), ("b", "normal"), ("c", "high")]
    for number, (run, priority) in enumerate(sent):
        gated.submit("1", run=run, priority=priority, id=f"p{number}")
    open_gate(gated, waiting=len(sent))
    wait_until_empty(gated)
    assert [job["id"] for job in finished(gated)] == ["p2", "p5", "p1", "p4", "p0", "p3"]


def test_runs_take_turns(gated):
    for run in "xyz":
        for _ in range(3):
            gated.submit("1", run=run)
    open_gate(gated, waiting=9)
    wait_until_empty(gated)
    assert "".join(job["run"] for job in finished(gated)) == "xyzxyzxyz"


def test_a_new_run_behind_a_thousand_jobs_gets_about_the_next_slot(gated):
    flood = [msgpack.packb({"run": "flood", "iteration": 0, "code": "1"})] * 1000
    gated.redis.lpush(gated.key("in"), *flood)
    late = gated.submit("1", run="late")
    wait_until(gated, waiting=1001)
    found = status(gated)
    assert {run["run"]: (run["running"], run["waiting"]) for run in found["runs"]} == {
        "gate": (1, 0),
        "flood": (0, 1000),
        "late": (0, 1),
    }
    assert found["oldest_wait_ms"] > 0
    cancel(gated, "gate")
    gated.reply(late)
    cancel(gated, "flood")
    assert [job["run"] for job in finished(gated)][:2] == ["flood", "late"]
    assert gated.redis.llen(gated.key("reply:flood:0")) == 1000


def test_a_free_slot_goes_to_the_run_that_holds_fewest(queue):
    with Worker(queue, slots=3):
        for number in range(5):
            queue.submit(FOREVER, run="big", id=f"big{number}")
        for number in range(3):
            queue.submit(FOREVER, run="small", id=f"small{number}")
        wait_until(queue, running=3, waiting=5)

        def held():
            return {run["run"]: run["running"] for run in status(queue)["runs"]}

        # However the first three fell, each run keeps at least one slot as slots come free.
        for run in ("big", "big", "small"):
            oldest = queue.redis.zrange(queue.key(f"running:{run}"), 0, 0)[0].decode()
            cancel(queue, run, oldest)
            wait_until(queue, running=3)
            assert sorted(held().values()) == [1, 2]
        cancel(queue, "big")
        cancel(queue, "small")


def test_a_job_that_a_busy_worker_admits_wakes_an_idle_one(gated):
    with Worker(gated, "--lease", 600, slots=1) as idle:

        def is_listed():
            return any(idle.is_called(name.decode()) for name in gated.redis.smembers(gated.key("idle")))

        wait_for(is_listed, "the new worker to be idle")
        # Frozen, it admits nothing itself, though the read that it left waiting may take one message.
        freeze(idle.pid)
        jobs = [gated.submit(f"{number}") for number in range(2)]
        wait_for(lambda: not is_listed(), "the busy worker to wake it")
        thaw(idle.pid)
        assert [gated.reply(job)["value"] for job in jobs] == [0, 1]
    cancel(gated, "gate")
