"""Where a table keeps the time of its rows."""

import datetime as dt
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

Table: TypeAlias = pd.DataFrame | pd.Series
Times: TypeAlias = pd.DatetimeIndex | pd.PeriodIndex
NO_TIME = np.iinfo(np.int64).min  # NaT as a count
NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def _as_times(index: pd.Index) -> Times | None:
    if isinstance(index, Times):
        return index
    dtype = index.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _as_times(dtype.categories)
        return None if categories is None else _spread(categories, index.codes)
    # groupby(index.date) leaves date objects, and mixed offsets leave datetime objects.
    first = _first_date(index) if pd.api.types.is_object_dtype(dtype) else None
    if dtype.kind == "M" or first is not None:
        try:
            zone = getattr(index[0] if first is None else first, "tzinfo", None)
            return pd.DatetimeIndex(pd.to_datetime(index, utc=zone is not None))
        except (ValueError, TypeError, IndexError):
            return None
    return None


def _first_date(objects: Any) -> dt.date | None:
    """Give the first object that is not missing, if it is a date or a datetime."""
    first = next((item for item in objects if pd.isna(item) is not True), None)
    return first if isinstance(first, dt.date) else None


def _spread(times: Times, codes: Any) -> Times:
    return times.take(codes, allow_fill=True, fill_value=pd.NaT)


def time_level(index: pd.MultiIndex) -> int | None:
    return next((number for number, level in enumerate(index.levels) if _as_times(level) is not None), None)


def index_times(index: pd.Index) -> Times | None:
    """Give each row's time from the index itself, or from its first level of times."""
    if not isinstance(index, pd.MultiIndex):
        return _as_times(index)
    level = time_level(index)
    return None if level is None else _spread(_as_times(index.levels[level]), index.codes[level])


def time_column(table: Table) -> int | None:
    """Give the position of the first column of times, or else of the first of `datetime.date` objects."""
    if isinstance(table, pd.Series):
        return None
    timed = [
        block
        for block in table._mgr.blocks
        if block.dtype.kind == "M" or isinstance(block.dtype, pd.PeriodDtype)
    ]
    if timed:
        return min(int(block.mgr_locs.as_array.min()) for block in timed)
    dated = [
        int(place)
        for block in table._mgr.blocks
        if block.dtype == object
        for place, objects in zip(block.mgr_locs.as_array, block.values, strict=True)
        if _first_date(objects) is not None
    ]
    return min(dated, default=None)


def row_times(table: Table) -> Times | None:
    """Give each row's time: from the index, or else, as in a long table, from the first column of times."""
    times = index_times(table.index)
    if times is not None:
        return times
    position = time_column(table)
    return None if position is None else _as_times(pd.Index(table.iloc[:, position]))


def ticks(times: Times, *, period_end: bool = True) -> tuple[np.ndarray, int]:
    """Give counts since 1970 in UTC, and the nanoseconds in one count. Times with no zone count as UTC.

    A period's row is complete only when the period is, so it counts as its last instant unless told.
    """
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp(how="end" if period_end else "start")
    return times.asi8, NANOS[getattr(times, "unit", "ns")]


def lag_ns(lag_s: float | None) -> int:
    return round(Fraction(str(lag_s or 0)) * 10**9)
