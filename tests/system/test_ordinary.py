"""Ordinary analysis runs unchanged under `research`, and so do a notebook's habits."""

import ast
import importlib.util
import json
from pathlib import Path

import pytest

from harness import SHARED

SHARED_CASES = SHARED / "cases/ordinary.jsonl"
PNG = b"\x89PNG\r\n"
JOBS_TO_SETTLE = 24


def needs(*libraries):
    absent = [name for name in libraries if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(absent), reason=f"absent: {', '.join(absent)}")


def shared_cases():
    if not SHARED_CASES.exists():
        yield pytest.param("", None, marks=pytest.mark.skip("../shared/cases/ordinary.jsonl is absent"))
        return
    for case in map(json.loads, SHARED_CASES.read_text().splitlines()):
        yield pytest.param(case["code"], case["value"], id=case["id"], marks=needs(*case["needs"]))


def own_cases():
    for case in Path(__file__).with_name("ordinary_jobs.txt").read_text().split("\n### ")[1:]:
        heading, _, rest = case.partition("\n")
        name, *libraries = heading.split()
        code, _, value = rest.rpartition("\n--> ")
        yield pytest.param(code, ast.literal_eval(value), id=name, marks=needs(*libraries))


@pytest.fixture(scope="module")
def settled(served):
    """Both zygotes as they are for most of a worker's life: warmed, frozen and on huge pages."""
    for job in [served.submit(code) for code in ("1", "1  # scipy") for _ in range(JOBS_TO_SETTLE)]:
        served.reply(job)
    return served


@pytest.mark.parametrize(("code", "value"), [*shared_cases(), *own_cases()])
def test_gives_its_value(settled, code, value):
    reply = settled.run(code)
    assert (reply["status"], reply["error"], reply["events"]) == ("ok", None, []), str(reply["error"])
    assert reply["value"] == value


def test_logging_and_warnings_reach_stderr(settled):
    reply = settled.run("import logging, warnings\nlogging.warning('thin')\nwarnings.warn('stale')")
    assert reply["stderr"] == "WARNING:root:thin\n<job>:3: UserWarning: stale\n  warnings.warn('stale')\n"


def test_display_prints(settled):
    reply = settled.run("df = pd.DataFrame({'a': [1]})\ndisplay(df, 'text')")
    assert (reply["status"], reply["stdout"], reply["value"]) == ("ok", "   a\n0  1\n'text'\n", None)


def test_display_is_not_among_the_strict_builtins(settled):
    assert settled.run("display(1)", policy="strict")["status"] == "rejected"


def charts(queue, code):
    reply = queue.run(code)
    assert (reply["status"], reply["stderr"], reply["events"]) == ("ok", "", [])
    assert all(content.startswith(PNG) for content in reply["artifacts"].values())
    return reply["artifacts"]


@needs("matplotlib")
@pytest.mark.parametrize("backend", ["", "import matplotlib\nmatplotlib.use('Agg')\n"])
def test_each_chart_that_is_shown_comes_back_alone(settled, backend):
    start = f"{backend}import matplotlib.pyplot as plt\n"
    steps = ["plt.plot([1, 2])", "pd.Series([3, 1]).plot.bar()", "plt.hist([1, 1, 2])"]
    alone = [charts(settled, start + step)["figure-1.png"] for step in steps]
    together = charts(settled, start + "\nplt.show()\n".join(steps))
    assert together == {f"figure-{n}.png": png for n, png in enumerate(alone, 1)}


@needs("matplotlib")
@pytest.mark.parametrize(
    "code",
    [
        "import matplotlib.pyplot as plt\nplt.plot([1])\nplt.show()\nplt.close('all')",
        "import matplotlib.pyplot as plt\nfigure, _ = plt.subplots()\nfigure.show()\nplt.close(figure)",
        "import matplotlib.pyplot as plt\nfigure, _ = plt.subplots()\ndisplay(figure)\nplt.close(figure)",
        "import matplotlib.pyplot as plt\nfigure, _ = plt.subplots()\nfigure.show()\nplt.show()\nfigure",
        "import matplotlib.pyplot as plt\nfor n in range(3):\n    plt.plot([n])\n    plt.pause(0.001)",
        "import matplotlib.pyplot as plt\nfigure, _ = plt.subplots()\nplt.close()\nresult = {'a': [figure]}",
        "import matplotlib.pyplot as plt\nplt.title('a', family='No Such Font')\nplt.show()",
        "from matplotlib.figure import Figure\nfigure = Figure()\nfigure.subplots().plot([1])\nfigure",
    ],
)
def test_one_chart_comes_back_once(settled, code):
    assert list(charts(settled, code)) == ["figure-1.png"]


@needs("matplotlib")
def test_chart_saved_after_it_was_shown_is_not_blank(settled):
    code = "import matplotlib.pyplot as plt\nfigure = plt.figure()\nplt.plot([1, 2])\nplt.show()\n"
    artifacts = charts(settled, code + "figure.savefig('own.png')")
    assert artifacts["own.png"] == artifacts["figure-1.png"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import numpy\n%matplotlib inline", "not a notebook"),
        ("%%time\nx = 1", "not a notebook"),
        ("!pip install arch", "not a notebook"),
        ("from IPython.display import display", "display() needs no import"),
        ("import altair", "matplotlib"),
        ("import pyfolio", "rolling"),
        ("import catboost", "HistGradientBoosting"),
        ("import pypfopt", "scipy.optimize"),
        ("import yfinance as yf", "Data arrives as frames"),
        ("import asyncio", "ThreadPoolExecutor"),
        ("import some_other_library", "numpy, pandas, scipy, statsmodels"),
    ],
)
def test_what_is_not_here_gets_a_hint(settled, code, words):
    assert words in settled.run(code)["error"]["hint"]


@pytest.mark.parametrize(
    ("library", "call"),
    [
        ("jinja2", "style.to_html()"),
        ("tabulate", "to_markdown()"),
        ("openpyxl", "to_excel('a.xlsx')"),
        ("pyarrow", "to_parquet('a.parquet')"),
    ],
)
def test_method_that_needs_a_library_works_or_gets_a_hint(settled, library, call):
    reply = settled.run(f"pd.DataFrame({{'a': [1]}}).{call}")
    if importlib.util.find_spec(library):
        assert (reply["status"], reply["events"]) == ("ok", [])
    else:
        assert "df.to_string()" in reply["error"]["hint"]
