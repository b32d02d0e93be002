"""Timing, and the rows that the suites report."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.machine import children

GAP_S = 0.05
TURN = 10

Figures = Mapping[str, float] | str


@dataclass
class Row:
    work: str
    figures: Figures
    outcome: str = ""
    target: str = ""
    missed: bool = False
    headline: bool = False  # It is in the README too.
    charted: bool = False


def at_most(work: str, figures: Figures, value: float, limit: float, unit: str) -> Row:
    return Row(work, figures, f"{value:.3g}{unit}", f"≤ {limit:g}{unit}", value > limit)


def at_least(work: str, figures: Figures, value: float, limit: float, unit: str) -> Row:
    return Row(work, figures, f"{value:.3g}{unit}", f"≥ {limit:g}{unit}", value < limit)


def timed_ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def samples_ms(
    calls: Mapping[str, Callable[[], object]], count: int, gap_s: float = GAP_S, turn: int = TURN
) -> dict[str, list[float]]:
    """Times each call `count` times, pausing before each. They take short turns, to meet the same noise."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        for _ in range(min(turn, 3)):
            call()
    for _ in range(0, count, turn):
        for name, call in calls.items():
            for _ in range(turn):
                time.sleep(gap_s)
                samples[name].append(timed_ms(call))
    return samples


def medians(samples: Mapping[str, list[float]]) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in samples.items()}


def percentile_99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[-1]


def proc_kb(path: str, name: str) -> int:
    """A figure from a /proc file of "Name: N kB" lines."""
    lines = Path(path).read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def cpu_ms(pid: int) -> float:
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6
    )


def process_tree(pid: int) -> list[int]:
    return [pid, *(descendant for child in children(pid) for descendant in process_tree(child))]


def tree_cpu_ms(pid: int) -> float:
    """The CPU time of a process and its descendants, those that it has reaped included. They must be idle."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK") + sum(map(cpu_ms, process_tree(pid)))


def settled_cpu_ms(pid: int) -> float:
    """Gives `tree_cpu_ms` once it has stopped rising."""
    spent = -1.0
    for _ in range(200):
        time.sleep(0.3)
        before, spent = spent, tree_cpu_ms(pid)
        if spent - before < 2:
            return spent
    raise TimeoutError(f"process {pid} and its descendants never became idle")
