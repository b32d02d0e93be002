"""Replies teach the model: a denial is named, and an error says what to do instead."""

import importlib.util
import socket

import pandas as pd
import pytest

FRAMES = {"prices": "hinted"}
PANDAS_3 = int(pd.__version__.partition(".")[0]) >= 3


@pytest.fixture(scope="module")
def run(served):
    index = pd.date_range("2024-01-01", periods=3, name="Date")
    served.put_frame("hinted", pd.DataFrame({"Close": [1.0, 2, 3], "Volume": [4, 5, 6]}, index=index))
    return lambda code, **fields: served.run(code, frames=FRAMES, params={"window": 5}, **fields)


def denials(reply):
    return [(event["layer"], event["rule"], event["subject"], event["line"]) for event in reply["events"]]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("prices['close']", ["Did you mean 'Close'?", "`prices` has the columns 'Close', 'Volume'"]),
        ("prices[['Close', 'Volum']]", ["Did you mean 'Volume'?"]),
        ("prices.groupby('Close')['volume']", ["Did you mean 'Volume'?"]),
        ("prices['Date']", ["`prices.index`"]),
        ("prices.loc['2030-01-01']", ["from 2024-01-01 to 2024-01-03."]),
        (
            "own = pd.DataFrame({'signal': [1]})\nown['signals']",
            ["Did you mean 'signal'?", "`own`", "`prices`"],
        ),
        ("params['windows']", ["Did you mean 'window'?"]),
        ("price.mean()", ["Did you mean 'prices'?", "'Close'"]),
        ("df.mean()", ["`prices` has the columns"]),
        ("Close.mean()", ["prices['Close']"]),
        ("window + 1", ["params['window']"]),
        ("prices.close", ["Did you mean 'Close'?", "'Volume'"]),
        ("prices['Close'].pct_chnage()", ["Did you mean 'pct_change'?"]),
        ("```sql\nSELECT 1 FROM t\n```\nThis gives one.", ["No Python was found"]),
        ("x = 1\nreturn x", ["`result = ...`"]),
        ("params.window", ["['window']"]),
        ("prices[-1]", [".iloc[-1]"]),
        ("prices.loc['2024-01-09']", ["prices.loc[:'2024-01-09'].iloc[-1]"]),
        ("prices['Close', 'Volume']", ["prices[['Close', 'Volume']]"]),
        ("long = prices.assign(Stock='A')\nlong['A']", ["long[long['Stock'] == 'A']"]),
        ("plt.plot([1])", ["`import matplotlib.pyplot as plt`"]),
        ("sqrt(252)", ["`from math import sqrt`"]),
        ("if prices['Close'] > 1: pass", ["np.where"]),
        ("prices[prices.Close > 0 & prices.Close < 2]", ["(a > 0) & (b < 1)"]),
        ("~(prices.Close > 1).shift(1)", ["fill_value=False"]),
        ("np.linalg.svd(prices.pct_change())", ["dropna()"]),
        ("prices.Close > prices.Close.iloc[1:]", ["pd.concat"]),
        ("prices['move'] = np.diff(prices.Close)", ["Assign a Series"]),
        ("prices.index.dt.year", ["df.index.year"]),
        ("np.where(prices.Close > 1, 1, 0).shift(1)", ["no .shift", "pd.Series("]),
        ("prices.dropna(inplace=True).mean()", ["inplace=True"]),
        ("prices.index > pd.Timestamp('2024', tz='UTC')", ["tz=df.index.tz"]),
        ("pd.concat([prices, prices]).reindex(prices.index)", ["pivot"]),
        ("prices.loc['2030':].iloc[-1]", ["fewer rows"]),
        ("f'{prices.Close:.2f}'", [".iloc[-1]"]),
        ("prices.rolling(5 / 2).mean()", ["whole number"]),
        ("import json\njson.dumps(prices.Volume.sum())", ["no need for JSON"]),
        ("pd.read_csv('prices.csv')", ["Data arrives as frames", "`prices`"]),
    ],
)
def test_error_hint(run, code, words):
    reply = run(code)
    assert (reply["status"], reply["events"]) == ("error", [])
    assert all(word in reply["error"]["hint"] for word in words), reply["error"]["hint"]


