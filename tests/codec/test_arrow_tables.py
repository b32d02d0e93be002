"""Other libraries' tables, which arrive through Arrow's stream interface."""

import datetime as dt
import sys

import pandas as pd
import pytest

from paddock.codec import layout
from paddock.codec.preview import preview
from paddock.codec.values import Unsendable, pack, to_jsonable, unpack

COLUMNS = {
    "day": [dt.date(2024, 1, 30), dt.date(2024, 1, 31)],
    "symbol": ["NA", None],
    "close": [1.5, 2.5],
    "lots": [[1, 2], []],
}
ROWS = [["2024-01-30T00:00:00", "NA", 1.5, [1, 2]], ["2024-01-31T00:00:00", None, 2.5, []]]


def sent(value):
    return unpack(b"".join(pack(value)))


@pytest.fixture(params=["polars", "pyarrow", "stream"])
def table(request):
    pa = pytest.importorskip("pyarrow")
    if request.param == "polars":
        return pytest.importorskip("polars").DataFrame(COLUMNS)
    return pa.table(COLUMNS) if request.param == "pyarrow" else pa.table(COLUMNS).to_reader()


def test_a_table_in_a_value_is_a_dataframe(table):
    assert "DataFrame" in preview(table)
    frame = sent({"table": table})["table"]
    assert list(frame.columns) == list(COLUMNS) and to_jsonable(frame)["data"] == ROWS


def test_a_table_can_be_stored_and_has_times(table):
    stored = b"".join(layout.encode(table))
    assert to_jsonable(layout.decode(stored))["data"] == ROWS
    assert layout.summary(stored)["last"] == "2024-01-31T00:00:00"


def test_polars_columns_keep_their_names_and_types():
    pl = pytest.importorskip("polars")
    pd.testing.assert_series_equal(sent(pl.Series("x", [1.5, 2.5])), pd.Series([1.5, 2.5], name="x"))
    assert sent(pl.Series(["b", "a", "b"], dtype=pl.Categorical)).cat.codes.nunique() == 2
    zoned = pl.Series([dt.datetime(2024, 1, 31, 9)]).dt.replace_time_zone("Asia/Tokyo")
    assert sent(zoned)[0].isoformat() == "2024-01-31T09:00:00+09:00"
    with pytest.raises(Unsendable, match=r"\.collect\(\)"):
        pack(pl.LazyFrame(COLUMNS))


def test_without_pyarrow_the_refusal_says_so(monkeypatch):
    class Table:
        def __arrow_c_stream__(self, requested_schema=None):
            raise AssertionError

    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(Unsendable, match="needs pyarrow"):
        pack(Table())
