"""The libraries that quants use, each in a real cell under `research`, and what provenance says of them."""

import importlib.util
import json
import os
from importlib import metadata
from pathlib import Path

import pytest

from harness import Queue, Worker, shared, wait_for

XY = "X = np.arange(200.0).reshape(-1, 1)\ny = (X[:, 0] > 99) * 1.0\n"
CLOSES = "close = pd.Series(np.arange(1.0, 41), pd.date_range('2020', periods=40))\n"
# Each job's value is True.
INSTALLED = {
    "seaborn": "import seaborn as sns\nsns.set_theme()\nlen(sns.lineplot(x=[1, 2], y=[3, 4]).lines) == 1",
    "tqdm": "from tqdm.auto import tqdm\nsum(tqdm(range(4))) == 6",
    "pytz": "import pytz\npytz.timezone('Asia/Shanghai').zone == 'Asia/Shanghai'",
    "sympy": "import sympy\nx = sympy.Symbol('x')\nsympy.lambdify(x, sympy.diff(x**3))(2) == 12",
    "lightgbm": XY + "import lightgbm\nlightgbm.LGBMRegressor(verbose=-1).fit(X, y).score(X, y) > 0.9",
    "tabulate": "from tabulate import tabulate\n'12' in tabulate([[12]])",
    "openpyxl": "import openpyxl\nopenpyxl.Workbook().save('a.xlsx')\npd.read_excel('a.xlsx').empty",
}
OPTIONAL = {
    "polars": (
        "import polars as pl\nt = pl.from_pandas(pd.DataFrame({'a': [1, 2]}))\n"
        "t.select(pl.col('a').map_batches(lambda s: s, pl.Int64).sum()).item() == 3"
    ),
    "duckdb": (
        "import duckdb\nt = pd.DataFrame({'a': [1, 2]})\nduckdb.sql('select sum(a) s from t').df().s[0] == 3"
    ),
    "numba": (
        "from numba import njit, prange, vectorize\n"
        "@njit(cache=True, parallel=True)\ndef total(a):\n    s = 0.0\n"
        "    for i in prange(len(a)):\n        s += a[i]\n    return s\n"
        "@vectorize(['f8(f8)'], cache=True)\ndef twice(x):\n    return 2 * x\ntotal(twice(np.ones(3))) == 6"
    ),
    "xgboost": XY + "import xgboost\nxgboost.train({}, xgboost.DMatrix(X, y)).inplace_predict(X)[-1] > 0.9",
    "plotly": "import plotly.express as px\nlen(px.line(x=[1, 2], y=[3, 4]).data) == 1",
    "ta": CLOSES + "import ta\nta.trend.sma_indicator(close, 3).iloc[-1] == 39",
    "cvxpy": (
        "import cvxpy as cp\nw = cp.Variable(2)\n"
        "abs(cp.Problem(cp.Minimize(cp.sum_squares(w)), [cp.sum(w) == 1]).solve() - 0.5) < 1e-4"
    ),
    "mplfinance": CLOSES + "import mplfinance as mpf\n"
    "bars = pd.DataFrame(dict.fromkeys(['Open', 'High', 'Low', 'Close'], close))\n"
    "len(mpf.plot(bars, type='candle', returnfig=True)[1]) > 0",
}
FOR_PYTHON_3_11 = {
    "talib": CLOSES + "import talib\ntalib.SMA(close, 3).iloc[-1] == 39",
    "arch": "from arch import arch_model\narch_model(np.random.randn(300)).fit(disp='off').nobs == 300",
}


def check_works(queue, library, code):
    reply = queue.run(code, seed=1)
    assert (reply["status"], reply["value"], reply["events"]) == ("ok", True, []), (
        reply["error"],
        reply["stderr"],
    )
    assert reply["provenance"]["versions"][library][0].isdigit()
    return reply


def setting(name):
    return os.environ.get(name) or pytest.skip(f"scripts/test sets {name} only on the other toolchain")


@pytest.mark.parametrize("library", INSTALLED)
def test_a_library_that_is_installed_by_default_works(served, library):
    if library == "lightgbm" and not importlib.util.find_spec(library):
        pytest.skip("Debian has no LightGBM")
    check_works(served, library, INSTALLED[library])


@pytest.fixture(scope="module")
def equipped(server):
    queue = Queue(server)
    with Worker(queue, slots=1, env={"PADDOCK_PYTHON": setting("PADDOCK_TEST_PYTHON")}) as queue.worker:
        yield queue


@pytest.mark.parametrize("library", OPTIONAL)
def test_an_optional_library_works(equipped, library):
    check_works(equipped, library, OPTIONAL[library])


def test_the_shared_cases_that_need_plotly_give_their_values(equipped):
    cases = map(json.loads, shared("cases/as-written.jsonl").read_text().splitlines())
    wanted = [case for case in cases if "plotly" in case["needs"]]
    assert wanted
    for case in wanted:
        assert equipped.value(case["code"], policy="script") == case["value"]


