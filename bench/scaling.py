"""Suites on the queue: more workers, deep backlogs, and what a job costs Redis."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import msgpack

from bench import workloads
from bench.measure import Row, at_least, at_most, cpu_ms, timed_ms
from bench.systems import Field, Paddock
from harness import RedisServer, free_port, wait_for


def rate_with(server: RedisServer, workers: int) -> float:
    paddock = Paddock(server)
    with ExitStack() as stack:
        for _ in range(workers):
            stack.enter_context(paddock.worker(slots=1))
        time.sleep(3)
        count = 25 * workers
        return count * 1000 / timed_ms(partial(paddock.run_many, workloads.SLEEP, count))


def script_us_per_job(waiting: int, runs: int) -> float:
    """Redis's time in scripts for each job that is claimed and finished while about `waiting` wait."""
    with RedisServer(port=free_port()) as server:
        paddock, redis = Paddock(server), server.client

        def add_jobs(count: int) -> None:
            jobs = ({"run": f"r{i % runs}", "iteration": 0, "code": workloads.NO_OP} for i in range(count))
            redis.lpush(paddock.inbox, *map(msgpack.packb, jobs))

        def script_us() -> float:
            return redis.info("commandstats")["cmdstat_evalsha"]["usec"]

        def finished() -> int:
            return worker.log().count("job.finished")

        def wait_until_finished(count: int) -> None:
            wait_for(lambda: finished() >= count, "the jobs")

        with paddock.worker("--grace", "0", slots=1) as worker:
            spent = jobs = 0.0
            for lap in range(5):
                # The slot is held while the backlog is admitted, so that admission is not counted.
                paddock.send("import time; time.sleep(250)", priority="high", id=f"hold{lap}")
                time.sleep(0.3)
                add_jobs(waiting if lap == 0 else 100)
                wait_for(lambda: not redis.llen(paddock.inbox), "admission", timeout=240)
                time.sleep(0.5)
                paddock.queue.cli("cancel", "--run", "bench", f"hold{lap}").check_returncode()
                first, before = finished(), script_us()
                wait_until_finished(first + 80)
                spent, jobs = spent + script_us() - before, jobs + finished() - first
            return spent / jobs


def scaling(field: Field) -> Iterator[Row]:
    rates = {workers: rate_with(field.server, workers) for workers in (1, 4, 16)}
    figures = {f"{workers}:": rate for workers, rate in rates.items()}
    yield at_least(
        "200 ms sleeps a second, by workers", figures, 100 * rates[16] / rates[1] / 16, 90, "% of linear"
    )

    costs = {
        "100 waiting": script_us_per_job(150, 10),
        "100,000 in 10,000 runs": script_us_per_job(100_000, 10_000),
    }
    shallow, deep = costs.values()
    yield at_most("Finish and claim, in Redis (µs)", costs, deep / shallow, 1.25, "× when deep")

    count, before = 2000, cpu_ms(field.server.process.pid)
    rate = count * 1000 / timed_ms(partial(field.paddock.run_many, workloads.SMA, count))
    per_job = (cpu_ms(field.server.process.pid) - before) / count
    yield Row(
        "Redis CPU per job, with the orchestrator's commands",
        f"{per_job * 1000:.0f} µs, so {1000 / per_job:,.0f} jobs a second on one core",
        f"{1000 / per_job / rate:.0f} workers of 2 slots kept busy with SMA backtests",
    )
