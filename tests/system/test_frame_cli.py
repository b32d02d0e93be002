"""`paddock frame`, against a real Redis."""

import gzip
import json
import re
import subprocess

import pandas as pd
import pytest

from harness import PADDOCK, cli
from harness.machine import PATIENCE_S, environment

PRICES = "Date,Close,Ticker\n01/31/2024,$2.50,NA\n01/30/2024,$1.50,NA\n"
EXPORTED = "Date,Close,Ticker\n2024-01-30,1.5,NA\n2024-01-31,2.5,NA\n"
PROGRESS = re.compile(r"[a-z ]+: \d+(%| MB)")  # of a load that has taken over a second


@pytest.fixture
def prices(tmp_path):
    path = tmp_path / "prices (1).csv"
    path.write_text(PRICES)
    return path


def documents(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_put_list_show_get_and_remove(queue, prices, tmp_path):
    put = queue.cli("frame", "put", "bank", prices)
    assert put.returncode == 0, put.stderr
    assert "bank: 2 rows, 2 columns, 2024-01-30 to 2024-01-31" in put.stdout
    assert all(words in put.stderr for words in ("month first", "currency '$'", "newest first"))

    (listed,) = documents(queue.cli("frame", "ls", "--json"))
    assert (listed["name"], listed["version"], listed["rows"]) == ("bank", 1, 2)
    assert listed["columns"][0] == ["Close", "float64"] and listed["id"] in put.stdout
    assert documents(queue.cli("frame", "show", "bank", "--json")) == [listed]
    row = queue.cli("frame", "ls").stdout.splitlines()[1]
    assert row.split()[:6] == ["bank", "1", "2", "2", "2024-01-30", "2024-01-31"]
    shown = [line.split() for line in queue.cli("frame", "show", "bank").stdout.splitlines()]
    assert ["Close", "float64"] in shown and ["2024-01-31", "2.5", "NA"] in shown

    assert documents(queue.cli("frame", "get", "bank", tmp_path / "out.csv", "--json")) == [listed]
    assert (tmp_path / "out.csv").read_text() == EXPORTED

    assert documents(queue.cli("frame", "rm", "bank", "--json")) == [{"removed": "bank"}]
    assert documents(queue.cli("frame", "ls", "--json")) == []
    assert all("has no frames" in queue.cli("frame", word).stdout for word in ("ls", "list"))


def test_a_second_put_is_a_new_version_and_the_first_keeps_its_id(queue, prices):
    (first,) = documents(queue.cli("frame", "put", "bank", prices, "--json"))
    (second,) = documents(queue.cli("frame", "put", "bank", "-", "--json", input=PRICES.replace("2.50", "9")))
    assert second["version"] == 2 and second["id"] != first["id"]
    assert queue.cli("frame", "get", first["id"], "-").stdout == EXPORTED


def test_a_reader_that_stops_early_is_no_failure(queue, prices):
    assert queue.cli("frame", "put", "bank", prices).returncode == 0
    command = [PADDOCK, "frame", "get", "bank", "-", "--redis", queue.url, "--queue", queue.name]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as get:
        get.stdout.close()
        assert get.wait(PATIENCE_S) == 0 and get.stderr.read() == b""


def test_a_refusal_names_flags_that_work(queue, tmp_path):
    path = tmp_path / "eu.csv.gz"
    path.write_bytes(gzip.compress(b"Date;x\n01/02/2024;1,5\n01/03/2024;-999\n01/04/2024;halted\n"))
    refused = queue.cli("frame", "put", "eu", path)
    assert refused.returncode == 2 and refused.stdout == ""
    (said,) = (line for line in refused.stderr.splitlines() if not PROGRESS.fullmatch(line))
    assert "--dayfirst" in said
    assert documents(queue.cli("frame", "ls", "--json")) == []
    flags = ["--dayfirst", "--na", "-999", "--na=halted", "--tz", "UTC", "--header", "1"]
    (stored,) = documents(queue.cli("frame", "put", "eu", path, *flags, "--json"))
    assert stored["last"] == "2024-04-01T00:00:00+00:00" and stored["columns"] == [["x", "float64"]]


def test_a_frame_of_many_chunks_comes_back_whole(queue, tmp_path):
    pytest.importorskip("pyarrow")
    index = pd.DatetimeIndex(pd.date_range("2020-01-01", periods=600_000, freq="s").to_numpy(), name="time")
    frame = pd.DataFrame({"a": range(600_000), "b": 0.5}, index)
    frame.to_parquet(tmp_path / "in.parquet")
    assert queue.cli("frame", "put", "ticks", tmp_path / "in.parquet").returncode == 0
    assert queue.cli("frame", "get", "ticks", tmp_path / "out.parquet").returncode == 0
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame)
    refused = queue.cli("frame", "get", "ticks", tmp_path / "out.xlsx")
    assert refused.returncode == 2 and ".parquet" in refused.stderr


