"""Values and frames on their way through a real worker."""

import inspect

import msgpack
import numpy as np
import pandas as pd
import pytest
from codec import layout_samples
from codec.layout_samples import SAMPLES, assert_same


def test_tables_built_by_a_job_arrive_whole(served):
    source = inspect.getsource(layout_samples).partition("def assert_same")[0]
    code = "\n".join(line for line in source.split("\n") if not line.endswith(("sys", "Path", "layout")))
    got = served.value(code + "\nresult = {'nested': [SAMPLES]}")["nested"][0]
    assert got.keys() == SAMPLES.keys()
    for name, sample in SAMPLES.items():
        assert_same(got[name], sample)


@pytest.mark.parametrize(
    "name", ["every_dtype", "index_panel", "index_holidays", "series_category", "columns_panel"]
)
def test_a_stored_frame_reaches_the_job_whole(served, name):
    served.put_frame(name, SAMPLES[name])
    assert_same(served.value("frame", frames={"frame": name}), SAMPLES[name])


def test_a_stock_decoder_reads_the_reply(served):
    code = "[np.float64('nan'), np.int8(1), (1, {2}), pd.Timestamp('2024-01-02'), 2**64, {(1, 2): 3}]"
    reply = served.run(code)
    assert np.isnan(reply["value"][0])
    assert reply["value"][1:] == [
        1,
        [1, [2]],
        "2024-01-02T00:00:00",
        msgpack.ExtType(4, b"18446744073709551616"),
        msgpack.ExtType(3, msgpack.packb([[[1, 2], 3]])),
    ]
    assert reply["preview"] == "[nan, 1, (1, {2}), 2024-01-02, 18446744073709551616, {(1, 2): 3}]"


def test_the_deepest_value_arrives_and_a_deeper_one_is_an_error(served):
    code = "result = 1\nfor _ in range(params['depth']):\n    result = [result]"
    assert str(served.value(code, params={"depth": 64})) == "[" * 64 + "1" + "]" * 64
    reply = served.run(code, params={"depth": 65})
    assert reply["status"] == "error"
    assert "64 levels" in reply["error"]["message"]


def test_an_unsendable_value_is_an_error_that_names_its_place(served):
    reply = served.run("print('kept')\nresult = {'rows': (n for n in [1])}")
    assert (reply["status"], reply["stdout"]) == ("error", "kept\n")
    assert "result['rows'] has type generator" in reply["error"]["message"]


@pytest.mark.parametrize(
    ("ending", "advice"),
    [("pd.Series([1]).groupby([1])", ".mean()"), ("np.random.default_rng()", ".normal(")],
)
def test_a_library_s_object_fails_as_the_result_but_not_as_a_last_expression(served, ending, advice):
    reply = served.run(ending)
    assert (reply["status"], reply["value"]) == ("ok", None)
    assert "not sent" in reply["preview"] and advice in reply["preview"]
    reply = served.run(f"result = {ending}")
    assert reply["status"] == "error" and advice in reply["error"]["hint"]


def test_values_are_sent_under_the_strict_policy(served):
    got = served.value("pd.Series(1.0, pd.date_range('2024', periods=2, tz='Asia/Tokyo'))", policy="strict")
    assert_same(got, pd.Series(1.0, pd.date_range("2024", periods=2, tz="Asia/Tokyo")))


def test_a_large_value_arrives_whole(served):
    got = served.value("pd.DataFrame({n: np.arange(500_000.0) + n for n in range(10)})")
    assert_same(got, pd.DataFrame({n: np.arange(500_000.0) + n for n in range(10)}))


def test_a_frame_is_not_copied_and_writes_to_it_are_private(served):
    served.put_frame("ones", pd.DataFrame(np.ones((1000, 3)), columns=["a", "b", "c"]))
    code = """
total = frame.sum().sum()
frame.iloc[:, 0] = 5.0
frame.iloc[0, 1] = 5.0
owner = frame["c"].to_numpy()
while isinstance(owner, np.ndarray):
    owner = owner.base
result = [total, frame.sum().sum(), type(owner).__name__]
"""
    for _ in range(3):
        assert served.value(code, frames={"frame": "ones"}) == [3000, 7004, "memoryview"]


def test_a_polars_table_can_be_put_as_a_frame(served):
    polars = pytest.importorskip("polars")
    served.put_frame("polars", polars.DataFrame({"symbol": ["A", "B"], "close": [1.5, 2.5]}))
    assert served.value("x.set_index('symbol').close['B']", frames={"x": "polars"}) == 2.5