def test_libraries_for_python_3_11_work(queue, tmp_path):
    prefix = Path(setting("PADDOCK_TEST_LIBRARIES"))
    for name in ("talib", "arch", "property_cached"):
        (tmp_path / name).symlink_to(prefix / "lib/python3.11/site-packages" / name)
    policy = {"extends": "research", "python_path": ["."], "read_paths": [str(prefix)]}
    (tmp_path / "research.json").write_text(json.dumps(policy))
    with Worker(queue, "--policies", tmp_path / "research.json", slots=1):
        for library, code in FOR_PYTHON_3_11.items():
            check_works(queue, library, code)


def test_a_plotly_figure_that_is_shown_is_an_artifact(equipped):
    code = "import plotly.graph_objects as go\nf = go.Figure(go.Bar(y=[7531]))\nf.show()\ndisplay(f)"
    artifacts = equipped.run(code)["artifacts"]
    assert sorted(artifacts) == ["plotly-1.html", "plotly-2.html"] and b"7531" in artifacts["plotly-1.html"]


@pytest.mark.parametrize(
    "code",
    [
        "import polars as pl\npl.DataFrame({'a': [1, 2]})",
        "import duckdb\nduckdb.sql('select unnest([1, 2]) a')",
    ],
)
def test_another_librarys_table_is_a_value(equipped, code):
    assert equipped.value(code)["a"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "setup", ["", "plt.rcParams['font.sans-serif'] = ['SimHei']", "plt.rc('font', family='SimHei')"]
)
def test_chinese_labels_have_their_glyphs(served, setup):
    code = f"import matplotlib.pyplot as plt\n{setup}\nplt.title(params['title'])\n"
    code += "plt.savefig('a.png')\nplt.savefig('a.pdf')"
    replies = [served.run(code, params={"title": title}) for title in ("收盘", "价格")]
    assert [(reply["stderr"], reply["events"]) for reply in replies] == [("", [])] * 2
    assert replies[0]["artifacts"]["a.png"] != replies[1]["artifacts"]["a.png"]  # Empty boxes would be alike.


def run_until_preloaded(queue, library, **fields):
    """The replies of the first job to import it, and of one that found it loaded."""
    code = (
        f"import sys\nfound = {library!r} in sys.modules\nimport {library}\n"
        f"marked, {library}.mark = hasattr({library}, 'mark'), True\n"
        "[found, marked, np.random.default_rng().random()]"
    )

    def run():
        return queue.run(code, policy="script", seed=7, **fields)

    first = run()
    return first, wait_for(lambda: (reply := run())["value"][0] and reply, f"{library} to be preloaded")


def test_a_library_that_jobs_keep_importing_is_loaded_ahead(one_slot):
    first, later = run_until_preloaded(one_slot, "sympy")
    assert (first["value"][:2], later["value"][:2]) == ([False, False], [True, False])
    assert first["value"][2] == later["value"][2]
    assert first["provenance"]["versions"] == later["provenance"]["versions"]
    other = one_slot.run("import sys\n'sympy' in sys.modules", policy="script")
    assert other["value"] is False and "sympy" not in other["provenance"]["versions"]


@pytest.mark.parametrize("library", ["polars", "duckdb"])
def test_a_library_with_threads_of_its_own_is_loaded_ahead_too(equipped, library):
    run_until_preloaded(equipped, library)
    check_works(equipped, library, OPTIONAL[library])


def test_duckdb_draws_by_the_seed(equipped):
    run_until_preloaded(equipped, "duckdb")
    code = "import duckdb\nduckdb.sql('select random()').fetchone()[0]"
    first, again, other = (equipped.value(code, policy="script", seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_library_that_no_policy_lists_is_reported_once_a_script_imports_it(served):
    assert "six" not in served.run("1", policy="script")["provenance"]["versions"]
    versions = served.run("import jinja2, six", policy="script")["provenance"]["versions"]
    assert (versions["jinja2"], versions["six"]) == tuple(map(metadata.version, ("jinja2", "six")))


def test_a_later_step_reports_what_an_earlier_one_imported(served):
    served.value("import tabulate", run="versions", id="first", checkpoint=True)
    assert "tabulate" in served.run("1", run="versions", after="first")["provenance"]["versions"]


@pytest.mark.parametrize("preloaded", [False, True])
def test_editing_a_house_library_changes_provenance(queue, tmp_path, preloaded):
    (tmp_path / "lib").mkdir()
    module = tmp_path / "lib/house.py"
    policy = {"extends": "research", "python_path": ["lib"], "imports": {"add": ["house"]}}
    (tmp_path / "research.json").write_text(json.dumps(policy | {"preload": {"add": ["house"] * preloaded}}))

    def run():
        reply = queue.run("import house\nhouse.FEE")
        return reply["value"], reply["provenance"]["versions"]["python_path"]

    module.write_text("FEE = 1")
    with Worker(queue, "--policies", tmp_path / "research.json", slots=1):
        before = run()
        assert run() == before
        module.write_text("FEE = 22")
        edited = run()
    if preloaded:
        assert edited == before  # The zygote still holds the old code.
        with Worker(queue, "--policies", tmp_path / "research.json", slots=1):
            edited = run()
    assert (before[0], edited[0]) == (1, 22) and before[1] != edited[1]
