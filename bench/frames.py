"""Suites on market data: what a frame's size costs a job, the host and the other slots."""

import pickle
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bench import workloads
from bench.measure import Row, at_most, medians, proc_kb, samples_ms, timed_ms
from bench.systems import Celery, Field, Floor, Paddock, Rq
from harness import Queue


def on_frame(paddock: Paddock, reference: object) -> Callable[[], object]:
    return partial(paddock.run, workloads.LAST_CELL, frames={"data": reference})


def used_memory_mb() -> float:
    return sum(proc_kb("/proc/meminfo", name) for name in ("AnonPages", "Shmem", "PageTables")) / 1024


def slowest_no_op_during(paddock: Paddock, work: Callable[[], object]) -> float:
    thread = threading.Thread(target=work)
    thread.start()
    slowest = 0.0
    while thread.is_alive():
        slowest = max(slowest, timed_ms(partial(paddock.run, workloads.NO_OP)))
        time.sleep(0.02)
    return slowest


def transfer(field: Field) -> Iterator[Row]:
    """Uploads the 1 GB frame, and has the worker fetch it."""
    paddock = field.paddock
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.feather")
        workloads.table_of(1024).reset_index(names="time").to_feather(path, compression="uncompressed")
        put = slowest_no_op_during(
            paddock, lambda: paddock.queue.cli("frame", "put", "large", path, timeout=600, check=True)
        )
    fetch = slowest_no_op_during(paddock, lambda: paddock.queue.run("0", frames={"data": "large"}))
    assert "job.stopped" not in field.worker.log(), "a lease was lost"
    yield Row("Slowest no-op while 1 GB moves (ms)", {"upload": put, "fetch": fetch}, "no lease lost")


def sizes(field: Field) -> Iterator[Row]:
    paddock = field.paddock
    paddock.client.put_frame("small", workloads.table_of(1))
    paddock.client.put_frame("wide", workloads.table_of(20, columns=5000))
    window = {"ref": "large", "until": "2000-02-15"}
    references = {"1 MB": "small", "1 GB": "large", "a window of it": window, "5,000 columns": "wide"}
    times = medians(samples_ms({name: on_frame(paddock, ref) for name, ref in references.items()}, 50))
    yield at_most(
        "A job on a cached frame (ms)",
        times,
        times["1 GB"] - times["1 MB"],
        2,
        " ms more for 1 GB",
    )
    yield at_most("", "", times["5,000 columns"] - times["1 MB"], 5, " ms more for 5,000 columns")

    read_all = partial(
        paddock.run,
        "result = sum(float(data[c].to_numpy().sum()) for c in data)",
        frames={"data": "large"},
        limits={"memory_mb": 128},
    )
    yield Row("All of 1 GB read under a 128 MB limit", f"{timed_ms(read_all):.0f} ms", "ok")


def large_frame(field: Field) -> Iterator[Row]:
    table = workloads.table_of(256)
    field.paddock.client.put_frame("medium", table)
    field.server.client.set("pickled", pickle.dumps(table, protocol=5))
    paddock = on_frame(field.paddock, "medium")

    def on_pickle(peer: Celery | Floor | Rq, preloaded: bool) -> Callable[[], object]:
        return partial(peer.run, workloads.LAST_CELL, pickled_key="pickled", preloaded=preloaded)

    calls = {
        "paddock": paddock,
        "Celery": on_pickle(field.celery, True),
        "floor": on_pickle(field.floor, True),
    }
    times = medians(samples_ms(calls, 40))
    work = "Round trip on a 256 MB frame, which each peer's process has preloaded (ms)"
    yield Row(work, times, f"{times['paddock'] / times['Celery']:.3g}× Celery", headline=True)
    yield Row("", "", f"{times['paddock'] / times['floor']:.3g}× the floor")

    calls = {"paddock": paddock, "Celery": on_pickle(field.celery, False), "RQ": on_pickle(field.rq, False)}
    times = medians(samples_ms(calls, 3, gap_s=0.2, turn=1))
    field.server.client.delete("pickled")
    share = times["paddock"] / min(times["Celery"], times["RQ"])
    work = "The same, where the peers unpickle it for every job (ms)"
    yield replace(at_most(work, times, share, 0.01, "× the quicker peer"), headline=True)


def sharing(field: Field) -> Iterator[Row]:
    paddock = Paddock(field.server)
    paddock.client.put_frame("shared", workloads.table_of(1025))
    code = "import time\ntotal = sum(data[c].to_numpy().sum() for c in data)\ntime.sleep(10)"
    with paddock.worker(slots=8):
        time.sleep(3)
        before = most = used_memory_mb()
        for _ in range(8):
            paddock.send(code, frames={"data": "shared"})
        while not paddock.redis.exists(paddock.replies):
            most = max(most, used_memory_mb())
            time.sleep(0.1)
        for _ in range(8):
            paddock.receive()
    yield at_most(
        "Eight jobs reading one 1 GB frame",
        "the host's memory, with the cached copy",
        (most - before) / 1024,
        1.3,
        " GB",
    )


def ingest(field: Field) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bars.csv")
        workloads.minute_bars(1_000_000).to_csv(path)
        read = f"import pandas as pd; pd.read_csv({str(path)!r}, index_col=0, parse_dates=True)"
        calls: dict[str, Callable[[], object]] = {
            # A queue that already held the frame would not be sent it again.
            "`frame put`": lambda: Queue(field.server).cli("frame", "put", "bars", path, check=True),
            "`pd.read_csv`": partial(subprocess.run, [sys.executable, "-c", read], check=True),
            "import pandas": partial(subprocess.run, [sys.executable, "-c", "import pandas"], check=True),
        }
        times = medians(samples_ms(calls, 3, turn=1))
    put, read_csv, start = times.values()
    work = "A clean CSV of a million rows, each in a new process (ms)"
    yield at_most(work, times, put / read_csv, 1.2, "× `pd.read_csv`")
    yield Row("", "", f"{(put - start) / (read_csv - start):.3g}× with the import taken off both")


def appends(field: Field) -> Iterator[Row]:
    paddock, count = field.paddock, 1000
    table = workloads.table_of(40)
    paddock.client.put_frame("one-piece", table)
    paddock.client.put_frame("grown", table[:-count])

    def bytes_received() -> int:
        stats: Any = paddock.redis.info("stats")
        return stats["total_net_input_bytes"]

    before, times = bytes_received(), []
    for row in range(len(table) - count, len(table)):
        times.append(timed_ms(partial(paddock.client.append_frame, "grown", table[row : row + 1])))
    sent = (bytes_received() - before) / count
    yield at_most(
        "One row appended to a 40 MB frame",
        f"{sent:,.0f} bytes sent, in {statistics.median(times):.1f} ms",
        sent / paddock.client.frame_info("one-piece").size,
        0.001,
        "× the bytes of a put",
    )

    calls = {"put whole": on_frame(paddock, "one-piece"), "1,000 appends": on_frame(paddock, "grown")}
    yield Row("A host's first job on it (ms)", {name: timed_ms(call) for name, call in calls.items()}, "")
    later = medians(samples_ms(calls, 50))
    yield at_most(
        "Its later jobs (ms)", later, later["1,000 appends"] / later["put whole"], 1.1, "× the whole put"
    )


def frames(field: Field) -> Iterator[Row]:
    yield from transfer(field)
    yield from sizes(field)
