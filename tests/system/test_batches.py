"""Under a backlog of short jobs, a worker claims several for one slot and finishes them in one call.

How large a worker's batches get depends on the host's speed. So the first tests play the worker's part in
the scripts, and the others assert only what holds for batches of any size.
"""

import itertools

import msgpack
import pytest

from harness import Worker, release, wait_for
from harness.operations import (
    FOREVER,
    admit,
    cancel,
    expire_lease,
    holder,
    keys,
    replies,
    script,
    script_source,
    status,
    wait_until,
    wait_until_empty,
)
from harness.records import jobs_of

SWEEP = {"run": "sweep", "iteration": 0}
LEFT_WAITING = 32


def send(queue, count, **unusual):
    """Sends the jobs p0, p1… of one run. `unusual` gives some of them other fields."""
    jobs = [SWEEP | {"id": f"p{n}", "code": "params['n']", "params": {"n": n}} for n in range(count)]
    jobs = [job | unusual.get(job["id"], {}) for job in jobs]
    queue.redis.lpush(queue.key("in"), *map(msgpack.packb, jobs))
    return jobs


def ids(first, stop):
    return [f"p{n}" for n in range(first, stop)]


def answered(queue):
    return [reply["id"] for reply in replies(queue, SWEEP)]


def figures(queue):
    return {run["run"]: (run["running"], run["waiting"]) for run in status(queue)["runs"]}


class Actor:
    """Calls the scripts as a worker does. A call gives its result, its claims and those made ahead."""

    def __init__(self, queue):
        self.queue, self.tokens, self.calls = queue, {}, itertools.count()

    def call(self, name, free, *arguments):
        token = f"token{next(self.calls)}"
        worker = ("actor", token, 600_000, 10, free, 0)
        result, claims, _, ahead, _ = script(self.queue, name, *worker, *arguments, packed=False)
        claimed, ahead = ([claim[2].decode() for claim in group] for group in (claims, ahead))
        self.tokens |= dict.fromkeys(claimed + ahead, token)
        return result, claimed, ahead

    def finish(self, ended, ahead=0, free=1, in_slot=""):
        endings = [(id, self.tokens[id], "ok", msgpack.packb({"id": id}), 1, "") for id in ended]
        return self.call("finish", free, ahead, "sweep", in_slot, *itertools.chain(*endings))

    def batch(self, ahead):
        """Ends one job, and gives the batch that follows it."""
        _, first, _ = self.call("claim", 1)
        _, claimed, more = self.finish(first, ahead)
        return claimed + more


@pytest.fixture
def actor(queue):
    """The queue's real worker admits jobs, and has its only slot taken."""
    with Worker(queue, "--grace", 0, "--lease", 600, slots=1):
        holder(queue, queue.submit(FOREVER, run="gate", id="gate"))
        yield Actor(queue)


def admitted(actor, count, **unusual):
    jobs = send(actor.queue, count, **unusual)
    wait_until(actor.queue, unread=0, waiting=count)
    return jobs


def test_one_call_ends_a_batch_and_a_repeat_of_it_changes_nothing(actor):
    unusual = {"p3": {"code": "'another'" + " " * 300}, "p4": {"ttl_s": 90_000}, "p5": {"iteration": 1}}
    jobs = admitted(actor, 60, **unusual)
    batch = actor.batch(7)
    assert batch == ids(1, 9)
    assert actor.finish(batch, free=0)[0] == [b"done"] * 8
    assert actor.finish(batch, free=0)[0] == [b"stale"] * 8
    assert answered(actor.queue) == ids(0, 5) + ids(6, 9)
    assert replies(actor.queue, jobs[5]) == [{"id": "p5"}]
    assert actor.queue.redis.ttl(actor.queue.reply_key(SWEEP)) > 89_000
    assert [msgpack.unpackb(job["message"]) for job in jobs_of(actor.queue, "sweep")] == jobs[:9]
    assert status(actor.queue)["ended"] == {"ok": 9}
    assert figures(actor.queue)["sweep"] == (0, 51)


def test_jobs_are_left_for_other_workers(actor):
    admitted(actor, LEFT_WAITING + 5)
    assert actor.batch(20) == ids(1, 5)
    assert actor.batch(20) == ["p6"]


def test_a_batch_stops_before_a_job_with_other_needs(actor):
    admitted(actor, 60, p4={"limits": {"wall_s": 5}})
    assert actor.batch(20) == ids(1, 4)


def test_a_batch_has_one_priority(actor):
    admitted(actor, 60, **dict.fromkeys(ids(0, 10), {"priority": "high"}))
    assert actor.batch(20) == ["p1"]


def test_a_batch_counts_as_one_slot_of_its_run(actor):
    admitted(actor, 60)
    batch = actor.batch(7)
    assert figures(actor.queue)["sweep"] == (1, 58)
    pending = script(actor.queue, "pending", "sweep", "")
    assert [job["id"] for job in pending if job["status"] == "running"] == batch[:1]
    for number in range(4):
        actor.queue.submit("1", run="other", id=f"o{number}")
    wait_until(actor.queue, unread=0, waiting=62, running=2)
    assert sorted(actor.call("claim", 3)[1]) == ["o0", "o1", "p9"]

    # The batch is cut short while its third job runs.
    unstarted = [word for id in batch[3:] for word in (f"sweep:{id}", actor.tokens[id], "")]
    assert actor.call("requeue", 0, *unstarted)[0] == [b"done"] * 5
    actor.finish(batch[:2], free=0, in_slot=batch[2])
    assert figures(actor.queue)["sweep"] == (2, 55)
    assert actor.call("claim", 2)[1].count("p4") == 1


