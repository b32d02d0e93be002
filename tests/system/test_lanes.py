"""Workers that offer different policies, limits or features, and the jobs that only some can run."""

import json

import pytest

from harness import Queue, Worker, release, wait_for
from harness.machine import freeze, thaw
from harness.operations import (
    FOREVER,
    ask,
    cancel,
    expire_lease,
    holder,
    keys,
    replies,
    status,
    wait_until,
    wait_until_empty,
)

LARGE = {"limits": {"memory_mb": 4096}}


@pytest.fixture(scope="module")
def generous(tmp_path_factory):
    """The flags of a worker that offers more than the default."""
    folder = tmp_path_factory.mktemp("policies")
    for name in ("desk", "script"):
        (folder / f"{name}.json").write_text(json.dumps({"extends": "research"}))
    return ("--limit", "memory_mb=4096", "--policies", folder)


@pytest.fixture(scope="module")
def modest(server):
    """A queue with a default worker."""
    queue = Queue(server)
    with Worker(queue, slots=1) as queue.worker:
        yield queue


@pytest.fixture(scope="module")
def mixed(server, generous):
    queue = Queue(server)
    with Worker(queue, slots=1) as queue.modest, Worker(queue, *generous, slots=1) as queue.generous:
        yield queue


def ran_on(worker, reply):
    return reply["status"] == "ok" and worker.is_called(reply["provenance"]["worker"])


def occupy(queue):
    """Takes the generous worker's slot until the run `gate` is cancelled."""
    queue.redis.delete(queue.key("result:gate:gate"))
    holder(queue, queue.submit(FOREVER, run="gate", id="gate", **LARGE))


def wait_for_lanes_to_close(queue):
    wait_for(
        lambda: not any(key.startswith(("lane", "ready:", "runs")) for key in keys(queue)), "lanes to close"
    )


def test_jobs_go_to_the_worker_that_can_run_them(mixed):
    jobs = [mixed.submit("1", **fields) for _ in range(20) for fields in (LARGE, {"policy": "desk"})]
    assert all(ran_on(mixed.generous, mixed.reply(job)) for job in jobs)
    wait_for_lanes_to_close(mixed)


@pytest.mark.parametrize(
    ("fields", "cause"), [({"limits": {"memory_mb": 4097}}, "memory_mb"), ({"policy": "lax"}, '"lax"')]
)
def test_a_job_that_no_worker_can_run_is_invalid(mixed, fields, cause):
    reply = mixed.run("1", **fields)
    assert reply["status"] == "invalid" and cause in reply["error"]["message"]
    assert "No other worker" in reply["error"]["hint"]


def test_waiting_jobs_hold_up_no_other_and_keep_their_order_across_lanes(mixed):
    occupy(mixed)
    asked = [
        {"limits": {"memory_mb": 3000}},
        {"policy": "desk", "priority": "low"},
        {"policy": "desk"},
        {"limits": {"memory_mb": 3500.5, "wall_s": 9}, "priority": "high"},
    ]
    jobs = [
        mixed.submit("1", run="order", iteration=0, id=f"j{n}", **fields) for n, fields in enumerate(asked)
    ]
    assert ran_on(mixed.modest, mixed.run("1", run="order", iteration=1))
    wait_until(mixed, unread=0, waiting=4)
    found = status(mixed)
    assert found["lanes"] == ["desk", "research,memory_mb=4096"]
    assert {"run": "order", "waiting": 4, "running": 0} in found["runs"]
    assert "a worker that offers desk" in mixed.cli("status").stdout
    cancel(mixed, "gate")
    order = [mixed.reply(jobs[0])["id"] for _ in jobs]
    assert order[0] == "j3" and order[-1] == "j1"


@pytest.mark.parametrize("client", ["current", "released"])
def test_cancelling_a_run_reaches_the_jobs_in_lanes(mixed, client):
    occupy(mixed)
    jobs = [mixed.submit("1", run=client, iteration=0, **LARGE) for _ in range(200)]
    wait_until(mixed, unread=0, waiting=200)
    if client == "current":
        assert cancel(mixed, client)["cancelled"] == 200
    else:
        assert release.python(mixed, "result = paddock.connect().cancel(run='released').cancelled") == 200
    cancel(mixed, "gate")
    wait_for_lanes_to_close(mixed)
    assert [reply["status"] for reply in replies(mixed, jobs[0])] == ["cancelled"] * 200


