"""Jobs that are sent behind many unread messages."""

import time

import msgpack
import pytest

from harness import Queue, RedisServer, Worker, wait_for
from harness.operations import FOREVER, cancel, holder, keys, replies, script, wait_until_empty


def message(run, **fields):
    return msgpack.packb({"run": run, "iteration": 0, "code": "1"} | fields)


def now_ms(queue):
    seconds, microseconds = queue.redis.time()
    return seconds * 1000 + microseconds / 1000


def admitted(queue, name):
    """Waits until the job is admitted, and gives its place in the order of admission and its arrival."""
    key = queue.key(f"job:{name}")
    wait_for(lambda: queue.redis.exists(key), f"{name} to be admitted")
    seq, queued_us = queue.redis.hmget(key, "seq", "queued_us")
    return int(seq), float(queued_us) / 1000


@pytest.fixture
def gated():
    """A queue whose only slot is taken until the run `gate` is cancelled, on a Redis of its own."""
    with RedisServer() as server:
        queue = Queue(server)
        with Worker(queue, "--grace", 0, slots=1):
            holder(queue, queue.submit(FOREVER, run="gate", id="gate"))
            yield queue


def test_urgent_jobs_and_new_runs_overtake_fifty_thousand_unread_messages(gated):
    flood = [message("flood", priority="low")] * 25_000
    urgent = [message("urgent", priority="high", id=f"u{n}") for n in range(20)]
    others = [message("flood", priority="high", id="own"), message("other", priority="low", id="first")]
    gated.redis.lpush(gated.key("in"), *flood, *urgent[:10], *flood, *urgent[10:], *others)

    places = [admitted(gated, f"urgent:u{n}")[0] for n in range(20)]
    assert places == sorted(places)
    assert max(places[-1], admitted(gated, "flood:own")[0], admitted(gated, "other:first")[0]) < 10_000
    cancel(gated, "gate")
    first = [gated.reply({"run": "urgent", "iteration": 0})["id"] for _ in urgent]
    assert first == [f"u{n}" for n in range(20)]


def test_a_cancel_tells_an_overtaking_job_from_one_that_was_sent_after_it(queue):
    queue.redis.lpush(queue.key("in"), *[message("flood")] * 2000, message("r", priority="high", id="before"))
    cancel(queue, "r")
    cancel(queue, "flood")
    queue.push(message("r", priority="high", id="after"))
    with Worker(queue, slots=1):
        wait_until_empty(queue)
    endings = {reply["id"]: reply["status"] for reply in replies(queue, {"run": "r", "iteration": 0})}
    assert endings == {"before": "cancelled", "after": "ok"}
    assert script(queue, "status", 0)["ended"] == {"cancelled": 2001, "ok": 1}
    assert not {"arrivals", "tombstones"} & keys(queue)


def test_the_wait_of_a_job_starts_when_it_is_pushed_and_not_when_it_is_read(gated):
    flood = [message("flood")] * 3000
    before_ms = now_ms(gated)
    gated.redis.lpush(gated.key("in"), message("flood", id="first"), *flood, message("flood", id="last"))
    _, first_ms = admitted(gated, "flood:first")
    _, last_ms = admitted(gated, "flood:last")
    # The script that admitted the first saw the last in the line. A heartbeat may have seen both earlier.
    assert before_ms <= last_ms <= first_ms

    later_ms = now_ms(gated)
    gated.push(message("flood", id="later"))
    assert admitted(gated, "flood:later")[1] >= later_ms


def test_queue_ms_counts_the_time_before_any_worker_started(queue):
    before_ms = now_ms(queue)
    job = queue.submit("1")
    time.sleep(2.2)  # Redis keeps the time of a key's last use in whole seconds.
    with Worker(queue, slots=1):
        waited_ms = queue.reply(job)["usage"]["queue_ms"]
        assert 1200 <= waited_ms <= now_ms(queue) - before_ms + 200