def test_admitting_a_new_run_or_a_higher_priority_asks_for_a_batch_to_be_cut(queue):
    def cuts(id, run, priority):
        job = {"id": id, "run": run, "iteration": 0, "code": "1"}
        queue.redis.lpush(queue.key("triage"), msgpack.packb(job))
        return admit(queue, job, priority)[4]

    sent = [("a", 1), ("a", 1), ("b", 1), ("a", 2), ("a", 0), ("a", 0)]
    assert [cuts(f"j{n}", *job) for n, job in enumerate(sent)] == [1, 0, 1, 0, 1, 0]


def test_the_jobs_of_a_lost_batch_run_one_by_one(actor):
    admitted(actor, 60)
    batch = actor.batch(3)
    for id in batch:
        expire_lease(actor.queue, SWEEP | {"id": id})
    wait_for(lambda: "running:sweep" not in keys(actor.queue), "the leases to be reaped")
    lost = [actor.queue.redis.hget(actor.queue.key(f"job:sweep:{id}"), "lost") for id in batch]
    assert lost == [b"1", b"0", b"0", b"0"]
    assert actor.batch(20) == ["p2"]


def test_a_batch_stops_before_a_key_of_the_wrong_type(actor):
    admitted(actor, 60)
    actor.queue.redis.set(actor.queue.key("job:sweep:p4"), "not a hash")
    batch = actor.batch(20)
    assert batch == ids(1, 4) and actor.finish(batch, free=0)[0] == [b"done"] * 3


def test_a_batch_of_jobs_with_many_files_is_recorded_in_one_call(actor):
    def files(id):
        return {f"{n}.txt": f"{id} {n}".ljust(256 * (n % 2)).encode() for n in range(200)}

    (real,) = [key for key in keys(actor.queue) if key.startswith("worker:")]
    actor.queue.redis.copy(actor.queue.key(real), actor.queue.key("worker:actor"))
    admitted(actor, 60, **{id: {"files": files(id)} for id in ids(0, 60)})
    batch = actor.batch(20)
    assert len(batch) >= 10 and actor.finish(batch, free=0)[0] == [b"done"] * len(batch)
    assert [job["id"] for job in jobs_of(actor.queue, "sweep")] == ["p0", *batch]


@pytest.mark.parametrize("canceller", ["today's", "released"])
def test_a_cancel_reaches_the_jobs_that_were_claimed_ahead(actor, canceller):
    admitted(actor, 60)
    batch = actor.batch(7)
    if canceller == "released":
        release.python(actor.queue, "paddock.connect().cancel(run='sweep')")
    else:
        cancel(actor.queue, "sweep")
    assert actor.finish(batch)[0] == [b"stale"] * 8
    assert sorted(answered(actor.queue)) == sorted(ids(0, 60))


def test_each_job_of_a_backlog_gets_its_own_reply_and_record(queue):
    unusual = {
        "p100": {"code": "1 / 0", "dead_letter": "all"},
        "p110": {"code": "import os"},
        "p120": {"code": "print('x' * 500_000)\n120"},
        "p130": {"code": "pd.Series([1])", "keep": "kept"},
    }
    send(queue, 300, **unusual)
    with Worker(queue, slots=1):
        wait_until_empty(queue)
    found = {reply["id"]: reply for reply in replies(queue, SWEEP)}
    assert (
        sorted(answered(queue)) == sorted(job["id"] for job in jobs_of(queue, "sweep")) == sorted(ids(0, 300))
    )
    assert all(found[f"p{n}"]["value"] == n for n in range(300) if n not in (100, 110, 130))
    assert {reply["attempt"] for reply in found.values()} == {1}
    assert status(queue)["ended"] == {"ok": 298, "error": 1, "rejected": 1}
    assert status(queue)["dead_letters"] == 1 and found["p130"]["kept"]


def test_a_long_job_holds_back_neither_replies_nor_the_jobs_behind_it(queue):
    # A script that Redis lacks is sent again, behind later calls, which could change the jobs' order.
    queue.redis.script_load(script_source("requeue"))
    send(queue, 200, p100={"code": FOREVER})
    with Worker(queue, "--grace", 0, slots=1):
        wait_for(lambda: answered(queue) == ids(0, 100), "the replies before the long job")
        wait_for(lambda: queue.redis.zrange(queue.key("leases"), 0, -1) == [b"sweep:p100"], "one lease")
        assert figures(queue) == {"sweep": (1, 99)}
        with Worker(queue, slots=1):
            wait_until(queue, waiting=0, running=1)
    assert answered(queue) == ids(0, 100) + ids(101, 200)
    assert {reply["attempt"] for reply in replies(queue, SWEEP)} == {1}


@pytest.mark.parametrize("upset", ["stop", "kill", "cancel", "newcomers"])
def test_a_backlog_that_is_upset_half_way_gets_one_reply_for_each_job(queue, upset):
    send(queue, 400)
    with Worker(queue, "--lease", 2) as worker:
        wait_for(lambda: queue.redis.llen(queue.reply_key(SWEEP)) >= 100, "the first replies")
        if upset == "kill":
            worker.kill()
        elif upset == "cancel":
            cancel(queue, "sweep")
            wait_until_empty(queue)
        elif upset == "newcomers":
            assert [queue.value(f"{n}") for n in range(10)] == [*range(10)]
    assert upset == "kill" or "leases" not in keys(queue)
    with Worker(queue, "--lease", 2):
        wait_until_empty(queue)
    assert sorted(answered(queue)) == sorted(ids(0, 400))
    assert not any(key.startswith(("job:", "running:", "ready:")) for key in keys(queue))
