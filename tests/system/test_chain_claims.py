"""Which worker of a fleet runs a job that continues a checkpoint."""

import contextlib

import pytest

from harness import Queue, Worker, wait_for
from harness.operations import FOREVER, cancel, holder, status, wait_until
from harness.records import change_only_record
from harness.steps import resumed, step, submit_step


@pytest.fixture(scope="module")
def fleet(server):
    queue = Queue(server)
    with contextlib.ExitStack() as stack:
        queue.workers = [stack.enter_context(Worker(queue, slots=1, wait=False)) for _ in range(3)]
        for worker in queue.workers:
            worker.wait_for_log("worker.ready")
        yield queue


def ran_on(reply):
    return reply["provenance"]["worker"]


def seem_slow(queue, job):
    """Stands in for a checkpoint that took ten minutes to make, before any job continues it."""
    change_only_record(queue, job["run"], chain_ms=600_000)


def occupy_holder(queue, root):
    job = submit_step(queue, FOREVER, root, checkpoint=False)
    assert holder(queue, job) == ran_on(root)
    return job


def test_steps_wait_for_the_holder_of_a_costly_checkpoint_and_hold_up_no_other_job(fleet):
    root = step(fleet, "x = 1", run="costly")
    seem_slow(fleet, root)
    before = status(fleet)["checkpoints"]
    busy = occupy_holder(fleet, root)
    jobs = [submit_step(fleet, "x", root, checkpoint=False) for _ in range(80)]
    assert fleet.value("2", run="costly") == 2
    wait_until(fleet, unread=0, waiting=80, running=1)
    cancel(fleet, "costly", busy["id"])
    replies = [fleet.reply(job) for job in jobs]
    assert {(reply["value"], ran_on(reply), resumed(reply)) for reply in replies} == {
        (1, ran_on(root), "memory")
    }
    after = status(fleet)["checkpoints"]
    assert after["hits"] - before["hits"] in (80, 81) and after["rebuilds"] == before["rebuilds"]
    assert f"{after['held']} in memory, {after['hits']} hits" in fleet.cli("status").stdout


def test_a_busy_holder_of_a_cheap_checkpoint_does_not_idle_the_others(fleet):
    root = step(fleet, "x = 1", run="cheap")
    busy = holder(fleet, submit_step(fleet, FOREVER, root, checkpoint=False))
    reply = step(fleet, "x", root)
    cancel(fleet, "cheap")
    assert reply["value"] == 1 and ran_on(reply) != busy


def test_a_lost_checkpoint_is_rebuilt_once_by_the_whole_fleet(fleet):
    root = step(fleet, "x = 1", run="lost")
    seem_slow(fleet, root)
    (leaving,) = (worker for worker in fleet.workers if worker.is_called(ran_on(root)))
    busy = occupy_holder(fleet, root)
    jobs = [submit_step(fleet, "x", root, checkpoint=False) for _ in range(12)]
    wait_for(lambda: fleet.redis.zcard(fleet.key("parked")) == 12, "the jobs to be left to the holder")
    before = status(fleet)["checkpoints"]["rebuilds"]
    leaving.process.terminate()
    leaving.wait_for_log("worker.draining")
    cancel(fleet, "lost", busy["id"])
    replies = [fleet.reply(job) for job in jobs]
    assert sorted(map(resumed, replies)) == ["memory"] * 11 + ["replay"]
    assert status(fleet)["checkpoints"]["rebuilds"] == before + 1
    assert leaving.stop() == 0
