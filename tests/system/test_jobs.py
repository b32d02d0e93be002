"""What job code finds in a cell, and what comes back from it."""

import importlib.util
import json

import numpy as np
import pandas as pd
import pytest

from harness import Worker, wait_for
from harness.machine import is_busy, thread_count


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("", None),
        ("x = 1", None),
        ("x = 2\nx * 3", 6),
        ("result = 1\n2", 1),
        ("result = None\n2", None),
        ("'only a docstring'", "only a docstring"),
        ("if True:\n    5", None),
        ("2**63 - 1", 2**63 - 1),
        ("2**70", 2**70),
        ("1 < 2", True),
        ("-0.25", -0.25),
        ("result = 3\nraise SystemExit", 3),
        ("result = 3\nexit(0)\nresult = 4", 3),
        ("__name__", "__main__"),
        ("from __future__ import annotations\ndef f(x: Later): pass\nf.__annotations__", {"x": "Later"}),
    ],
)
def test_value(served, code, value):
    found = served.value(code)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize("code", ["None", "True", "-7", "0.1", "float('nan')", "'text'", "[1, 2]"])
def test_preview_is_the_glues(served, code):
    from paddock.codec.preview import preview

    assert served.run(code)["preview"] == preview(eval(code))


@pytest.mark.parametrize(("code", "message"), [("exit(2)", "2"), ("raise SystemExit('no data')", "no data")])
def test_failing_exit_is_an_error(served, code, message):
    reply = served.run(f"result = 1\n{code}")
    assert (reply["status"], reply["value"]) == ("error", None)
    assert (reply["error"]["type"], reply["error"]["message"], reply["error"]["line"]) == (
        "SystemExit",
        message,
        2,
    )


def test_params(served):
    params = {"days": 20, "names": ["a", "b"], "nested": {"x": None}}
    assert served.value("params", params=params) == params
    assert served.value("params") == {}


def test_frames_are_private_to_each_job(served):
    frame = pd.DataFrame({"close": np.arange(5.0)}, index=pd.date_range("2024-01-01", periods=5))
    served.put_frame("private", frame)
    frames = {"bars": "private"}
    assert served.value("bars.iloc[0, 0] = 99\nbars['close'].sum()", frames=frames) == 109
    pd.testing.assert_frame_equal(served.value("bars", frames=frames), frame)


def test_changes_to_modules_do_not_outlast_the_job(served):
    for _ in range(4):
        assert served.value("seen = hasattr(np, 'mark')\nnp.mark = 1\nseen") is False


def test_the_job_is_the_real_main_module(served):
    code = """
import dataclasses, typing
@dataclasses.dataclass
class Leg:
    size: "Size"
Size = int
def double(x):
    return 2 * x
inspect = dataclasses.inspect
[typing.get_type_hints(Leg)["size"].__name__, inspect.getsource(double), inspect.getsource(Leg).split()[:3]]
"""
    assert served.value(code) == [
        "int",
        "def double(x):\n    return 2 * x\n",
        ["@dataclasses.dataclass", "class", "Leg:"],
    ]


def test_output_and_warnings(served):
    code = "import warnings\nprint('é', end='')\nfor _ in range(3):\n    warnings.warn('careful')"
    reply = served.run(code)
    assert reply["stdout"] == "é"
    assert reply["stderr"] == "<job>:4: UserWarning: careful\n  warnings.warn('careful')\n"


def test_traceback_shows_only_the_jobs_lines(served):
    code = "def parse(text):\n    return pd.Timestamp(text) + pd.to_numeric('x')\n\nparse('2024')"
    error = served.run(code)["error"]
    assert (error["type"], error["line"]) == ("ValueError", 2)
    assert error["traceback"].splitlines() == [
        "Traceback (most recent call last):",
        '  File "<job>", line 4, in <module>',
        "    parse('2024')",
        '  File "<job>", line 2, in parse',
        "    return pd.Timestamp(text) + pd.to_numeric('x')",
        f"ValueError: {error['message']}",
    ]


