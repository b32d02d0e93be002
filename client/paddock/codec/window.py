"""Cut a frame down to what was known at a time, leaving no trace of the rest."""

import calendar
import datetime as dt
import difflib
import re
from typing import Any

import numpy as np
import pandas as pd

from . import timeaxis
from .text import shorten
from .timeaxis import Table

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-(\d\d))?", re.ASCII)
_PAST_MICROSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})", re.ASCII)
_FAR = 2**63 - 1


class Refused(ValueError):
    """The user asked for something that cannot be done. The job ends `invalid` with this message."""


def cut(
    table: Table,
    since: str | None = None,
    until: str | None = None,
    lag_s: float | None = None,
    columns: list[Any] | None = None,
    cut_ns: int | None = None,
) -> Table:
    """Keep the rows stamped from `since` on that are known, `lag_s` later, by `until` and by `cut_ns`."""
    places = None if columns is None else _column_places(table, columns)
    rows: slice | np.ndarray = slice(None)
    if since is not None or until is not None or cut_ns is not None:
        times = timeaxis.row_times(table)
        if times is None:
            raise Refused("since and until need times, and this frame has none in its index or its columns")
        rows = _rows(times, since, until, timeaxis.lag_ns(lag_s), cut_ns)
    # Slices copy nothing, so they go first.
    if isinstance(rows, slice):
        table, rows = table.iloc[rows], slice(None)
    if places is not None:
        table = table.iloc[:, places]
    return _pruned(table.iloc[rows])


def _rows(times: timeaxis.Times, since: str | None, until: str | None, lag: int, cut_ns: int | None) -> Any:
    zone = getattr(times, "tz", None) or dt.UTC
    counts, scale = timeaxis.ticks(times)
    first = None if since is None else _span("since", since, zone)[0]
    last = None if until is None else _span("until", until, zone)[1]
    if first is not None and last is not None and first > last:
        raise Refused(f"since ({since}) is after until ({until})")
    keep = counts != timeaxis.NO_TIME
    if first is not None:
        keep &= counts >= _clamped(-(-first // scale))
    for bound in (last, cut_ns):
        if bound is not None:
            keep &= counts <= _clamped((bound - lag) // scale)
    start, count = int(keep.argmax()) if len(keep) else 0, int(keep.sum())
    return slice(start, start + count) if keep[start : start + count].all() else keep


def _clamped(count: int) -> int:
    return max(-_FAR, min(count, _FAR))


def _span(field: str, text: str, zone: dt.tzinfo) -> tuple[int, int]:
    """Give the first and last nanosecond that a bound covers."""
    try:
        days = _days(text)
        if days is None:
            moment = dt.datetime.fromisoformat(text)
            digits = _PAST_MICROSECONDS.search(text)
            instant = _nanoseconds(moment, zone) + (int(digits[1].ljust(3, "0")) if digits else 0)
            return instant, instant
    except (ValueError, TypeError):
        example = "such as 2024-03-28 or 2024-03-28T16:00:00-04:00"
        raise Refused(
            f"{field} must be an ISO 8601 date or time, {example}, not {shorten(repr(text), 60)}"
        ) from None
    start = _nanoseconds(dt.datetime.combine(days[0], dt.time()), zone)
    if days[1] == dt.date.max:
        return start, _FAR * 10**9
    return start, _nanoseconds(dt.datetime.combine(days[1] + dt.timedelta(1), dt.time()), zone) - 1


def _days(text: str) -> tuple[dt.date, dt.date] | None:
    """Give the first and last day of a bare year, month or date; None where there is a time of day."""
    if match := _YEAR_OR_MONTH.fullmatch(text):
        year, month = int(match[1]), int(match[2] or 12)
        return dt.date(year, int(match[2] or 1), 1), dt.date(year, month, calendar.monthrange(year, month)[1])
    if len(text) > len("2024-03-28"):
        return None
    day = dt.date.fromisoformat(text)
    return day, day


def _nanoseconds(moment: dt.datetime, zone: dt.tzinfo) -> int:
    """A clock time that happens twice is its first, and one that is skipped is the end of the jump."""
    if moment.tzinfo is None:
        if pd.Timestamp.min.year < moment.year < pd.Timestamp.max.year:
            moment = (
                pd.Timestamp(moment)
                .tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
                .to_pydatetime()
            )
        else:
            moment = moment.replace(tzinfo=dt.UTC)
    return (moment - _EPOCH) // dt.timedelta(microseconds=1) * 1000


def _column_places(table: Table, wanted: list[Any]) -> list[int] | None:
    """Find columns by their text. Under several header rows, a name picks every column that carries it."""
    labels = table.columns if isinstance(table, pd.DataFrame) else pd.Index([table.name], tupleize_cols=False)
    places: dict[str, list[int]] = {}
    for level in reversed(range(labels.nlevels)):  # so that an outer level's name wins
        of_level: dict[str, list[int]] = {}
        for place, label in enumerate(labels.get_level_values(level)):
            of_level.setdefault(str(label), []).append(place)
        places |= of_level
    in_index = {str(name) for name in table.index.names if name is not None}
    for name in map(str, wanted):
        if name not in places and name not in in_index:
            raise Refused(f"the frame has no column {shorten(name, 60)!r}; {_nearest(name, list(places))}")
    found = dict.fromkeys(place for name in wanted for place in places.get(str(name), []))
    return list(found) if isinstance(table, pd.DataFrame) else None


def _nearest(name: str, known: list[str]) -> str:
    by_folded = {label.casefold(): label for label in known}
    near = [by_folded[match] for match in difflib.get_close_matches(name.casefold()[:200], by_folded, n=3)]
    listed = ", ".join(repr(shorten(label, 60)) for label in near or known[:10])
    return (
        f"the nearest: {listed}" if near else f"it has {listed or 'none'}{', …' if len(known) > 10 else ''}"
    )


def _pruned(table: Table) -> Table:
    """Drop unused categories and levels, which would name symbols and dates that lie outside the window."""
    table = table.copy(deep=False)
    table.index = _pruned_index(table.index)
    if isinstance(table, pd.Series):
        return table.cat.remove_unused_categories() if isinstance(table.dtype, pd.CategoricalDtype) else table
    table.columns = _pruned_index(table.columns)
    for place, dtype in enumerate(table.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            table.isetitem(place, table.iloc[:, place].array.remove_unused_categories())
    return table


def _pruned_index(index: pd.Index) -> pd.Index:
    if isinstance(index, pd.CategoricalIndex):
        return index.remove_unused_categories()
    if not isinstance(index, pd.MultiIndex):
        return index
    # remove_unused_levels() reorders a level by first use, after which a sorted panel refuses slices.
    levels, codes = [], []
    for level, old in zip(index.levels, index.codes, strict=True):
        used = np.zeros(len(level) + 1, bool)  # the last place is for code -1, a missing label
        used[old] = True
        renumbered = np.append(used[:-1].cumsum() - 1, -1).astype(old.dtype)
        levels.append(_pruned_index(level[used[:-1]]))
        codes.append(renumbered[old])
    return pd.MultiIndex(levels, codes, names=index.names, verify_integrity=False)
