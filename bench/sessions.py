"""Suites on jobs that build on one another, beside a Jupyter kernel."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from bench import workloads
from bench.kernel import Kernel, start_kernel
from bench.measure import Row, at_least, at_most, medians, proc_kb, process_tree, samples_ms, timed_ms
from bench.systems import Field, Paddock
from harness import Worker

ITERATIONS, BRANCHES, DEPTH = 20, 100, 200
FEATURES_S = 2
_ids = (f"step-{number}" for number in itertools.count())


def step(bare: Paddock, code: str, after: str | None, **fields: Any) -> dict[str, Any]:
    """Only a first step binds the prices. No figure may rest on a checkpoint that was rebuilt."""
    bare.send(
        code, id=next(_ids), after=after, frames=None if after else {"prices": "prices"}, ttl_s=900, **fields
    )
    reply = bare.receive()
    assert not after or reply["provenance"]["resumed"] == "memory", reply["provenance"]
    return reply


def checkpoint(bare: Paddock, code: str, after: str | None = None) -> str:
    return step(bare, code, after, checkpoint=True)["id"]


@contextmanager
def own_worker(field: Field) -> Iterator[tuple[Paddock, Worker]]:
    """Its checkpoints go with it, and so weigh on no later row."""
    bare = Paddock(field.server)
    with bare.worker() as worker:
        yield bare, worker


def large_state(field: Field, kernel: Kernel) -> Iterator[Row]:
    with own_worker(field) as (bare, worker):
        root = checkpoint(bare, workloads.GIGABYTE)
        kernel.run(workloads.GIGABYTE)
        assert step(bare, workloads.SMA, root)["value"] == kernel.run(workloads.SMA)
        calls = {
            "paddock": partial(step, bare, workloads.SMA, root),
            "Jupyter": partial(kernel.run, workloads.SMA),
        }
        times = medians(samples_ms(calls, 100))
        kernel.run("del state")
        ratio = times["paddock"] / times["Jupyter"]
        yield at_most("SMA backtest after a checkpoint of 1 GB (ms)", times, ratio, 0.8, "× Jupyter")

        branches = [checkpoint(bare, f"{workloads.SMA}\nstate[0] = {n}", root) for n in range(BRANCHES)]
        assert [step(bare, "float(state[0])", branch)["value"] for branch in branches] == [*range(BRANCHES)]
        time.sleep(1)
        processes = process_tree(worker.pid)
        shared = sum(proc_kb(f"/proc/{pid}/smaps_rollup", "Pss") for pid in processes) / 1024
        tables = sum(proc_kb(f"/proc/{pid}/status", "VmPTE") for pid in processes) / 1024
        work = f"The whole worker, with {BRANCHES} checkpoints branched from that one (MB)"
        yield at_most(work, {"PSS": shared, "page tables": tables}, (shared + tables) / 1024, 2, " GB")


def iterations(field: Field, kernel: Kernel) -> Iterator[Row]:
    trial_ms = min(timed_ms(partial(field.paddock.run, workloads.features(40))) for _ in range(3))
    features = workloads.features(round(40 * FEATURES_S * 1000 / trial_ms))
    whole = features + workloads.ON_FEATURES

    def in_a_session(bare: Paddock) -> None:
        last = checkpoint(bare, features)
        for _ in range(ITERATIONS):
            last = checkpoint(bare, workloads.ON_FEATURES, last)

    with own_worker(field) as (bare, _):
        totals = {
            "session": timed_ms(partial(in_a_session, bare)),
            "built each time": ITERATIONS * min(timed_ms(partial(bare.run, whole)) for _ in range(3)),
            "Jupyter": timed_ms(
                lambda: [*map(kernel.run, [features, *[workloads.ON_FEATURES] * ITERATIONS])]
            ),
        }
    build_s = totals["built each time"] / ITERATIONS / 1000
    work = f"{ITERATIONS} iterations on features that take {build_s:.1f} s to build (ms)"
    yield at_least(work, totals, totals["built each time"] / totals["session"], 10, "× quicker")


def depth(field: Field) -> Iterator[Row]:
    with own_worker(field) as (bare, _):
        deep = checkpoint(bare, workloads.SMA)
        for _ in range(DEPTH - 2):
            deep = checkpoint(bare, workloads.SMA, deep)
        # A worker lets the early steps of a long chain go, so step 2 has a chain of its own.
        starts = {"step 2": checkpoint(bare, workloads.SMA), f"step {DEPTH}": deep}
        times = medians(
            samples_ms(
                {name: partial(checkpoint, bare, workloads.SMA, after) for name, after in starts.items()}, 30
            )
        )
    ratio = times[f"step {DEPTH}"] / times["step 2"]
    yield at_most("SMA backtest as a step of a chain (ms)", times, ratio, 2, "× step 2")


def sessions(field: Field) -> Iterator[Row]:
    with start_kernel() as kernel:
        yield from large_state(field, kernel)
        yield from iterations(field, kernel)
    yield from depth(field)
