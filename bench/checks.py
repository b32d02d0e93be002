"""The suite on what the look-ahead check and the placebo check add to a job."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from bench import workloads
from bench.measure import Row, at_most, medians, samples_ms
from bench.systems import Field, Paddock

GAP_S = 0.2  # The worker has its spares again by then, as it would between a model's iterations.


def checked(paddock: Paddock, code: str, check: str) -> dict[str, Any]:
    """The seed is fixed, so that every check has as many reruns."""
    paddock.send(code, check=[check], seed=1)
    verdict = paddock.receive()[check]
    assert verdict["verdict"] == "clean", verdict
    return verdict


def lookahead(field: Field) -> Row:
    check = partial(checked, field.paddock, workloads.SIGNAL, "lookahead")
    calls: dict[str, Callable[[], object]] = {
        "checked": check,
        "the job": partial(field.paddock.run, workloads.SIGNAL),
    }
    times = medians(samples_ms(calls, 20, GAP_S, turn=5))
    work = f"A small job with the look-ahead check, {check()['cuts']} cuts on 2 slots (ms)"
    return at_most(work, times, times["checked"] / times["the job"], 25, "× the job")


def placebo(field: Field) -> Row:
    check = partial(checked, field.paddock, workloads.SMA, "placebo")
    reruns = check()["runs"]
    calls: dict[str, Callable[[], object]] = {
        "checked": check,
        "plain loop": lambda: [field.in_process.run(workloads.SMA) for _ in range(reruns)],
    }
    times = medians(samples_ms(calls, 15, GAP_S, turn=1))
    work = f"The SMA backtest with the placebo check, {reruns} reruns on 2 slots (ms)"
    return at_most(work, times, times["checked"] / times["plain loop"], 1.5, "× its reruns in a plain loop")


def checks(field: Field) -> Iterator[Row]:
    yield lookahead(field)
    yield placebo(field)