def test_a_files_text_and_folder_cannot_steer_the_command(queue, tmp_path):
    (tmp_path / "pandas.py").write_text("raise SystemExit('imported from the working folder')")
    (tmp_path / "a.csv").write_text("Date,\x1b[2Jname\n2024-01-30,\x1b]0;title\x07\n")
    assert queue.cli("frame", "put", "odd", "a.csv", cwd=tmp_path).returncode == 0
    shown = queue.cli("frame", "show", "odd").stdout
    assert "\x1b" not in shown and "\\x1b[2Jname" in shown and "\\x1b]0;title" in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "needs an action"),
        (["lsit"], "no action 'lsit'"),
        (["put", "x"], "usage: paddock frame put NAME FILE"),
        (["put", "x", "absent.csv"], "absent.csv: cannot read the file"),
        (["put", "a:b", "absent.csv"], "the name must be"),
        (["put", "x", "absent.csv", "--header", "two"], "--header"),
        (["ls", "--dayfirst"], "takes no --dayfirst"),
        (["show", "absent"], "absent"),
        (["get", "absent", "out.csv"], "absent"),
        (["rm", "absent"], "absent"),
    ],
)
def test_wrong_usage(queue, tmp_path, words, message):
    done = queue.cli("frame", *words, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr and done.stdout == ""
    assert not list(tmp_path.iterdir())


def test_redis_or_python_being_away_is_exit_status_3(queue, prices, tmp_path):
    done = cli("frame", "put", "bank", prices, "--redis", f"unix://{tmp_path}/absent.sock")
    assert done.returncode == 3 and "absent.sock" in done.stderr
    done = queue.cli("frame", "put", "bank", prices, env={"PADDOCK_PYTHON": "/bin/false"})
    assert done.returncode == 3 and "paddock doctor" in done.stderr


def test_a_job_reads_what_was_put_and_its_kept_value_names_the_job(served, prices):
    assert served.cli("frame", "put", "vendor", prices).returncode == 0
    frames = {"bars": {"ref": "vendor", "until": "2024-01-30"}}
    reply = served.run("bars['Close'] * 2", frames=frames, run="keeper", id="doubler", keep="doubled")
    assert reply["status"] == "ok", reply["error"]
    assert served.cli("frame", "show", "doubled").returncode == 2
    (kept,) = documents(served.cli("frame", "show", "doubled", "--run", "keeper", "--json"))
    assert kept["id"] == reply["kept"] and kept["made_by"]["id"] == "doubler"
    assert (
        served.cli("frame", "get", "doubled", "-", "--run", "keeper").stdout == "Date,Close\n2024-01-30,3.0\n"
    )


def test_several_files_or_their_folder_are_one_frame(queue, tmp_path):
    paths = [tmp_path / name for name in ("AAPL.csv", "BRK.B.csv")]
    for path in paths:
        path.write_text("Date,Close\n2024-01-30,1.5\n2024-01-31,2.5\n")
    (listed,) = documents(queue.cli("frame", "put", "a", *paths, "--symbol-from-name", "--json"))
    (folder,) = documents(queue.cli("frame", "put", "b", tmp_path, "--symbol-from-name", "--json"))
    assert listed["id"] == folder["id"] and listed["rows"] == 4
    assert "2024-01-31,BRK.B,2.5" in queue.cli("frame", "get", "a", "-").stdout
