"""Point-in-time windows through a real worker."""

import os
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from codec.layout_samples import assert_same

from harness import Worker, wait_for
from harness.machine import freeze, thaw
from harness.operations import GATED, open_gates

HOURS = pd.date_range("2024-03-09", "2024-03-11 23:00", freq="60min", tz="America/New_York")
BARS = pd.DataFrame({"open": np.arange(len(HOURS)) + 0.5, "close": np.arange(len(HOURS))}, HOURS)
SECRET = 987654.321
PANEL = pd.DataFrame(
    {"close": [1.0, 2.0, SECRET]},
    pd.MultiIndex.from_arrays([pd.date_range("2024-01-01", periods=3), ["A", "B", "LISTS-LATER"]]),
)


@pytest.fixture(scope="module")
def stocked(served):
    served.put_frame("window_bars", BARS)
    served.put_frame("window_panel", PANEL)
    return served


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ({"since": "2024-03-10", "until": "2024-03-10"}, BARS.iloc[24:47]),
        ({"until": "2024-03-09T12:00:00Z", "lag_s": 7200}, BARS.iloc[:6]),
        ({"columns": ["close"]}, BARS[["close"]]),
        ({"lag_s": 60}, BARS),
        ({"until": "2020-01-01"}, BARS.iloc[:0]),
    ],
    ids=range(5),
)
def test_a_job_sees_its_window(stocked, window, expected):
    assert_same(stocked.value("bars", frames={"bars": {"ref": "window_bars", **window}}), expected)


def test_two_windows_of_one_frame_in_one_job(stocked):
    frames = {
        "train": {"ref": "window_panel", "until": "2024-01-02"},
        "test": {"ref": "window_panel", "since": "2024-01-03"},
    }
    got = stocked.value("[train.index.levels[1], test.index.levels[1]]", frames=frames)
    assert got == [["A", "B"], ["LISTS-LATER"]]


def test_an_unknown_column_is_invalid(stocked):
    reply = stocked.run("bars", frames={"bars": {"ref": "window_bars", "columns": ["Close"]}})
    assert reply["status"] == "invalid"
    assert "nearest: 'close'" in reply["error"]["message"]


def traces_in_memory(pid):
    traces = {struct.pack("<d", SECRET), b"LISTS-LATER"}
    found = set()
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, access, *_, name = line.split()
            start, end = (int(address, 16) for address in span.split("-"))
            if access[0] == "r" and ".so" not in name and not name.startswith("[v"):
                memory.seek(start)
                data = memory.read(end - start)
                found |= {trace for trace in traces if trace in data}
    return found


def running_cell(worker):
    """The child whose scratch folder holds the job's gate."""
    return next((pid for pid in worker.children() if os.path.exists(f"/proc/{pid}/cwd/gate")), None)


def test_withheld_data_is_absent_from_the_cell_s_memory(queue):
    queue.put_frame("panel", PANEL)
    found = []
    with Worker(queue, slots=1) as worker:
        # The whole frame goes first: it shows that the search works, and that no job leaves a trace.
        for frame in ("panel", {"ref": "panel", "until": "2024-01-02"}):
            job = queue.submit(GATED, frames={"panel": frame}, limits={"wall_s": 60})
            cell = wait_for(lambda: running_cell(worker), "the job to start")
            freeze(cell)  # or a mapping could go between listing it and reading it
            try:
                found.append(traces_in_memory(cell))
            except PermissionError:
                pytest.skip("this user may not read the memory of its worker's cells")
            finally:
                thaw(cell)
                open_gates(worker)
            assert queue.reply(job)["status"] == "ok"
    assert [len(traces) for traces in found] == [2, 0]
