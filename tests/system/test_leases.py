"""Workers that die, freeze or leave, and the jobs that they held."""

from contextlib import ExitStack

import msgpack

from harness import Worker, wait_for
from harness.machine import freeze, thaw
from harness.operations import (
    FOREVER,
    GATED,
    ask,
    cancel,
    expire_lease,
    gates,
    holder,
    lease_end,
    open_gates,
    replies,
    script,
    status,
    wait_until,
    wait_until_empty,
    worker_holding,
)

# Only for a worker that is meant to lose its job, and that has no rival until then.
SHORT_LEASE = ("--lease", 1)


def start_workers(stack, queue, count, slots):
    workers = [stack.enter_context(Worker(queue, slots=slots, wait=False)) for _ in range(count)]
    for worker in workers:
        worker.wait_for_log("worker.ready")
    return workers


def test_a_job_outlasts_its_lease_on_a_live_worker_and_moves_when_that_freezes(queue):
    with Worker(queue, *SHORT_LEASE, slots=1) as frozen:
        job = queue.submit(FOREVER, id="frozen")
        holder(queue, job)
        first_end = lease_end(queue, job)
        wait_for(lambda: lease_end(queue, job) > first_end + 1000, "the job to outlast its lease")
        freeze(frozen.pid)
        with Worker(queue, slots=1) as other:
            worker_holding(queue, job, [other])
            thaw(frozen.pid)
            frozen.wait_for_log("job.stopped")
            other.wait_for_log("lease.reaped")
            cancel(queue, "test", "frozen")
            assert [(r["status"], r["attempt"]) for r in replies(queue, job)] == [("cancelled", 2)]


def test_a_dead_workers_job_runs_again_with_its_seed(queue):
    with Worker(queue, *SHORT_LEASE, slots=1) as dead:
        job = queue.submit(GATED + "'passed'", id="killed")
        gates(dead)
        seed = int(queue.redis.hget(queue.key("job:test:killed"), "seed"))
        dead.kill()
    with Worker(queue, slots=1) as other:
        open_gates(other)
        reply = queue.reply(job)
        assert (reply["value"], reply["attempt"], reply["provenance"]["seed"]) == ("passed", 2, seed)
        wait_for(lambda: len(status(queue)["workers"]) == 1, "the dead worker to leave the status")


def test_a_frozen_worker_that_wakes_with_a_reply_is_refused(queue):
    with Worker(queue, *SHORT_LEASE, slots=1) as frozen:
        job = queue.submit(GATED, id="once")
        gates(frozen)
        freeze(frozen.pid)
        open_gates(frozen)  # its cell runs on
        with Worker(queue, slots=1) as other:
            gates(other)
            assert frozen.stop() == 0
            assert replies(queue, job) == []
            open_gates(other)
            wait_until_empty(queue)
    assert [r["attempt"] for r in replies(queue, job)] == [2]


def test_the_last_try_runs_alone_and_a_third_loss_fails_the_job(queue):
    with ExitStack() as stack:
        workers = start_workers(stack, queue, 3, slots=2)
        poison = queue.submit(FOREVER, id="poison", meta={"note": b"\xff"})
        worker_holding(queue, poison, workers).kill()
        expire_lease(queue, poison)
        worker_holding(queue, poison, workers).kill()
        (last,) = [worker for worker in workers if not worker.killed]

        # One slot stays taken and the other has work, so the worker is empty only if it makes itself so.
        holder(queue, queue.submit(FOREVER, id="neighbour", run="other"))
        for _ in range(3):
            queue.submit(GATED, run="filler")
        gates(last)
        expire_lease(queue, poison)
        wait_until(queue, unread=0, waiting=3, running=2)
        open_gates(last)
        wait_for(lambda: queue.redis.scard(queue.key("clearing")), "the worker to start making room")
        wait_until(queue, running=1)
        assert script(queue, "lookup", "test", "poison")["jobs"] == ["waiting"]
        cancel(queue, "other")
        assert worker_holding(queue, poison, workers) is last
        queue.submit("1", run="filler", priority="high")
        wait_until(queue, unread=0)
        assert status(queue)["running"] == 1
        cancel(queue, "filler")
        last.kill()
        expire_lease(queue, poison)

        stack.enter_context(Worker(queue))
        reply = queue.reply(poison)
        assert (reply["status"], reply["attempt"], reply["meta"]) == ("failed", 3, {"note": b"\xff"})
        assert reply.keys() == queue.run("1").keys()
        (letter,) = ask(queue, "dlq", "show", "poison")
        assert [(a["attempt"], a["ending"]) for a in letter["history"]] == [
            (1, "lost"),
            (2, "lost"),
            (3, "lost"),
        ]
        assert len({a["worker"] for a in letter["history"]}) == 3

        ask(queue, "dlq", "replay", "poison", "--limit", "wall_s=0.2")
        reply = queue.reply(poison)
        assert (reply["status"], reply["attempt"], reply["replay"]) == ("limit", 4, 1)


def test_a_worker_that_is_told_twice_to_stop_puts_its_job_back_first_and_unspent(queue):
    with Worker(queue, slots=1) as leaving:
        held = queue.submit(FOREVER, id="held")
        holder(queue, held)
        queue.submit(FOREVER, id="behind")
        wait_until(queue, waiting=1)
        leaving.process.terminate()
        leaving.wait_for_log("worker.draining")
        assert leaving.stop() == 0
    assert status(queue)["workers"] == []
    with Worker(queue, slots=1):
        holder(queue, held)
        cancel(queue, "test")
        assert queue.reply(held)["attempt"] == 1


def test_a_message_that_a_dead_worker_left_in_triage_is_swept(served):
    job = {"run": "swept", "iteration": 0, "code": "7"}
    served.redis.lpush(served.key("triage"), msgpack.packb(job))
    assert served.reply(job)["value"] == 7
