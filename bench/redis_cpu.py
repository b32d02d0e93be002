"""The suite on what a job costs Redis under a backlog, beside BullMQ.

Each side has a fresh Redis, and all of that process's CPU counts, the sender's commands included. The sender
pushes the jobs one at a time, and one worker starts when all are there. The sender then reads each result as
it comes, and the results stay in Redis.
"""

import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from bench import workloads
from bench.measure import Row, at_most, cpu_ms, medians
from bench.systems import PATIENCE_S, SLOTS, Field, Paddock
from harness import RedisServer, free_port

JOBS, LAPS = 2000, 3
SLEEPING_SLOTS = 64
BULLMQ = Path(__file__).parent / "bullmq" / "peer.js"


class Cost(NamedTuple):
    """Of one job, in microseconds."""

    redis_us: float
    slot_us: float


def paddock_cost(server: RedisServer, code: str, slots: int = SLOTS) -> Cost:
    paddock = Paddock(server)
    before = cpu_ms(server.process.pid)
    for _ in range(JOBS):
        paddock.send(code)
    with paddock.worker(slots=slots, wait=False):
        times = []
        for _ in range(JOBS):
            paddock.receive()
            times.append(time.perf_counter())
        spent_ms = cpu_ms(server.process.pid) - before
    later = times[JOBS // 2 :]  # The worker has long finished starting by then.
    return Cost(spent_ms * 1000 / JOBS, slots * (later[-1] - later[0]) * 1e6 / len(later))


def bullmq_us(server: RedisServer, code: str) -> float:
    def start(role: str, *arguments: object) -> subprocess.Popen[bytes]:
        command = ["node", BULLMQ, role, server.url.rpartition(":")[2], "bench", *arguments]
        return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE)

    before = cpu_ms(server.process.pid)
    with start("send", JOBS, code) as sender:
        assert sender.stdout and sender.stdout.readline() == b"sent\n"
        with start("work", SLOTS) as worker:
            try:
                assert sender.wait(PATIENCE_S) == 0
                spent_ms = cpu_ms(server.process.pid) - before
            finally:
                sender.kill()
                worker.kill()
    assert server.client.zcard("bull:bench:completed") == JOBS
    return spent_ms * 1000 / JOBS


def redis_cpu(field: Field) -> Iterator[Row]:
    sides: dict[str, Callable[[RedisServer], float]] = {
        "paddock": lambda server: paddock_cost(server, workloads.NO_OP).redis_us,
        "BullMQ": lambda server: bullmq_us(server, workloads.NO_OP),
    }
    samples: dict[str, list[float]] = {name: [] for name in sides}
    for name, measure in [*sides.items()] * LAPS:
        with RedisServer(port=free_port()) as server:
            samples[name].append(measure(server))
    costs = medians(samples)
    ratio = costs["paddock"] / costs["BullMQ"]
    yield at_most("Redis's CPU per no-op under a backlog (µs)", costs, ratio, 1, "× BullMQ")

    with RedisServer(port=free_port()) as server:
        cost = paddock_cost(server, workloads.SMA)
    yield Row(
        "An SMA backtest under a backlog (µs)",
        {"Redis's CPU": cost.redis_us, "its slot": cost.slot_us},
        f"one queue keeps {cost.slot_us / cost.redis_us:.0f} cores busy",
    )

    with RedisServer(port=free_port()) as server:
        cost = paddock_cost(server, workloads.SLEEP, SLEEPING_SLOTS)
    yield Row(
        "A job of 200 ms, too long for a batch, under a backlog (µs)",
        {"Redis's CPU": cost.redis_us},
        f"one queue carries {1e6 / cost.redis_us:,.0f} jobs a second",
    )