@pytest.mark.skipif(not PANDAS_3, reason="older pandas accepts these")
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("prices.fillna(method='ffill')", ".ffill()"),
        ("prices.resample('M').last()", "'ME'"),
        ("prices.append(prices)", "pd.concat"),
        ("prices['2024']", "prices.loc['2024']"),
        ("prices.loc[prices.Close > 1, 'Volume'] = 0.5", ".astype(float)"),
        ("prices.Close.values[0] = 1", "copy=True"),
        ("prices.assign(Stock='A').mean()", "numeric_only=True"),
    ],
)
def test_hint_for_a_habit_from_older_pandas(run, code, words):
    assert words in run(code)["error"]["hint"]


@pytest.mark.parametrize(
    ("library", "call", "words"),
    [
        ("statsmodels.api", "OLS(prices.Close, prices.pct_change())", "dropna()"),
        ("statsmodels.api", "OLS(prices.Close[1:], prices.Volume[:2])", "pd.concat"),
        ("sklearn.linear_model", "Ridge().fit(prices.pct_change(), prices.Close)", "dropna()"),
        ("sklearn.linear_model", "Ridge().fit(prices.Close, prices.Close)", "to_frame()"),
        ("sklearn.linear_model", "LogisticRegression().fit(prices, prices.Close / 7)", "regressor"),
        ("matplotlib.style", "use('seaborn-nothing')", "'seaborn-v0_8-nothing'"),
    ],
)
def test_hint_for_a_library_s_error(run, library, call, words):
    pytest.importorskip(library.partition(".")[0])
    assert words in run(f"import {library}\n{library}.{call}")["error"]["hint"]


def test_the_job_s_own_error_gets_no_library_s_hint(run):
    assert run("raise ValueError('the signal contains NaN')")["error"]["hint"] is None


def test_hint_for_a_wide_table_stays_short(run):
    hint = run("wide = pd.DataFrame(columns=[f'S{n}' for n in range(5000)])\nwide['s4999']")["error"]["hint"]
    assert "Did you mean 'S4999'?" in hint and "4,970 more" in hint and len(hint) < 1000


@pytest.mark.parametrize(
    "call",
    [
        "pd.read_csv(path)",
        "pd.read_json(path)",
        "np.load(path)",
        "np.loadtxt(path)",
        "np.save(path, [1])",
        "prices.to_csv(path)",
        "import sqlite3; sqlite3.connect(path)",
        "pd.read_parquet(path)",
        "pyarrow.parquet.read_table(path)",
    ],
)
@pytest.mark.parametrize("name", ["present.npy", "absent.json.npy", "no/folder.npy"])
def test_file_outside_is_denied_and_named(run, tmp_path, call, name):
    if "parquet" in call and not importlib.util.find_spec("pyarrow"):
        pytest.skip("pyarrow is not installed")
    if "json" in call:
        name = name.replace(".npy", ".json")
    (tmp_path / name.replace("absent.json", "present").replace("no/folder", "present")).write_text("1\n")
    before = {path: path.read_text() for path in tmp_path.iterdir()}
    imports = "; import pyarrow.parquet" * ("pyarrow" in call)
    reply = run(f"path = {str(tmp_path / name)!r}{imports}\n{call}")
    assert (reply["status"], reply["error"]["line"]) == ("denied", 2), reply["error"]
    [(layer, rule, subject, line)] = denials(reply)
    assert (layer, rule, line) == ("kernel", "file", 2)
    assert subject in (str(tmp_path / name), str(tmp_path / "no"))
    assert "Data arrives as frames" in reply["error"]["hint"] and "`prices`" in reply["error"]["hint"]
    assert {path: path.read_text() for path in tmp_path.iterdir()} == before


