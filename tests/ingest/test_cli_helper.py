"""What `python -m paddock._cli` writes and prints."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from paddock import ingest
from paddock._cli import display
from paddock.codec import export, values

CLIENT = Path(__file__).resolve().parents[2] / "client"


def run_helper(*words, stdin):
    command = [sys.executable, "-m", "paddock._cli", *words]
    env = {**os.environ, "PYTHONPATH": str(CLIENT)}
    return subprocess.run(command, input=stdin, capture_output=True, env=env, timeout=120)


def packed(*items):
    return b"".join(piece for item in items for piece in values.pack(item))


@pytest.fixture
def panel():
    days = pd.DatetimeIndex(np.array(["2024-03-08", "2024-03-11", "2024-03-12"], "M8[ns]"), name="Date")
    columns = {"Ticker": ["NA", "007", "=1+1"], "+/- %": [0.1 + 0.2, np.nan, -1e-300], "n": [-1, 2**60, 3]}
    return pd.DataFrame(columns, days.tz_localize("America/New_York"))


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.csv.gz", "a.parquet", "a.feather"])
def test_what_is_exported_reads_back_the_same(tmp_path, panel, name):
    if name.endswith(export.COLUMNAR):
        pytest.importorskip("pyarrow")
    export.writer_for(str(tmp_path / name))(panel)
    pd.testing.assert_frame_equal(ingest.read(tmp_path / name)[0], panel, check_exact=True)
    assert os.listdir(tmp_path) == [name]


def test_no_exported_text_is_a_formula(tmp_path):
    frame = pd.DataFrame({"=a": pd.Categorical(["@b"]), "c": [-1.5]}, pd.Index(["+d"], name="-e"))
    export.writer_for(str(tmp_path / "a.csv"))(frame)
    assert (tmp_path / "a.csv").read_text() == "'-e,'=a,c\n'+d,'@b,-1.5\n"


def test_a_failed_export_leaves_the_old_file(tmp_path):
    pytest.importorskip("pyarrow")
    path = tmp_path / "a.parquet"
    path.write_text("old")
    with pytest.raises(ValueError, match="cannot be written as .parquet"):
        export.writer_for(str(path))(pd.DataFrame({"mixed": [1, "a"]}))
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["a.parquet"]


def test_tables_are_shown_as_tables_at_any_depth():
    table = pd.DataFrame({"x": [1.5]}, ["\x1b[2J"])
    lines = display.render({"sharpe": 1.25, "runs": [{"table": table}], "tags": ["a", 2]}).splitlines()
    assert lines[0] == "sharpe: 1.25" and lines[-1] == "tags: ['a', 2]"
    assert [line.split() for line in lines[1:-1]] == [
        ["runs:"],
        ["-"],
        ["table:"],
        ["x"],
        ["\\x1b[2J", "1.5"],
    ]


def test_long_lists_are_cut_with_a_count():
    assert display.render(list(range(1000))).endswith("199, … 800 more (--json gives all)]")


def test_json_gives_one_strict_document_a_line():
    done = run_helper("json", stdin=packed({"a": float("nan")}, pd.Series([1.5], name="s")) + b"\x92\x01")
    first, second = map(json.loads, done.stdout.splitlines())
    assert first == {"a": None} and second["data"] == [1.5]
    assert done.returncode == 2 and b"cut short" in done.stderr
