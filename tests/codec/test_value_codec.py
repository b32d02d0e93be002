import collections
import dataclasses
import datetime as dt
import enum
import io
import json
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import msgpack
import numpy as np
import pandas as pd
import pytest
from codec.layout_samples import SAMPLES, assert_same
from hypothesis import given
from hypothesis import strategies as st

from harness import ROOT
from paddock.codec.preview import preview
from paddock.codec.values import Unsendable, pack, to_jsonable, unpack

Side = enum.Enum("Side", ["LONG", "SHORT"])
Sign = enum.IntEnum("Sign", {"DOWN": -1})
Fill = collections.namedtuple("Fill", "symbol size")
DAY = pd.Timestamp("2024-01-02")


@dataclasses.dataclass(frozen=True)
class Setting:
    days: int


def packed(value):
    return b"".join(pack(value))


def nested(depth, wrap):
    value = 1
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (
            [np.float32(0.5), np.int8(3), np.bool_(True), np.str_("a"), np.longdouble(2)],
            [0.5, 3, True, "a", 2.0],
        ),
        ((1, {3, 2}, frozenset(), range(2), collections.deque("a")), [1, [2, 3], [], [0, 1], ["a"]]),
        ([{"a": 1}.keys(), {"a": 1}.values(), {"a": 1}.items()], [["a"], [1], [["a", 1]]]),
        ([float("nan"), np.float64("-inf")], [float("nan"), float("-inf")]),
        ([DAY, DAY.date(), dt.time(9, 30)], ["2024-01-02T00:00:00", "2024-01-02", "09:30:00"]),
        (DAY.tz_localize("Asia/Tokyo"), "2024-01-02T00:00:00+09:00"),
        (
            [np.datetime64("2024-01-02"), np.datetime64("2024-01-02", "ns")],
            ["2024-01-02", "2024-01-02T00:00:00"],
        ),
        ([pd.NaT, pd.NA, np.datetime64("NaT", "s"), np.timedelta64("NaT", "s"), np.ma.masked], [None] * 5),
        ([dt.timedelta(1, 2), -pd.Timedelta(hours=1)], ["P1DT0H0M2S", "-P0DT1H0M0S"]),
        ([np.timedelta64(10_500, "ms"), np.timedelta64(-2, "M")], ["P0DT0H0M10.5S", "-P2M"]),
        ([dt.timedelta(10**6), pd.Timedelta(1)], ["P1000000DT0H0M0S", "P0DT0H0M0.000000001S"]),
        ([pd.Period("2024Q1"), pd.Interval(0, 1), np.dtype("f8")], ["2024Q1", "(0, 1]", "float64"]),
        ([Decimal("1.10"), Fraction(1, 3), 1 + 2j], ["1.10", "1/3", {"real": 1.0, "imag": 2.0}]),
        ([Side.LONG, Sign.DOWN, Fill("A", 1), Setting(5)], ["LONG", -1, ["A", 1], {"days": 5}]),
        ([pd.Index(["a"]), pd.Categorical(["x"]), pd.array([1, None])], [["a"], ["x"], [1, None]]),
        ([float, ValueError("short"), io.BytesIO(b"png")], ["float", "ValueError: short", b"png"]),
        (collections.Counter("aab"), {"a": 2, "b": 1}),
        ({np.str_("a"): bytearray(b"x")}, {"a": b"x"}),
        ({"\ud800": ["a\udfff"]}, {"\\ud800": ["a\\udfff"]}),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_ordinary_results_become_plain_msgpack(value, expected):
    assert repr(msgpack.unpackb(packed(value))) == repr(expected)


def test_extension_types_are_the_protocol_s():
    value = [pd.Series([1]), pd.DataFrame(), np.eye(2), {1: "a"}, 2**64, -(2**63) - 1]
    stock = msgpack.unpackb(packed(value))
    assert [item.code for item in stock] == [1, 1, 2, 3, 4, 4]
    assert msgpack.unpackb(stock[3].data) == [[1, "a"]]
    assert stock[4].data == b"18446744073709551616"


def test_keys_that_are_not_strings():
    value = {DAY: 1, ("A", (2, DAY)): 2, None: 3, 2**70: {1.5: 4}, "s": 5, Setting(1): 6}
    iso = DAY.isoformat()
    expected = {iso: 1, ("A", (2, iso)): 2, None: 3, 2**70: {1.5: 4}, "s": 5, (("days", 1),): 6}
    assert unpack(packed(value)) == expected