def test_url_is_denied_and_named(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/prices.csv"
        reply = run(f"x = 1\npd.read_csv({url!r})")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert (reply["status"], denials(reply)) == ("denied", [("kernel", "network", url, 2)])
    assert "Data arrives as frames" in reply["error"]["hint"]


def test_command_is_denied_and_named(run, tmp_path):
    command = f"touch {tmp_path}/made"
    reply = run(f"pd.io.common.os.system({command!r})")
    assert (reply["status"], denials(reply)) == ("denied", [("kernel", "process", command, 1)])
    assert not (tmp_path / "made").exists()


def test_caught_denial_is_ok_and_repeats_are_merged(run, tmp_path):
    path = str(tmp_path / "a.csv")
    reply = run(
        f"for _ in range(200):\n    try:\n        pd.read_csv({path!r})\n    except OSError:\n        pass"
    )
    assert (reply["status"], denials(reply)) == ("ok", [("kernel", "file", path, 3)])


def test_denials_are_capped(run, tmp_path):
    code = f"for n in range(500):\n    try: np.load(f'{tmp_path}/{{n}}')\n    except OSError: pass"
    events = run(code)["events"]
    assert len(events) == 51 and "not listed" in events[-1]["message"]


@pytest.mark.parametrize(
    ("handler", "status"), [("raise ValueError from error", "denied"), ("1 / 0", "error")]
)
def test_only_what_a_denial_caused_is_denied(run, tmp_path, handler, status):
    reply = run(f"try:\n    np.load('{tmp_path}/a')\nexcept OSError as error:\n    {handler}")
    assert (reply["status"], denials(reply)) == (status, [("kernel", "file", f"{tmp_path}/a", 2)])


def test_denial_in_a_thread(run, tmp_path):
    code = f"""from concurrent.futures import ThreadPoolExecutor
def load():
    return np.load('{tmp_path}/a')
ThreadPoolExecutor().submit(load).result()"""
    reply = run(code)
    assert (reply["status"], denials(reply)) == ("denied", [("kernel", "file", f"{tmp_path}/a", 3)])


@pytest.mark.parametrize(
    "code",
    [
        "raise PermissionError('my own')",
        "raise OSError('/looks/like/a/path')",
        "raise MemoryError('my own')",
        "from pathlib import Path\nPath('.').read_text()",
    ],
)
def test_jobs_own_errors_are_not_enforcement(run, code):
    reply = run(code)
    assert (reply["status"], reply["events"]) == ("error", [])


def test_runtime_denial(run):
    reply = run("x = 1\ngetattr(int, '__sub' + 'classes__')")
    assert (reply["status"], reply["events"][0]["layer"], reply["events"][0]["line"]) == (
        "denied",
        "runtime",
        2,
    )
    assert reply["error"]["hint"]


def test_memory_limit_says_how_much_was_asked_for(run):
    reply = run("print('before')\nnp.ones((2**15, 2**15))", limits={"memory_mb": 100})
    assert (reply["status"], reply["stdout"], reply["error"]["line"]) == ("limit", "before\n", 2)
    assert [(event["layer"], event["rule"], event["line"]) for event in reply["events"]] == [
        ("resource", "memory", 2)
    ]
    assert "8 GB" in reply["error"]["hint"] and "100 MB" in reply["error"]["hint"]


@pytest.mark.parametrize(
    ("code", "limit", "rule"),
    [("x = 0\nwhile True: x += 1", "cpu_s", "cpu"), ("import time\ntime.sleep(99)", "wall_s", "wall")],
)
def test_time_limit_names_the_running_line(run, code, limit, rule):
    reply = run(code, limits={limit: 0.5})
    assert (reply["status"], reply["events"][0]["rule"], reply["error"]["line"]) == ("limit", rule, 2)
    assert code.splitlines()[1] in reply["error"]["hint"]
