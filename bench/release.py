"""Suites beside version 0.1.0, on jobs that use no checkpoint, file or live output."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from bench import workloads
from bench.jobs import round_trips
from bench.measure import Row, at_most, medians, samples_ms, settled_cpu_ms
from bench.systems import Field, Paddock
from harness import Worker, release

GAP_S = 0.25  # A spare is warm by then, even in the zygote that holds SciPy.


@contextmanager
def both_versions(field: Field) -> Iterator[tuple[dict[str, Paddock], dict[str, Worker]]]:
    now, then = Paddock(field.server), Paddock(field.server)
    with now.worker() as new, then.worker(binary=release.binary(optimised=True)) as old:
        yield {"paddock": now, "0.1.0": then}, {"paddock": new, "0.1.0": old}


def plain(field: Field) -> Iterator[Row]:
    with both_versions(field) as (systems, workers):
        for worker in workers.values():
            settled_cpu_ms(worker.pid)
        for work, code in [("no-op", workloads.NO_OP), ("SMA backtest", workloads.SMA)]:
            times = medians(round_trips(systems, code, 100))
            ratio = times["paddock"] / times["0.1.0"]
            yield at_most(f"A plain {work}, beside the first release (ms)", times, ratio, 1, "× 0.1.0")


def between_jobs(
    systems: dict[str, Paddock], workers: dict[str, Worker], code: str
) -> tuple[dict[str, float], dict[str, float]]:
    """Gives the CPU time per job that each worker spends outside the jobs themselves, and the round trips."""
    in_jobs: dict[str, list[float]] = {name: [] for name in systems}

    def run(name: str) -> None:
        systems[name].send(code)
        in_jobs[name].append(systems[name].receive()["usage"]["cpu_ms"])

    for system in systems.values():
        system.run(code)  # This starts the zygote that the code needs.
    before = {name: settled_cpu_ms(worker.pid) for name, worker in workers.items()}
    times = medians(samples_ms({name: partial(run, name) for name in systems}, 30, GAP_S))
    spent = {name: settled_cpu_ms(worker.pid) - before[name] for name, worker in workers.items()}
    return {name: (spent[name] - sum(jobs)) / len(jobs) for name, jobs in in_jobs.items()}, times


def warming(field: Field) -> Iterator[Row]:
    with both_versions(field) as (systems, workers):
        cpu, times = between_jobs(systems, workers, workloads.SMA)
        # Version 0.1.0 warms nothing for SciPy, which its jobs import. So its backtest is the measure.
        del systems["0.1.0"], workers["0.1.0"]
        scipy_cpu, scipy_times = between_jobs(systems, workers, workloads.WITH_IMPORTS["scipy.stats"])
    cpu["paddock with SciPy"], times["paddock with SciPy"] = scipy_cpu["paddock"], scipy_times["paddock"]
    work = "CPU spent on forking and warming, for each job of a lightly loaded worker (ms)"
    yield at_most(work, cpu, cpu["paddock"] / cpu["0.1.0"], 0.5, "× 0.1.0")
    yield at_most("", "", cpu["paddock with SciPy"] / cpu["0.1.0"], 3, "× with SciPy")
    yield at_most("Those jobs' round trips (ms)", times, times["paddock"] / times["0.1.0"], 1, "× 0.1.0")
    yield at_most("", "", times["paddock with SciPy"] / times["0.1.0"], 1, "× with SciPy")
