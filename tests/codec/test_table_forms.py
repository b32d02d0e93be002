"""The forms that a job's `tables` asks for."""

import sys

import msgpack
import numpy as np
import pandas as pd
import pytest
from codec.layout_samples import SAMPLES

from paddock.codec import values

DAYS = pd.to_datetime(["2024-01-02", "2024-01-03"]).rename("date")
PRICES = pd.DataFrame({"close": [1.5, 2.5], "volume": [7, 8]}, DAYS)
TIMES = ["2024-01-02T00:00:00", "2024-01-03T00:00:00"]


def packed(value, tables):
    return b"".join(values.pack(value, tables=tables))


def no_extension(code, data):
    raise AssertionError(f"extension {code}")


@pytest.mark.parametrize(
    ("table", "index", "columns", "data"),
    [
        (PRICES, TIMES, ["close", "volume"], [[1.5, 7], [2.5, 8]]),
        (PRICES[[]], TIMES, [], [[], []]),
        (PRICES[:0], [], ["close", "volume"], []),
        (PRICES[:1].set_index("volume", append=True), [[TIMES[0], 7]], ["close"], [[1.5]]),
        (PRICES["volume"], TIMES, ["volume"], [[7], [8]]),
        (pd.Series([1, None], dtype="Int64"), [0, 1], [None], [[1], [None]]),
        (np.eye(2), None, None, [[1, 0], [0, 1]]),
        (np.array(3), None, None, 3),
        (DAYS.to_numpy("M8[ns]").reshape(1, 2), None, None, [TIMES]),
    ],
)
def test_plain(table, index, columns, data):
    found = msgpack.unpackb(packed({"deep": [table]}, "plain"), ext_hook=no_extension)
    assert found == {"deep": [{"index": index, "columns": columns, "data": data}]}


@pytest.mark.parametrize(
    "table",
    [
        PRICES,
        PRICES.tz_localize("Asia/Tokyo"),
        PRICES.stack(),
        PRICES.stack().to_frame("x").unstack(),
        PRICES.reset_index()[1:],
        PRICES["close"],
        np.arange(3),
        np.arange(12.0).reshape(2, 3, 2),
        np.array(1.5),
        np.array([(1, 2.5)], [("n", "i8"), ("x", "f8")]),
    ],
)
def test_arrow_comes_back_as_it_was(table):
    pytest.importorskip("pyarrow")
    found = values.unpack(packed({1: table}, "arrow"))[1]
    if isinstance(table, np.ndarray):
        assert (found.dtype, found.tolist()) == (table.dtype, table.tolist()) and found.flags.writeable
    elif table.ndim == 1:
        pd.testing.assert_series_equal(found, table)
    else:
        pd.testing.assert_frame_equal(found, table)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
def test_every_kind_of_table_is_sent_or_refused_with_advice(name):
    pytest.importorskip("pyarrow")
    table = SAMPLES[name]
    values.unpack(packed(table, "plain"))
    try:
        sent = packed(table, "arrow")
    except values.Unsendable as refusal:
        assert 'tables="plain"' in refusal.advice
    else:
        assert values.unpack(sent).shape == table.shape


def test_periods_and_bins_are_text_in_arrow():
    pyarrow = pytest.importorskip("pyarrow")
    table = PRICES.to_period("M").assign(bin=pd.cut([1, 9], [0, 2]))
    rows = pyarrow.ipc.open_stream(msgpack.unpackb(packed(table, "arrow")).data).read_all().to_pylist()
    assert [(row["date"], row["bin"]) for row in rows] == [("2024-01", "(0, 2]"), ("2024-01", None)]


def test_what_arrow_cannot_hold_is_named():
    pytest.importorskip("pyarrow")
    with pytest.raises(values.Unsendable, match=r"result\['t'\] has a column 'odd' that Arrow cannot hold"):
        packed({"t": PRICES.assign(odd=[1, "a"])}, "arrow")
    with pytest.raises(values.Unsendable, match="two columns 'x'"):
        packed(PRICES.set_axis(["x", "x"], axis=1), "arrow")
    with pytest.raises(ValueError, match="broken value: an Arrow stream"):
        values.unpack(msgpack.packb(msgpack.ExtType(5, b"not a stream")))


def test_without_pyarrow(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(values.Unsendable, match="this worker has no pyarrow"):
        packed(np.arange(2), "arrow")
    assert values.unpack(msgpack.packb(extension := msgpack.ExtType(5, b"x"))) == extension
