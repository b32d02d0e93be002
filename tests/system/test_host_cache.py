"""One copy of a frame per host: fetched once, checked, evicted when unused, spilled when too large."""

import fcntl
import os

import numpy as np
import pandas as pd
import pytest

from harness import Worker, wait_for
from harness.operations import GATED, gates, open_gates

TOTAL = "float(data.to_numpy().sum())"


def put(queue, name, megabytes, fill=1.0):
    rows = int(megabytes * 2**20 / 8)
    return queue.put_frame(name, pd.DataFrame({"x": np.full(rows, fill)}))


def cached(folder):
    """The ids of the frames under a cache's or a scratch folder."""
    return {f"sha256:{path.name}" for path in folder.glob("*/[0-9a-f]*") if path.is_file()}


def is_unused(folder, frame):
    with open(next(folder.glob(f"*/{frame.removeprefix('sha256:')}"))) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def total(queue, name, **fields):
    return queue.value(TOTAL, frames={"data": name}, **fields)


def test_sixteen_jobs_on_two_workers_fetch_once(queue, tmp_path):
    frame = put(queue, "big", 32)
    shared = ["--cache-dir", tmp_path]
    with Worker(queue, *shared, slots=8) as first:
        with Worker(queue, *shared, slots=8) as second:
            jobs = [queue.submit(GATED + TOTAL, frames={"data": "big"}) for _ in range(16)]
            gates(second, 8)
            open_gates(first, 8)
            open_gates(second, 8)
            replies = [queue.reply(job) for job in jobs]
            assert {reply["value"] for reply in replies} == {32 * 2**17}
            assert len({reply["provenance"]["worker"] for reply in replies}) == 2
            assert (first.log() + second.log()).count("frame.fetched") == 1
        assert cached(tmp_path) == {frame}
    assert not list(tmp_path.iterdir())


def test_the_least_recently_used_goes_first_and_never_one_in_use(queue):
    a, b, c, d = (put(queue, name, 1, fill) for fill, name in enumerate("abcd"))
    with Worker(queue, "--cache-mb", "2.5", "--grace", "0") as worker:
        for name in "aba":
            total(queue, name)
        wait_for(lambda: is_unused(worker.cache, b), "the cell that read it to go")
        assert total(queue, "c") == 2 * 2**17
        assert cached(worker.cache) == {a, c}

        queue.submit(GATED, frames={"data": "a"})
        gates(worker)
        total(queue, "c")
        assert total(queue, "d") == 3 * 2**17
        assert a in cached(worker.cache)
        assert d in cached(worker.cache) | cached(worker.scratch)
        assert b not in cached(worker.cache)


def test_a_job_does_not_wait_for_ever_on_a_worker_that_froze_while_fetching(queue):
    frame = put(queue, "slow", 1)
    with Worker(queue) as worker:
        (tier,) = worker.cache.iterdir()
        with open(tier / f".{frame.removeprefix('sha256:')}", "w") as fill_lock:
            fcntl.flock(fill_lock, fcntl.LOCK_EX)
            job = queue.submit(TOTAL, frames={"data": "slow"})
            assert queue.redis.blpop(queue.reply_key(job), 1) is None
            os.utime(fill_lock.fileno(), (0, 0))
            assert queue.reply(job)["value"] == 2**17


def test_a_frame_past_the_cap_and_the_memory_limit_is_read_from_disk(queue):
    frame = put(queue, "big", 64)
    with Worker(queue, "--cache-mb", "16") as worker:
        assert total(queue, "big", limits={"memory_mb": 16}) == 64 * 2**17
        assert (cached(worker.cache), cached(worker.scratch)) == (set(), {frame})
        assert "--shm-size" in worker.log()


def test_a_cache_folder_that_cannot_be_used_falls_back_to_disk(queue):
    put(queue, "small", 0.1)
    with Worker(queue, "--cache-dir", "/dev/null/shm") as worker:
        assert total(queue, "small") == int(0.1 * 2**17)
        assert "cache.on_disk" in worker.log()


def test_bytes_that_do_not_match_their_id_are_never_served(queue):
    frame = put(queue, "bad", 0.5)
    strings = [key for key in queue.redis.scan_iter(queue.key("*")) if queue.redis.type(key) == b"string"]
    queue.redis.setrange(max(strings, key=queue.redis.strlen), 100_000, b"\x07")
    with Worker(queue) as worker:
        reply = queue.run(TOTAL, frames={"data": "bad"})
        assert reply["status"] == "invalid"
        assert frame in reply["error"]["message"]
        assert not cached(worker.cache)


def test_a_window_is_cut_once_and_outlives_its_frame_in_the_cache(queue):
    days = pd.date_range("2024-01-01", periods=10)
    frame = queue.put_frame("days", pd.DataFrame({"x": range(10)}, index=days))
    window = {"ref": "days", "until": "2024-01-04"}
    with Worker(queue) as worker:
        jobs = [queue.submit(TOTAL, frames={"data": window}) for _ in range(4)]
        replies = [queue.reply(job) for job in jobs]
        assert [reply["value"] for reply in replies] == [6] * 4
        assert len(cached(worker.cache)) == 2

        next(worker.cache.glob(f"*/{frame.removeprefix('sha256:')}")).unlink()
        assert queue.value(TOTAL, frames=replies[0]["provenance"]["frames"]) == 6
        assert worker.log().count("frame.fetched") == 1


@pytest.mark.parametrize("value", ["{'a': 1}", "np.ones(3)", "None"])
def test_keep_needs_a_table(served, value):
    reply = served.run(value, keep="kept")
    assert (reply["status"], reply["kept"]) == ("error", None)
    assert "DataFrame" in reply["error"]["message"]
