"""Redis restarts, stalls, fills up or drops answers, and workers carry on."""

import time

import pytest
import redis

from harness import Queue, RedisServer, Worker, wait_for
from harness.machine import freeze, thaw
from harness.operations import (
    GATED,
    expire_lease,
    gates,
    keys,
    lease_end,
    open_gates,
    replies,
    status,
    wait_until,
    wait_until_empty,
)
from harness.proxy import Proxy
from harness.redis_server import DURABLE


def test_a_worker_starts_before_redis_and_delivers_what_finished_while_it_was_down():
    with RedisServer(*DURABLE, start=False) as server:
        queue = Queue(server)
        with Worker(queue, "--lease", 1, wait=False) as worker:
            worker.wait_for_log("redis.unreachable")
            server.start()
            small = queue.submit(GATED + "'slept'", id="small")
            large = queue.submit(GATED + "'slept' * 600_000", id="large")
            waiting = queue.submit("3")
            wait_until(queue, running=2, waiting=1)
            gates(worker, 2)
            server.kill()
            open_gates(worker, 2)
            wait_for(lambda: worker.log().count("job.finished") == 2, "both jobs to finish")
            time.sleep(1)  # the leases run out
            server.start()

            answers = [queue.reply(job) for job in (small, large, waiting)]
            assert [reply["value"] for reply in answers] == ["slept", "slept" * 600_000, 3]
            assert [reply["attempt"] for reply in answers] == [1, 1, 1]
            queue.redis.script_flush()
            assert queue.value("4") == 4
            assert "redis.persistence" not in worker.log() and "redis.eviction" not in worker.log()


def test_a_lease_that_runs_out_while_redis_stalls_costs_no_attempt():
    with RedisServer("--enable-debug-command", "yes") as server:
        queue = Queue(server)
        counters = queue.key("counters")
        with Worker(queue, "--lease", 600, slots=1) as holding:
            job = queue.submit(GATED, id="long")
            gates(holding)
            with Worker(queue, "--lease", 4, slots=1) as reaper:
                # The holder comes back late, so that the reaper is the first to see the overdue lease.
                freeze(holding.pid)
                stall = queue.redis.pipeline()
                stall.execute_command("DEBUG", "SLEEP", 2.1)  # over half a lease counts as a stall
                expire_lease(queue, job, through=stall)
                *_, pulse = stall.hget(counters, "pulse_ms").execute()
                wait_for(lambda: queue.redis.hget(counters, "pulse_ms") != pulse, "the reaper's heartbeat")
                assert lease_end(queue, job) == 1
                thaw(holding.pid)
                open_gates(holding)
                reply = queue.reply(job)
                assert (reply["status"], reply["attempt"]) == ("ok", 1)
                assert "lease.reaped" not in reaper.log()


def test_a_crash_of_redis_in_the_middle_of_a_finish_repeats_no_reply():
    with RedisServer(*DURABLE) as server:
        queue = Queue(server)
        job = queue.submit("1", id="torn")
        with Worker(queue, "--lease", 1):
            wait_for(lambda: replies(queue, job), "the first reply")
        server.kill()
        (log,) = server.folder.glob("appendonlydir/*.incr.aof")
        written = log.read_bytes()
        log.write_bytes(written[: written.index(b":result:test:torn")])  # just after the reply's RPUSH

        server.start()
        assert replies(queue, job) == []
        with Worker(queue, "--lease", 1):
            wait_until_empty(queue)
        server.kill()
        server.start()
        assert [reply["value"] for reply in replies(queue, job)] == [1]


