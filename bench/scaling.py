"""Suites on the queue: more workers, and deep backlogs."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import msgpack

from bench import workloads
from bench.measure import Row, at_least, at_most, medians, timed_ms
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


class Backlog:
    """A queue on a Redis of its own, with one slot, where about `waiting` jobs of `runs` runs wait."""

    def __init__(self, stack: ExitStack, waiting: int, runs: int) -> None:
        server = stack.enter_context(RedisServer(port=free_port()))
        self.paddock, self.redis = Paddock(server), server.client
        self.worker = stack.enter_context(self.paddock.worker("--grace", "0", slots=1))
        self.waiting, self.runs = waiting, runs
        self.laps = self.sent = 0
        self.hold()

    def script_us(self) -> float:
        return self.redis.info("commandstats")["cmdstat_evalsha"]["usec"]

    def finished(self) -> int:
        return self.worker.log().count("job.finished")

    def hold(self) -> None:
        """Takes the slot, and tops the backlog up meanwhile, so that admission is not counted."""
        self.paddock.send("import time; time.sleep(250)", priority="high", id=f"hold{self.laps}")
        time.sleep(0.3)
        wanted = range(self.sent, self.waiting + self.finished())
        jobs = ({"run": f"r{i % self.runs}", "iteration": 0, "code": workloads.NO_OP} for i in wanted)
        self.redis.lpush(self.paddock.inbox, *map(msgpack.packb, jobs))
        self.sent = wanted.stop
        wait_for(lambda: not self.redis.llen(self.paddock.inbox), "admission", timeout=240)
        time.sleep(0.2)

    def lap(self) -> float:
        """Redis's time in scripts for each job that is claimed and finished."""
        self.paddock.client.cancel(f"hold{self.laps}", run="bench")
        first, before = self.finished(), self.script_us()
        wait_for(lambda: self.finished() >= first + 80, "the jobs")
        cost = (self.script_us() - before) / (self.finished() - first)
        self.laps += 1
        self.hold()
        return cost


def claim_costs() -> dict[str, float]:
    with ExitStack() as stack:
        backlogs = {
            "100 waiting": Backlog(stack, 150, 10),
            "100,000 in 10,000 runs": Backlog(stack, 100_000, 10_000),
        }
        laps = [{name: backlog.lap() for name, backlog in backlogs.items()} for _ in range(15)]
    return medians({name: [lap[name] for lap in laps] for name in backlogs})


def scaling(field: Field) -> Iterator[Row]:
    rates = {workers: rate_with(field.server, workers) for workers in (1, 4, 16)}
    figures = {f"{workers}:": rate for workers, rate in rates.items()}
    yield at_least(
        "200 ms sleeps a second, by workers", figures, 100 * rates[16] / rates[1] / 16, 90, "% of linear"
    )

    costs = claim_costs()
    shallow, deep = costs.values()
    yield at_most("Finish and claim, in Redis (µs)", costs, deep / shallow, 1.25, "× when deep")