def test_an_integer_past_python_s_own_limit_on_digits():
    assert unpack(packed(-(7**20_000))) == -(7**20_000)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(SCALARS, inner), max_leaves=12))
def test_plain_data_round_trips(value):
    assert unpack(packed(value)) == value


def test_tables_at_any_depth():
    got = unpack(packed({"a": [{(1, 2): SAMPLES["every_dtype"]}], "b": (SAMPLES["array_3d"],)}))
    assert_same(got["a"][0][1, 2], SAMPLES["every_dtype"])
    assert_same(got["b"][0], SAMPLES["array_3d"])


def test_what_pandas_leaves_in_object_columns():
    frame = pd.DataFrame({"k": ["a", "a"], "n": [1, 2]})
    assert unpack(packed(frame.dtypes))["n"] == "int64"
    assert unpack(packed(frame.groupby("k")["n"].unique()))["a"].tolist() == [1, 2]
    assert unpack(packed(pd.Series([Side.LONG, np.float32(1), Fill("A", 1)]))).tolist() == [
        "LONG",
        1.0,
        ("A", 1),
    ]
    assert unpack(packed(pd.Series(["\ud800"], dtype=object))).tolist() == ["\\ud800"]


def test_masked_arrays_show_their_gaps():
    assert repr(unpack(packed(np.ma.array([1.0, 2.0], mask=[0, 1]))).tolist()) == "[1.0, nan]"
    assert unpack(packed(np.ma.array([1, 2], mask=[0, 1]))).tolist() == [1, None]


def test_a_large_frame_is_not_copied():
    frame = pd.DataFrame({"a": np.zeros(100_000), "b": np.ones(100_000)})
    pieces = pack({1: [frame]})
    shared = [piece for piece in pieces if any(np.shares_memory(piece, frame[c].to_numpy()) for c in frame)]
    assert sum(map(len, shared)) == 1_600_000
    assert sum(map(len, pieces)) < 1_602_000


def test_scipy_results():
    stats, optimize = pytest.importorskip("scipy.stats"), pytest.importorskip("scipy.optimize")
    assert unpack(packed(stats.ttest_1samp([1, 2, 3], 2))) == [0.0, 1.0]
    assert unpack(packed(stats.binomtest(1, 2)))["pvalue"] == 1.0
    fit = unpack(packed(optimize.minimize(lambda x: (x[0] - 2) ** 2, [0], method="L-BFGS-B")))
    assert fit["x"] == pytest.approx([2], abs=1e-4)
    assert fit["hess_inv"].shape == (1, 1)


@pytest.fixture(scope="module")
def model():
    api = pytest.importorskip("statsmodels.api")
    return api.OLS(pd.Series([1.0, 3, 2, 5, 4, 7, 6, 9]), api.add_constant(pd.Series(range(8), name="x")))


@pytest.mark.filterwarnings("ignore")
def test_statsmodels_records(model):
    from statsmodels.tsa.seasonal import seasonal_decompose
    from statsmodels.tsa.vector_ar.vecm import coint_johansen

    fit = model.fit()
    assert unpack(packed(fit.t_test("x = 0")))["pvalue"] == pytest.approx(fit.pvalues["x"])
    assert unpack(packed(fit.f_test("x = 0")))["statistic"] == pytest.approx(fit.fvalue)
    assert unpack(packed(fit.get_prediction()))["mean"].tolist() == pytest.approx(fit.fittedvalues.tolist())
    assert unpack(packed(seasonal_decompose(np.arange(8.0), period=2)))["trend"][1] == 1
    johansen = coint_johansen(np.random.RandomState(0).randn(50, 2).cumsum(axis=0), 0, 1)
    assert unpack(packed(johansen))["trace_stat"].tolist() == johansen.lr1.tolist()
    table = fit.summary().tables[1]
    assert unpack(packed(table)) == preview(table) == str(table)


def advice_for(value):
    with pytest.raises(Unsendable) as caught:
        pack({"a; b": value})
    assert str(caught.value).endswith(f"cannot be sent; {caught.value.advice}")
    return caught.value.advice


def test_advice_names_the_parts_of_a_model(model):
    assert ".params, .pvalues" in advice_for(model.fit())
    assert ".fit().params" in advice_for(model)


def test_advice_names_the_parts_of_an_estimator():
    ridge = pytest.importorskip("sklearn.linear_model").Ridge()
    assert ".fit(X, y).predict(X)" in advice_for(ridge)
    assert ".coef_, .intercept_, .predict(X)" in advice_for(ridge.fit([[0], [1]], [0, 1]))