def test_a_replay_may_raise_a_limit_to_what_any_worker_allows(mixed):
    job = mixed.submit("1 / 0", id="raised", dead_letter="all")
    mixed.reply(job)
    assert "allows at most" in mixed.cli("dlq", "replay", "raised", "--limit", "memory_mb=5000").stderr
    ask(mixed, "dlq", "replay", "raised", "--limit", "memory_mb=4000")
    provenance = mixed.reply(job)["provenance"]
    assert mixed.generous.is_called(provenance["worker"]) and provenance["limits"]["memory_mb"] == 4000


@pytest.mark.parametrize("way", ["stops", "dies"])
def test_jobs_are_invalid_once_the_last_worker_that_can_run_them_has_left(modest, generous, way):
    with Worker(modest, *generous, "--grace", 0, "--lease", 2, slots=1) as able:
        jobs = [modest.submit(FOREVER, run=way, iteration=0, id=f"j{n}", **LARGE) for n in range(150)]
        wait_until(modest, running=1, waiting=149)
        if way == "dies":
            able.kill()
    wait_until_empty(modest)
    answers = replies(modest, jobs[0])
    assert sorted(reply["id"] for reply in answers) == sorted(job["id"] for job in jobs)
    assert {(reply["status"], reply["error"]["message"]) for reply in answers} == {
        ("invalid", 'no live worker can run the job, which needs the policy "research", memory_mb=4096')
    }
    wait_for_lanes_to_close(modest)


def test_a_job_that_was_admitted_before_a_modest_worker_came_is_left_for_the_other(queue, generous):
    with Worker(queue, *generous, slots=1) as able:
        occupy(queue)
        job = queue.submit("1", **LARGE)
        wait_until(queue, waiting=1, lanes=[])
        with Worker(queue, slots=1) as late:
            assert "worker.differs" in late.log() and "worker.differs" not in able.log()
            wait_until(queue, waiting=1, lanes=["research,memory_mb=4096"], workers_agree=False)
            assert "differ" in queue.cli("status").stdout
            cancel(queue, "gate")
            reply = queue.reply(job)
            assert ran_on(able, reply) and reply["attempt"] == 1
        assert status(queue)["workers_agree"] is True


def test_a_last_try_waits_for_a_worker_that_can_run_it(mixed):
    job = mixed.submit(FOREVER, run="last", id="try", **LARGE)
    holder(mixed, job)
    freeze(mixed.generous.pid)
    try:
        mixed.redis.hset(mixed.key("job:last:try"), "lost", 1)
        expire_lease(mixed, job)
        wait_for(lambda: "lane:research,memory_mb=4096:last-tries" in keys(mixed), "the job to be reaped")
        assert ran_on(mixed.modest, mixed.run("1"))
    finally:
        thaw(mixed.generous.pid)
    assert mixed.generous.is_called(holder(mixed, job))
    cancel(mixed, "last")


def test_a_released_worker_shares_the_queue_and_is_never_handed_a_new_feature(queue, generous):
    # This released worker has a policy called `script`, so only the feature keeps the jobs from it.
    with Worker(queue, *generous, slots=1) as new:
        running = queue.submit(FOREVER, run="gate", id="gate", policy="script")
        holder(queue, running)
        waiting = queue.submit("1", policy="script")
        wait_until(queue, waiting=1)
        with release.worker(queue, *generous, slots=1) as old:
            assert ran_on(old, queue.run("1"))
            assert replies(queue, waiting) == []
            # The released worker reaps the leases whose scores are in the past.
            assert queue.redis.zscore(queue.key("leases"), "gate:gate") > 2**50
            cancel(queue, "gate")
            assert ran_on(new, queue.reply(waiting))


def test_a_job_that_only_a_released_worker_can_run_reaches_it(modest, generous):
    with release.worker(modest, *generous, slots=1) as old:
        # While it is frozen it reads at most one message, so the new worker admits the others.
        freeze(old.pid)
        jobs = [modest.submit("1", **LARGE) for _ in range(4)]
        wait_until(modest, unread=0, waiting=4)
        thaw(old.pid)
        assert all(ran_on(old, modest.reply(job)) for job in jobs)
        wait_for_lanes_to_close(modest)
        assert all(replies(modest, job) == [] for job in jobs)
