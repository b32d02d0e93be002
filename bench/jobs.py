"""Suites on the way of one job: its round trip, and what isolation adds to its work."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from bench import workloads
from bench.measure import (
    Row,
    at_most,
    cpu_ms,
    medians,
    percentile_99,
    proc_kb,
    samples_ms,
    timed_ms,
)
from bench.systems import Bubblewrap, Field, PaddockClient, System
from harness import BUILD, cli

COMPUTING_MS = 500


def round_trips(
    systems: Mapping[str, System], code: str, count: int, **options: Any
) -> dict[str, list[float]]:
    return samples_ms({name: partial(system.run, code) for name, system in systems.items()}, count, **options)


def pss_mb(field: Field) -> float:
    processes = [field.worker.pid, *field.worker.children()]
    return sum(proc_kb(f"/proc/{pid}/smaps_rollup", "Pss") for pid in processes) / 1024


def idle(field: Field) -> Iterator[Row]:
    field.paddock.run(workloads.SMA)
    time.sleep(2)
    processes = [field.worker.pid, *field.worker.children()]
    before = sum(map(cpu_ms, processes))
    time.sleep(10)
    busy = (sum(map(cpu_ms, processes)) - before) / 100
    yield at_most(
        "Idle worker, 2 slots: memory (PSS)", f"{len(processes)} processes", pss_mb(field), 300, " MB"
    )
    yield at_most("Idle worker, 2 slots: CPU", "over 10 s", busy, 1, "% of a core")


def latency(field: Field) -> Iterator[Row]:
    systems: dict[str, System] = {
        "paddock": field.paddock,
        "Celery": field.celery,
        "RQ": field.rq,
        "floor": field.floor,
    }
    no_op = medians(round_trips(systems, workloads.NO_OP, 100))
    row = at_most("No-op round trip (ms)", no_op, no_op["paddock"] / no_op["Celery"], 0.33, "× Celery")
    yield replace(row, headline=True, charted=True)
    yield at_most("", "", no_op["paddock"] / no_op["RQ"], 0.08, "× RQ")
    yield Row("", "", f"{no_op['paddock'] / no_op['floor']:.3g}× the floor")

    samples = round_trips(systems | {"in-process": field.in_process}, workloads.SMA, 200)
    sma = medians(samples)
    row = at_most("SMA backtest round trip (ms)", sma, sma["paddock"] / sma["Celery"], 0.7, "× Celery")
    yield replace(row, headline=True, charted=True)
    yield Row("", "", f"{sma['paddock'] / sma['floor']:.3g}× the floor")
    yield at_most("", "", sma["paddock"] - sma["in-process"], 2.5, " ms over in-process")
    tail = {name: percentile_99(samples[name]) for name in ("paddock", "Celery")}
    yield at_most("The same, 99th percentile (ms)", tail, tail["paddock"] / tail["Celery"], 1, "× Celery")


def run_next(system: System, jobs: Iterator[workloads.Job]) -> None:
    system.run(next(jobs).code)


def kinds(field: Field) -> Iterator[Row]:
    systems: dict[str, System] = {"paddock": field.paddock, "Celery": field.celery, "floor": field.floor}
    for kind in workloads.KINDS:
        calls = {name: partial(run_next, system, workloads.of_kind(kind)) for name, system in systems.items()}
        times = medians(samples_ms(calls, 30))
        yield Row(f"Round trip, {kind} (ms)", times, f"{times['paddock'] / times['Celery']:.2f}× Celery")

    client: dict[str, System] = {
        "Python client": PaddockClient(field.paddock),
        "bare protocol": field.paddock,
        "Celery": field.celery,
    }
    times = medians(round_trips(client, workloads.NO_OP, 40))
    yield Row(
        "No-op round trip by client (ms)",
        times,
        f"{times['Python client'] / times['Celery']:.2f}× Celery",
    )

    times = medians(
        round_trips({"bubblewrap": Bubblewrap(), "paddock": field.paddock}, workloads.NO_OP, 5, turn=1)
    )
    yield Row(
        "No-op in a cold interpreter (ms)",
        times,
        f"{times['bubblewrap'] / times['paddock']:.0f}× paddock",
    )


def compute(field: Field) -> Iterator[Row]:
    systems: dict[str, Any] = {"paddock": field.paddock, "floor": field.floor}
    for work, code in workloads.COMPUTING.items():
        trial = min(timed_ms(partial(field.in_process.run, code, params={"steps": 10})) for _ in range(3))
        params = {"steps": round(10 * COMPUTING_MS / trial)}
        calls = {name: partial(system.run, code, params=params) for name, system in systems.items()}
        times = medians(samples_ms(calls, 5, turn=1))
        ratio = times["paddock"] / times["floor"]
        yield at_most(f"Half a second of {work} (ms)", times, ratio, 1.03, "× the floor")

    scan = json.loads(
        subprocess.run([BUILD / "lib/paddock/bench-scan"], capture_output=True, check=True).stdout
    )
    yield at_most("Scan of 500 lines (ms)", scan, scan["scan"] / scan["ast.parse"], 1.2, "× ast.parse")


def imports(field: Field) -> Iterator[Row]:
    no_ops: dict[str, System] = {"paddock": field.paddock, "Celery": field.celery}
    before = medians(round_trips(no_ops, workloads.NO_OP, 40))
    field.paddock.run(workloads.WITH_IMPORTS["a chart"])
    time.sleep(5)
    for library, code in workloads.WITH_IMPORTS.items():
        systems: dict[str, System] = {"paddock": field.paddock, "in-process": field.in_process}
        times = medians(round_trips(systems, code, 15, gap_s=0.25, turn=5))
        yield at_most(
            f"A job with {library} (ms)",
            times,
            times["paddock"] - times["in-process"],
            15,
            " ms over in-process",
        )
    after = medians(round_trips(no_ops, workloads.NO_OP, 40))
    times = {"before": before["paddock"], "after": after["paddock"]}
    yield Row(
        "No-op, before and after those jobs (ms)",
        times,
        f"{after['paddock'] / after['Celery']:.2f}× Celery after",
    )
    time.sleep(1)
    yield Row(
        "Idle worker after those jobs: memory (PSS)", "with its second zygote", f"{pss_mb(field):.0f} MB"
    )


def large_value(field: Field) -> Iterator[Row]:
    systems: dict[str, System] = {"paddock": PaddockClient(field.paddock), "Celery": field.celery}
    times = medians(round_trips(systems, workloads.LARGE_VALUE, 7, gap_s=0.3, turn=1))
    yield at_most(
        "A 40 MB DataFrame returned (ms)",
        times,
        times["paddock"] / times["Celery"],
        0.5,
        "× Celery",
    )

    redis = field.server.client
    redis.config_set("slowlog-log-slower-than", 100)
    redis.config_set("slowlog-max-len", 100_000)
    redis.slowlog_reset()
    round_trips({"paddock": systems["paddock"]}, workloads.LARGE_VALUE, 7, turn=1)
    longest = max((entry["duration"] for entry in redis.slowlog_get(100_000)), default=100) / 1000
    redis.config_set("slowlog-log-slower-than", -1)
    yield at_most("Redis's longest command meanwhile", "from its slow log", longest, 20, " ms")


def cold(field: Field) -> Iterator[Row]:
    def run_once() -> None:
        cli("run", "-", input=workloads.NO_OP).check_returncode()

    def run_on_a_file() -> None:
        examples = os.path.join(os.path.dirname(__file__), "../examples")
        frame = f"prices={examples}/data/generated_prices.csv"
        cli("run", f"{examples}/sma_cross.py", "--frame", frame).check_returncode()

    import_pandas = partial(subprocess.run, [sys.executable, "-c", "import pandas"], check=True)
    times = medians(
        samples_ms(
            {"no-op": run_once, "SMA on a CSV": run_on_a_file, "import pandas": import_pandas}, 7, turn=1
        )
    )
    yield at_most(
        "Cold `paddock run` (ms)",
        times,
        times["no-op"] / times["import pandas"],
        1.5,
        "× the import",
    )
    yield at_most("", "", times["SMA on a CSV"] / times["import pandas"], 1.5, "× with the CSV")