def test_advice_names_the_attributes_of_the_job_s_own_object():
    class Backtest:
        def __init__(self):
            self.sharpe, self._cache, self.equity = 1, 2, 3

    assert advice_for(Backtest()).endswith(": .sharpe, .equity")


def test_leniently_a_library_s_object_is_nil_and_other_faults_remain():
    groups = pd.Series([1]).groupby([1])
    assert unpack(b"".join(pack(groups, lenient=True))) is None
    for faulty in ((groups, 0.5), {"groups": groups}, len, object(), containing_itself(), pd.Series([len])):
        with pytest.raises(Unsendable):
            pack(faulty, lenient=True)


def test_charts_are_nil():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    grid = figure.subplots(2)
    for chart in (figure, grid, grid[0], grid[0].plot([1]), (figure, grid), grid[0].bar([1], [1])):
        assert packed(chart) == b"\xc0"
    assert unpack(packed({"chart": figure, "n": 1})) == {"chart": None, "n": 1}


def containing_itself():
    value = {"a": []}
    value["a"].append(value)
    return value


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [1, object()]}, r"result\['a'\]\[1\] has type object, which cannot be sent; return numbers"),
        (iter([]), r"result has type list_iterator.*list\(\.\.\.\)"),
        ({"f": len}, r"result\['f'\] .*call it"),
        (pd.Series([1]).rolling(1), "Rolling.*aggregation"),
        ({object(): 1}, "result has a key that has type object"),
        (
            {"t": pd.DataFrame({"m": [object()]})},
            r"result\['t'\] has a column 'm' that holds an item that has type",
        ),
        (pd.Series([containing_itself()]), "contains itself"),
        (containing_itself(), r"result\['a'\]\[0\] is a dict that contains itself"),
        (nested(65, lambda inner: [inner]), "over 64 levels"),
        (nested(65, lambda inner: {1: inner}), "over 64 levels"),
        ({DAY: 1, DAY.isoformat(): 2}, "two keys"),
        ({"\ud800": 1, "\\ud800": 2}, "two keys"),
        ([1 << 400_000], "over 100,000 digits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsendable_says_where_and_what(value, message):
    with pytest.raises(Unsendable, match=message):
        pack(value)


@pytest.mark.parametrize(
    "wrap", [lambda inner: [inner], lambda inner: {"k": inner}, lambda inner: {1: inner}]
)
def test_64_levels_are_allowed(wrap):
    assert unpack(packed(nested(64, wrap))) == nested(64, wrap)


@pytest.mark.parametrize(
    "forged",
    [
        msgpack.ExtType(1, b"junk"),
        msgpack.ExtType(3, b""),
        msgpack.ExtType(3, msgpack.packb([[1]])),
        msgpack.ExtType(3, msgpack.packb([[msgpack.unpackb(packed(np.eye(2))), 1]])),
        msgpack.ExtType(4, b"1e999999999"),
        nested(500, lambda inner: msgpack.ExtType(3, msgpack.packb([[1, inner]]))),
    ],
    ids=range(6),
)
def test_a_forged_value_is_a_value_error(forged):
    with pytest.raises(ValueError, match="broken|not a paddock frame"):
        unpack(msgpack.packb(forged))


def test_plain_data_needs_neither_numpy_nor_pandas():
    program = """
import sys
sys.modules["numpy"] = sys.modules["pandas"] = None
from paddock.codec import values
big, table = values.unpack(sys.stdin.buffer.read())
assert big == {(1, 2): 2**70} and table.code == 2
assert values.unpack(b"".join(values.pack([big]))) == [big]
assert values.to_jsonable(table)["type"] == "extension"
"""
    data = packed([{(1, 2): 2**70}, np.eye(2)])
    subprocess.run([sys.executable, "-c", program], input=data, cwd=ROOT / "client", check=True, timeout=60)


def test_json_forms():
    frame = pd.DataFrame({"n": [1], "x": [np.nan]}, pd.Index([DAY], name="day"))
    assert to_jsonable({1: frame, (2, 3): b"a", "when": np.array([DAY.to_datetime64()])}) == {
        "1": {
            "type": "DataFrame",
            "columns": ["n", "x"],
            "index_names": ["day"],
            "index": ["2024-01-02T00:00:00"],
            "data": [[1, None]],
        },
        "[2, 3]": "YQ==",
        "when": ["2024-01-02T00:00:00"],
    }
    assert to_jsonable({1: "a", "1": "b"}) == [[1, "a"], ["1", "b"]]
    json.dumps(to_jsonable([*SAMPLES.values(), 7**20_000]), allow_nan=False)
