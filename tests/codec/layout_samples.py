"""Tables of every kind that a layout must carry. As a script, writes them into a folder."""

import datetime as dt
import sys
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd

from paddock.codec import layout

DAYS = pd.bdate_range("2024-03-07", periods=4, name="day")
ZONED = pd.date_range("2024-03-09 09:30", periods=4, freq="D", tz="America/New_York")
COLUMNS = {
    "float": [1.5, np.nan, -np.inf, 0.0],
    "float32": np.arange(4, dtype="f4"),
    "int": [1, 2, 3, -(2**63)],
    "uint8": np.arange(4, dtype="u1"),
    "bool": [True, False, True, True],
    "complex": [1j, 2, 3, 4],
    "text": ["a", "", "é€\0😀", "NA"],
    "text_missing": ["a", np.nan, "c", np.nan],
    "string": pd.array(["a", None, "c", ""], dtype="string"),
    "Int64": pd.array([1, None, 3, 2**62], dtype="Int64"),
    "Float32": pd.array([1, None, 3, 4], dtype="Float32"),
    "boolean": pd.array([True, None, False, True], dtype="boolean"),
    "naive": pd.to_datetime(["2024-01-01", None, "1970-01-01", "2200-01-01"]),
    "zoned": ZONED,
    "utc": ZONED.tz_convert("UTC"),
    "fixed": pd.to_datetime(["2024-01-01T00:00+05:30"] * 4),
    "span": pd.to_timedelta([1, None, -3, 4], unit="s"),
    "category": pd.Categorical(["b", "a", None, "b"], categories=["b", "a", "z"], ordered=True),
    "bins": pd.cut([1, 5, 9, 3], [0, 4, 10]),
    "month": pd.period_range("2024-01", periods=4, freq="M"),
    "quarter": pd.period_range("2024Q1", periods=4, freq="Q-MAR"),
    "interval": pd.interval_range(0, 4, closed="left"),
    "time_interval": pd.interval_range(ZONED[0], periods=4),
    "sparse": pd.arrays.SparseArray([0, 0, 3, 0]),
    "dates": [dt.date(2024, 1, day) for day in range(1, 5)],
    "mixed": [1, "1", 1.0, True],
    "exact": [Decimal("1.10"), Fraction(1, 3), -(2**80), None],
    "nested": [[1, (2, 3)], {"a": {1: b"x"}}, {1, 2}, ()],
    "moments": [ZONED[0], dt.datetime(2024, 1, 1, 9), dt.time(9, 30), pd.Timedelta(1)],
    "more": [pd.NA, pd.NaT, pd.Period("2024-01"), pd.Interval(0, 1)],
}
INDEXES = {
    "range": pd.RangeIndex(10, 2, -2, name="n"),
    "business": DAYS,
    "zoned": ZONED,
    "month_end": pd.date_range("2024-01-31", periods=4, freq=pd.offsets.MonthEnd()),
    "minutes": pd.date_range("2024-01-31", periods=4, freq="5min"),
    "weekly": pd.date_range("2024-01-01", periods=4, freq="W-FRI"),
    "holidays": pd.date_range("2024-07-02", periods=4, freq=pd.offsets.CDay(holidays=["2024-07-04"])),
    "business_hours": pd.date_range("2024-07-02 09:00", periods=4, freq=pd.offsets.BusinessHour()),
    "spans": pd.timedelta_range(0, periods=4, freq="2min"),
    "tuples": pd.Index([(1, 2), (3, 4), (5, 6), (7, 8)], tupleize_cols=False),
    "panel": pd.MultiIndex.from_product([ZONED[:2], ["A", "B"]], names=["day", ("a", 1)]),
    "multi_missing": pd.MultiIndex.from_arrays([[1, 1, 2, 2], ["a", None, "b", "a"]]),
    **{
        f"of_{name}": pd.Index(COLUMNS[name], name=7)
        for name in ("float", "text", "Int64", "category", "month")
    },
    **{f"of_{name}": pd.Index(COLUMNS[name]) for name in ("interval", "dates", "naive", "bool", "bins")},
}
RECORD = np.dtype([("a", "u1"), ("b", "f8", (2,)), ("c", [("d", "U2")])], align=True)

SAMPLES = {
    "every_dtype": pd.DataFrame(COLUMNS),
    "every_dtype_no_rows": pd.DataFrame(COLUMNS).iloc[:0],
    "every_dtype_strided": pd.DataFrame(COLUMNS).iloc[1::2, ::-1],
    **{f"series_{name}": pd.Series(values, name=name) for name, values in COLUMNS.items()},
    **{f"index_{name}": pd.DataFrame({"x": np.arange(4.0)}, index) for name, index in INDEXES.items()},
    **{f"columns_{name}": pd.DataFrame(np.eye(4), columns=index) for name, index in INDEXES.items()},
    "duplicate_columns": pd.DataFrame([[1, 2.0, 3, "x"]], columns=["a", "a", "b", "a"]),
    "no_columns": pd.DataFrame(index=DAYS),
    "nothing": pd.DataFrame(),
    "named_by_time": pd.Series([1.0], name=DAYS[0]),
    "repeating_objects": pd.Series(["A", None, "B\0x", "B\0y", float("nan")] * 40, dtype=object),
    "object_times": pd.Series(list(DAYS), dtype=object),
    "array_3d": np.arange(24).reshape(2, 3, 4),
    "array_fortran": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    "array_0d": np.array(2.5),
    "array_empty": np.empty((0, 3), "f4"),
    "array_text": np.array(["a", "é😀"]),
    "array_bytes": np.array([b"ab", b""]),
    "array_days": np.array(["2024-01-01", "NaT"], "M8[D]"),
    "array_objects": np.array([[1, "a"], [None, (1, 2)]], dtype=object),
    "array_records": np.array([(1, [2, 3], ("x",))], RECORD),
    "array_records_of_objects": np.array([(1, "a")], [("n", "i4"), ("s", "O")]),
}


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, np.ndarray):
        assert (got.shape, got.dtype.names) == (expected.shape, expected.dtype.names)
        assert expected.dtype.names or got.dtype == expected.dtype
        assert repr(got.tolist()) == repr(expected.tolist())
        return
    equal = pd.testing.assert_series_equal if expected.ndim == 1 else pd.testing.assert_frame_equal
    equal(got, expected, check_index_type=True, check_exact=True)
    assert getattr(got.index, "freq", None) == getattr(expected.index, "freq", None)


if __name__ == "__main__":
    if hasattr(pd.offsets, "HalfYearEnd"):  # pandas 3 added this frequency, and an option to Easter
        for freq in (pd.offsets.HalfYearEnd(), pd.offsets.Easter(method=2)):
            days = pd.date_range("2024-01-01", periods=4, freq=freq)
            SAMPLES[f"newer_{type(freq).__name__}"] = pd.Series(days.strftime("%F"), days)
    for name, sample in SAMPLES.items():
        Path(sys.argv[1], name).write_bytes(b"".join(layout.encode(sample)))
