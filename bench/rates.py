"""Suites on how many jobs a second two slots sustain."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from bench import workloads
from bench.measure import Row, at_least, medians, samples_ms
from bench.systems import BurstSystem, Field
from bench.workloads import Job

RQ_SHARE = 0.1  # RQ is slow, so its bursts are smaller.
FIRST_UNUSED = 1000  # The jobs that `kinds` sent have lower numbers.


def checksum(value: Any) -> float:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value or 0]
    return math.fsum(parts)


def rates(
    systems: Mapping[str, BurstSystem], jobs: Callable[[], Iterator[Job]], size: int, bursts: int
) -> dict[str, float]:
    """Every system gets the same jobs in the same order, and must give the same values."""
    sizes = {name: round(size * RQ_SHARE) if name == "RQ" else size for name in systems}
    waiting = {name: list(itertools.islice(jobs(), sizes[name] * (bursts + 1))) for name in systems}
    values: dict[str, list[Any]] = {name: [] for name in systems}

    def run_burst(name: str) -> None:
        sent = len(values[name])
        values[name] += systems[name].run_burst(waiting[name][sent : sent + sizes[name]])

    times = medians(samples_ms({name: partial(run_burst, name) for name in systems}, bursts, turn=1))
    sums = [math.fsum(map(checksum, values[name])) for name in systems if sizes[name] == size]
    assert math.isclose(min(sums), max(sums)), f"the systems gave different values: {sums}"
    return {name: sizes[name] * 1000 / times[name] for name in systems}


def throughput(field: Field) -> Iterator[Row]:
    systems: dict[str, BurstSystem] = {
        "paddock": field.paddock,
        "Celery": field.celery,
        "RQ": field.rq,
        "floor": field.floor,
    }
    rate = rates(systems, workloads.no_ops, 600, 5)
    row = at_least("No-ops a second, 2 slots", rate, rate["paddock"] / rate["Celery"], 1.7, "× Celery")
    yield replace(row, headline=True, charted=True)
    yield at_least("", "", rate["paddock"] / rate["RQ"], 5, "× RQ")
    yield Row("", "", f"{rate['paddock'] / rate['floor']:.3g}× the floor")

    rate = rates(systems, workloads.sweep, 500, 5)
    work = "A sweep's SMA backtests a second, 2 slots"
    row = at_least(work, rate, rate["paddock"] / rate["Celery"], 1.25, "× Celery")
    yield replace(row, headline=True, charted=True)
    yield at_least("", "", rate["paddock"] / rate["RQ"], 3, "× RQ")
    yield at_least("", "", rate["paddock"] / rate["floor"], 0.5, "× the floor")


def varied(field: Field) -> Iterator[Row]:
    systems: dict[str, BurstSystem] = {"paddock": field.paddock, "Celery": field.celery, "floor": field.floor}
    for kind in workloads.KINDS:
        rate = rates(systems, partial(workloads.of_kind, kind, FIRST_UNUSED), 200, 3)
        work = f"{kind.capitalize()} jobs a second, each with code of its own"
        yield at_least(work, rate, rate["paddock"] / rate["Celery"], 1, "× Celery")