def test_lost_answers_cost_no_attempt_and_add_no_reply(server):
    with Proxy(server) as proxy:
        queue = Queue(server, url=proxy.url)
        with Worker(queue, "--lease", 600) as worker:
            queue.run("1")  # Redis now has the scripts, so the answer that is lost is not NOSCRIPT
            cases = [
                (proxy.lose_answer_to, b"lost admission", "'lost admission'"),
                # A claim names the job's id, whichever call makes it.
                (proxy.lose_answer_with, b"\r\ncase-2\r\n", "'lost claim'"),
                (proxy.lose_answer_to, b"lost finish", "'lost ' + 'finish'"),
                (proxy.lose_answer_to, b"lost commit", "print('lost ' + 'commit')\n'x' * 3_000_000"),
            ]
            for lost, (lose, marker, code) in enumerate(cases, start=1):
                lose(marker)
                job = queue.submit(code, id=f"case-{lost}")
                reply = queue.reply(job)
                assert (reply["status"], reply["attempt"]) == ("ok", 1)
                wait_for(lambda lost=lost: proxy.lost_answers >= lost, "the answer to be lost")
                assert queue.value("2") == 2
                assert replies(queue, job) == []
            worker.wait_for_log("lease.resynced")
            wait_for(lambda: worker.log().count("lease.stale") >= 2, "both finishes to be repeated")
            assert all(queue.redis.exists(key) for key in reply["more"])


def test_a_full_redis_drains():
    with RedisServer("--maxmemory-policy", "noeviction") as server:
        queue = Queue(server)
        jobs = [queue.submit(f"{i}") for i in range(20)]
        large = queue.submit("'x' * 3_000_000")
        kept = queue.submit("pd.Series([1, 2])", keep="small")
        queue.redis.config_set("maxmemory", 1)
        with pytest.raises(redis.ResponseError, match="maxmemory"):
            queue.submit("1")

        with Worker(queue) as worker:
            assert [queue.reply(job)["value"] for job in jobs] == list(range(20))
            assert queue.reply(large)["dropped"] == {"value": 3_000_005}
            assert queue.reply(kept)["kept"]
            assert worker.log().count("redis.full") == 1
            assert status(queue)["ended"] == {"ok": 21, "failed": 1}
            assert "full, so new jobs are refused" in queue.cli("status").stdout
            queue.redis.config_set("maxmemory", 0)
            assert queue.value("int(s.sum())", frames={"s": "small"}) == 3


def test_settings_of_redis_that_can_lose_jobs_are_named():
    with RedisServer("--maxmemory-policy", "allkeys-lru") as server, Worker(Queue(server), slots=1) as worker:
        worker.wait_for_log("appendonly is off")
        (line,) = [line for line in worker.log().splitlines() if "redis.eviction" in line]
        assert "warning" in line and "allkeys-lru" in line and "noeviction" in line

        server.client.config_set("appendonly", "yes")
        server.client.client_kill_filter(_type="normal", skipme=True)
        worker.wait_for_log("appendfsync is everysec")
        worker.wait_for_log("aof-load-truncated is yes")


def test_keys_of_the_wrong_type_lose_no_job(queue):
    with Worker(queue, "--lease", 5) as worker:
        queue.redis.set(queue.key("events"), "text")
        queue.redis.set(queue.key("recent"), "text")
        queue.redis.rpush(queue.key("result:test:listed"), "text")
        assert queue.run("import os", id="listed")["status"] == "rejected"

        queue.redis.set(queue.key("ready:clashing"), "text")
        assert "ready:clashing holds a string" in queue.run("1", run="clashing")["error"]["message"]

        for name, code, ending in [("waiting", "1", "ok"), ("dead", "import os", "rejected")]:
            queue.redis.delete(queue.key(name))
            queue.redis.set(queue.key(name), "text")
            job = queue.submit(code, dead_letter="all")
            worker.wait_for_log("WRONGTYPE")
            time.sleep(0.6)  # more than one try
            assert replies(queue, job) == []
            queue.redis.delete(queue.key(name))
            wait_until_empty(queue)
            assert [reply["status"] for reply in replies(queue, job)] == [ending]


def test_a_queue_of_a_later_layout_is_left_alone(queue):
    queue.redis.set(queue.key("layout"), "2")
    queue.submit("1")
    with Worker(queue, slots=1, wait=False) as worker:
        worker.wait_for_log("layout version 2")
        refused = queue.cli("status")
        assert refused.returncode == 3 and "layout version 2" in refused.stderr
    assert keys(queue) == {"in", "layout"}
