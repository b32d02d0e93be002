"""`paddock sweep`."""

import contextlib
import csv
import io
import json
import os
import pty
import subprocess

import msgpack
import pytest

from harness import PADDOCK, cli, wait_for
from harness.machine import PATIENCE_S, environment

RATIO = "{'ratio': params['a'] / params['b'], 'a': params['label']}"
GRID = ["--grid", "a=1,30", "--grid", "b=0,4", "--param", "label=x"]


def rows_of(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def test_the_table_has_a_row_for_each_point_and_shows_failures(served):
    done = served.cli("sweep", "-", *GRID, "--sort", "-ratio", input=RATIO)
    assert done.stdout.splitlines() == [
        " a  b  status   ratio  value.a  error",
        "30  4  ok      7.5000  x",
        " 1  4  ok      0.2500  x",
        " 1  0  error                    ZeroDivisionError: division by zero (line 1)",
        "30  0  error                    ZeroDivisionError: division by zero (line 1)",
    ]
    assert done.returncode == 1 and done.stderr.endswith("2 ok, 2 failed\n")


def test_json_has_a_line_for_each_point_in_the_grids_order(served):
    done = served.cli("sweep", "-", *GRID, "--json", input=f"pd.Series({RATIO})")
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [tuple(row["params"].values()) for row in rows] == [(1, 0), (1, 4), (30, 0), (30, 4)]
    assert (rows[0]["error"]["type"], rows[3]["value"]["data"]) == ("ZeroDivisionError", [7.5, "x"])


def test_values_may_be_ranges_lists_and_text(served):
    done = served.cli(
        "sweep", "-", "--grid", 'x=-2..4:3,[1,2],"a,b", SPY,.5', "--csv", input="repr(params['x'])"
    )
    assert [row["value"] for row in rows_of(done)] == ["'-2", "1", "4", "[1, 2]", "'a,b'", "'SPY'", "0.5"]


def test_csv_keeps_every_digit_and_runs_no_formula(served):
    code = """{'=h': '=1+1', 'n': -0.1 - 0.2, 'big': -2 ** 70, 'text': 'a,"b"\\n\\x1b', 'pad': ' @x'}"""
    done = served.cli("sweep", "-", "--grid", "a=1", "--csv", input=code)
    assert done.returncode == 0
    assert rows_of(done) == [
        {"a": "1", "status": "ok", "'=h": "'=1+1", "n": repr(-0.1 - 0.2), "big": str(-(2**70))}
        | {"text": 'a,"b"\\n\\x1b', "pad": "' @x"}
    ]


def test_a_series_or_a_dict_with_number_keys_gives_columns_too(served):
    code = "[pd.Series({'x': 1.5}), {5: 'five'}, pd.DataFrame({'x': [1]}), pd.Series([1, 2], ['x', 'x'])]"
    done = served.cli("sweep", "-", "--grid", "i=0..3", "--csv", input=code + "[params['i']]")
    lines = ["i,status,x,5,value", "0,ok,1.5,,", "1,ok,,five,", "2,ok,,,(see --json)", "3,ok,,,(see --json)"]
    assert done.stdout.splitlines() == lines


def test_what_was_answered_is_printed_when_the_workers_go(queue):
    queue.redis.zadd(queue.key("workers"), {"the test": 2**50})
    words = [PADDOCK, "sweep", os.devnull, "--grid", "a=1,2", "--csv", "--wait", "0", "--queue", queue.name]
    with subprocess.Popen(
        words, env=environment({"PADDOCK_REDIS": queue.url}), stdout=subprocess.PIPE
    ) as sweep:
        wait_for(lambda: queue.redis.llen(queue.key("in")) == 2, "both jobs")
        second = msgpack.unpackb(queue.redis.lindex(queue.key("in"), 0))
        reply = msgpack.packb({"id": second["id"], "status": "ok", "value": 7})
        queue.redis.rpush(queue.reply_key(second), reply)
        queue.redis.set(queue.key(f"result:{second['run']}:{second['id']}"), reply)
        wait_for(lambda: not queue.redis.exists(queue.reply_key(second)), "the reply to be taken")
        queue.redis.delete(queue.key("workers"))
        assert (sweep.communicate(timeout=PATIENCE_S)[0], sweep.returncode) == (
            b"a,status,value\n2,ok,7\n",
            3,
        )


def test_nan_sorts_last_either_way(served):
    code = "[3, float('nan'), 1.5, None, 10][params['i']]"
    for order, expected in (("value", "20413"), ("-value", "40213")):
        done = served.cli("sweep", "-", "--grid", "i=0..4", "--sort", order, "--csv", input=code)
        assert "".join(row["i"] for row in rows_of(done)) == expected


def test_a_key_that_the_code_never_names_gets_a_warning(served):
    done = served.cli("sweep", "-", "--grid", "fsat=1,2", "--grid", "get=1", input="params.get('fast', 0)")
    assert done.returncode == 0 and 'never names "fsat"' in done.stderr and '"get"' not in done.stderr


def test_a_misspelt_sort_column_loses_no_results(served):
    done = served.cli("sweep", "-", "--grid", "a=1,2", "--sort", "sharp", "--csv", input="{'sharpe': 1}")
    assert done.returncode == 2 and 'did you mean "sharpe"' in done.stderr and len(rows_of(done)) == 2


def test_a_private_sweep_of_more_points_than_are_sent_at_once(tmp_path):
    (tmp_path / "p.csv").write_text("Date,Close\n2024-01-02,10\n2024-01-03,20\n")
    flags = ["--grid", "k=1..260", "--frame", f"p={tmp_path}/p.csv", "--csv"]
    done = cli("sweep", "-", *flags, input="len(p) * params['k']", timeout=240)
    assert [int(row["value"]) for row in rows_of(done)] == list(range(2, 522, 2)), done.stderr


def test_a_terminal_sees_progress(served):
    ours, theirs = pty.openpty()
    words = [PADDOCK, "sweep", "-", "--grid", "a=1..3", "--redis", served.url, "--queue", served.name]
    with open(ours, "rb", buffering=0) as terminal:
        options = {"stdout": subprocess.PIPE, "stderr": theirs, "timeout": PATIENCE_S}
        done = subprocess.run(words, input=b"1", env=environment(), **options)
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # a terminal ends with EIO
            while part := terminal.read(4096):
                shown += part
    assert b"0/3 jobs [---" in shown and b"\r\x1b[K3 jobs in" in shown and b"\x1b" not in done.stdout


@pytest.mark.parametrize(
    "flags, message",
    [
        ([], "needs a grid"),
        (["--grid", "a"], "KEY=V1,V2"),
        (["--grid", "a=1,,2"], "a value is empty"),
        (["--grid", "a=1", "--grid", "a=2"], "gives a twice"),
        (["--grid", "a=5..1"], "must rise"),
        (["--grid", "a=0.1..0.5"], "in integers"),
        (["--grid", "a=1..1000", "--grid", "b=1..2000000000"], "more than 100000 points"),
        (["--grid", "a=1", "--keep", "k"], "no --keep"),
        (["--grid", "a=1", "--csv", "--json"], "one of --csv and --json"),
        (["--grid", "a=1..10", "--id", "x" * 129], "`id` must be"),
    ],
)
def test_a_wrong_sweep_is_refused(flags, message):
    done = cli("sweep", "-", *flags, input="1")
    assert done.returncode == 2 and message in done.stderr
