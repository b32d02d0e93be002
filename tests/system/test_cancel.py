"""`paddock cancel`."""

import itertools
import random

import msgpack

from harness import Worker
from harness.operations import (
    FOREVER,
    admit,
    cancel,
    dead_letters,
    holder,
    keys,
    replies,
    script,
    wait_until,
    wait_until_empty,
)


def test_running_and_waiting_jobs_end_as_cancelled_and_free_their_slots(served):
    jobs = [served.submit(FOREVER, run="doomed", id=f"j{i}", meta={"i": i}) for i in range(4)]
    wait_until(served, running=2, waiting=2)
    assert script(served, "lookup", "doomed", "j0", "j3", "never")["jobs"] == ["running", "waiting", None]

    assert cancel(served, "doomed", "j3")["cancelled"] == 1
    assert cancel(served, "doomed", "j0")["cancelled"] == 1
    holder(served, jobs[2])
    assert cancel(served, "doomed")["cancelled"] == 2

    ordinary = served.run("1", run="doomed")
    assert ordinary["status"] == "ok"
    for i, job in enumerate(jobs):
        (reply,) = replies(served, job)
        assert reply.keys() == ordinary.keys() and reply["usage"].keys() == ordinary["usage"].keys()
        assert (reply["status"], reply["id"], reply["meta"], reply["attempt"]) == (
            "cancelled",
            f"j{i}",
            {"i": i},
            1,
        )
        assert msgpack.unpackb(served.redis.get(served.key(f"result:doomed:j{i}"))) == reply
    assert dead_letters(served, "--run", "doomed") == []
    assert script(served, "lookup", "doomed", "j0") == {"workers": 1, "unread": 0, "jobs": ["ended"]}


def test_cancelling_what_is_not_pending_changes_nothing(served):
    job = served.submit("1", id="done-already")
    served.reply(job)
    assert "already ended" in served.cli("cancel", "--run", "test", "done-already").stdout
    assert replies(served, job) == []
    assert cancel(served, "nobody")["cancelled"] == 0
    for words, complaint in [
        (["--run", "test", "unknown"], "has no job unknown"),
        (["some-id"], "--run"),
        (["--run", "a:b"], "A-Z a-z"),
    ]:
        refused = served.cli("cancel", *words)
        assert refused.returncode == 2 and complaint in refused.stderr


def test_a_cancel_catches_unread_jobs_and_spares_later_ones(queue):
    caught = [queue.submit("1", run="a"), queue.submit("1", run="b", id="one")]
    spared = [queue.submit("1", run="b", id="two")]
    assert cancel(queue, "a") == {"run": "a", "id": None, "cancelled": 0, "unread": 3, "ended": False}
    cancel(queue, "b", "one")
    cancel(queue, "b", "three")
    spared += [queue.submit("1", run="a"), queue.submit("1", run="b", id="three")]
    with Worker(queue):
        assert [queue.reply(job)["status"] for job in caught] == ["cancelled"] * 2
        assert [queue.reply(job)["status"] for job in spared] == ["ok"] * 3
        wait_until_empty(queue)
        assert "tombstones" not in keys(queue)


def test_that_holds_in_whatever_order_workers_admit_messages(queue):
    chance, ids = random.Random(4), itertools.count()
    unread, triage, doomed = [], [], set()
    for step in range(1500):
        move = chance.random()
        if step < 900 and move < 0.3:
            unread.append(queue.submit("1", run=chance.choice("abc"), iteration=0, id=f"j{next(ids)}"))
        elif step < 900 and move < 0.34:
            run = chance.choice("abc")
            doomed |= {job["id"] for job in unread + triage if job["run"] == run}
            script(queue, "cancel", run, "")
        elif move < 0.68 and unread:
            queue.redis.rpoplpush(queue.key("in"), queue.key("triage"))
            triage.append(unread.pop(0))
        elif move > 0.74 and triage:
            job = triage.pop(chance.randrange(len(triage)))
            admit(queue, job)
            (state,) = script(queue, "lookup", job["run"], job["id"])["jobs"]
            assert state == ("ended" if job["id"] in doomed else "waiting")
    assert not unread and not triage and len(doomed) > 20
    assert "tombstones" not in keys(queue)