def test_traceback_shows_the_cause(served):
    error = served.run("try:\n    1 / 0\nexcept Exception as e:\n    raise ValueError('bad') from e")["error"]
    assert error["line"] == 4
    assert error["traceback"].index("ZeroDivisionError") < error["traceback"].index("ValueError: bad")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lines_are_counted_as_python_counts_them(served, newline):
    error = served.run(newline.join(["x = '\u2028\f'", "y = 1", "x + y"]))["error"]
    assert error["line"] == 3
    assert "    x + y\n" in error["traceback"]


@pytest.mark.parametrize("code", ["x = 1\ny = (2 +* 3)", "x = 1\nreturn x"])
def test_syntax_error(served, code):
    reply = served.run(code)
    assert (reply["status"], reply["error"]["type"], reply["error"]["line"]) == ("error", "SyntaxError", 2)
    assert code.splitlines()[1] in reply["error"]["traceback"]


def test_rejection_lists_every_finding_and_runs_nothing(served):
    reply = served.run("print('ran')\nimport os\nx = 1\neval('x')")
    assert (reply["status"], reply["stdout"]) == ("rejected", "")
    assert [event["line"] for event in reply["events"]] == [2, 4]
    assert reply["error"]["message"].splitlines() == [
        f"line {e['line']}: {e['message']}" for e in reply["events"]
    ]
    assert reply["error"]["hint"]


def test_threads(served):
    code = """
import threading
from concurrent.futures import ThreadPoolExecutor
together = threading.Barrier(8)  # or the pool may get by with fewer threads
def area(n):
    together.wait()
    return float(np.ones((n, n)).sum())
with ThreadPoolExecutor(8) as pool:
    result = list(pool.map(area, range(24)))
"""
    assert served.value(code, limits={"memory_mb": 128}) == [n * n for n in range(24)]


@pytest.mark.skipif(not importlib.util.find_spec("sklearn"), reason="scikit-learn is not installed")
def test_n_jobs_falls_back_quietly(served):
    code = """
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
x = np.arange(40.0).reshape(-1, 1)
scores = cross_val_score(LinearRegression(), x, 2 * x, cv=4, n_jobs=2)
[round(scores.mean(), 6), len(set(KMeans(2, n_init=1).fit_predict(x)))]
"""
    reply = served.run(code)
    assert (reply["value"], reply["events"], reply["stderr"]) == ([1.0, 2], [], "")


def test_linear_algebra_fits_a_small_memory_limit(served):
    code = "a = np.eye(300)\nfloat((np.linalg.inv(a) @ a).sum())"
    assert served.value(code, limits={"memory_mb": 16}) == 300


def test_warming_leaves_no_trace(queue):
    """Only a spare of a zygote that has finished its own warm-up shows all that the two of them leave."""
    code = "import matplotlib.pyplot as plt\n" * bool(importlib.util.find_spec("matplotlib"))
    with Worker(queue, slots=1) as worker:
        queue.value(code)
        settled = []

        def is_idle():
            settled.append(not any(map(is_busy, worker.children())))
            return len(settled) > 20 and all(settled[-20:])

        wait_for(is_idle, "the warm-up to end")
        for _ in range(3):
            reply = queue.run(code + "sorted(name for name in dir() if not name.startswith('__'))")
            assert set(reply["value"]) - {"plt"} == {"np", "params", "pd"}
            assert (reply["stdout"], reply["stderr"], reply["artifacts"], reply["events"]) == ("", "", {}, [])
        assert "Traceback" not in worker.log() and "Warning" not in worker.log()
        assert max(map(thread_count, worker.children())) == 1


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("import no_such_house", "No module named 'no_such_house'"),
        ("import threading\nthreading.Timer(999, print).start()", "left a thread running"),
    ],
)
def test_house_library_that_cannot_be_preloaded(queue, tmp_path, source, complaint):
    (tmp_path / "house.py").write_text(source)
    policy = {"v": 1, "name": "house", "extends": "research"}
    path = tmp_path / "house.json"
    path.write_text(json.dumps(policy | {"preload": ["house"], "python_path": [str(tmp_path)]}))
    with Worker(queue, "--policies", path, wait=False) as worker:
        worker.wait_for_log(complaint)
        worker.kill()
