"""A time-indexed table that a job gave, with its rows placed on the frames' timeline."""

import datetime as dt
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from paddock.codec import objects, timeaxis
from paddock.codec.timeaxis import Table

from .timeline import Timeline, all_midnight, distinct, nanoseconds

_NUMBERS = {"integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"}


@dataclass(frozen=True)
class Placement:
    """How to place a table's stamps on the timeline, since a job may drop or add a zone or apply the lag."""

    wall_zone: dt.tzinfo | None  # read the stamps as clock times in this zone; None: as they are
    lag: int
    whole_days: bool = False  # a date stands for all of that day's bars

    def place(self, times: timeaxis.Times) -> tuple[np.ndarray, np.ndarray]:
        """Give when each row starts, and when it is due: the last moment whose data it may use."""
        if isinstance(times, pd.PeriodIndex):
            first, last = times.to_timestamp(how="start"), times.to_timestamp(how="end")
            return self._instants(first), self._instants(last)
        start = self._instants(times)
        if not self.whole_days:
            return start, start
        next_day = times.tz_localize(None) + dt.timedelta(1)
        return start, self._instants(next_day if times.tz is None else _localized(next_day, times.tz)) - 1

    def _instants(self, times: pd.DatetimeIndex) -> np.ndarray:
        if self.wall_zone is not None:
            times = _localized(times.tz_localize(None), self.wall_zone)
        return nanoseconds(times, later_by=self.lag)


def _localized(times: pd.DatetimeIndex, zone: dt.tzinfo) -> pd.DatetimeIndex:
    return times.tz_localize(zone, ambiguous=np.zeros(len(times), bool), nonexistent="shift_forward")


def _best_placement(times: timeaxis.Times, timeline: Timeline) -> Placement:
    """Take the placement under which most stamps meet the frames' own; the first listed, in a tie."""
    zones: list[dt.tzinfo | None] = [None]
    if getattr(times, "tz", None) is None and timeline.zone is not None:
        zones = [timeline.zone, None]
    elif getattr(times, "tz", None) is not None and timeline.zone is None:
        zones = [None, dt.UTC]
    whole_days = timeline.has_time_of_day and all_midnight(times)
    placements = [
        Placement(zone, lag, whole_days) for zone in zones for lag in dict.fromkeys([timeline.lag, 0])
    ]
    if len(placements) == 1:
        return placements[0]
    stamps = times.unique()
    return max(placements, key=lambda placement: np.isin(placement.place(stamps)[0], timeline.moments).sum())


class Output:
    """One table of the job's value: its rows that have a time, in order of time."""

    def __init__(self, table: Table, times: timeaxis.Times, placement: Placement) -> None:
        self.placement = placement
        self.is_series = isinstance(table, pd.Series)
        self.name = table.name if self.is_series else None
        start, due = placement.place(times)
        missing = np.count_nonzero(times.asi8 == timeaxis.NO_TIME)
        if missing or (start[1:] < start[:-1]).any():
            order = np.argsort(start, kind="stable")[missing:]
            table, times, start, due = table.take(order), times.take(order), start[order], due[order]
        self.table, self.times, self.start, self.due = table, times, start, due
        self.stamps = distinct(self.start)

    def _items(self) -> Iterable[tuple[Any, pd.Series]]:
        return [(0, self.table)] if self.is_series else self.table.items()

    @functools.cached_property
    def columns(self) -> dict[tuple[str, int], np.ndarray]:
        """Each column as floats or as text, under its label and how many earlier columns share that."""
        columns: dict[tuple[str, int], np.ndarray] = {}
        repeats: dict[str, int] = {}
        for label, column in self._items():
            repeats[str(label)] = repeats.get(str(label), -1) + 1
            columns[str(label), repeats[str(label)]] = _comparable(column)
        return columns

    def is_boolean(self, label: str) -> bool:
        """`columns` holds such a column as ones and zeros."""
        column = next((column for name, column in self._items() if str(name) == label), None)
        return column is not None and pd.api.types.infer_dtype(column.dropna().astype(object)) == "boolean"

    @functools.cached_property
    def labels(self) -> list[pd.Index]:
        """The index's other levels, which tell apart the rows of one time in a panel."""
        index = self.table.index
        if not isinstance(index, pd.MultiIndex):
            return []
        time_level = timeaxis.time_level(index)
        return [index.get_level_values(level) for level in range(index.nlevels) if level != time_level]

    def is_periodic(self, timeline: Timeline) -> bool:
        """Whether its rows look like resampled periods: regular, and coarser than the frames' rows."""
        gaps = np.diff(self.stamps)
        if not len(gaps):
            return bool(len(self.stamps) and self.stamps[0] <= timeline.moments[0])
        usual = np.median(gaps)
        mostly_usual = np.mean(abs(gaps - usual) <= 0.2 * usual) >= 0.7
        return bool((usual if mostly_usual else np.gcd.reduce(gaps)) > 1.5 * timeline.step)


def _comparable(column: pd.Series) -> np.ndarray:
    """Floats with NaN, or else text with None, whatever dtype a cut has left the column with."""
    if column.dtype == np.float32:
        return column.to_numpy()  # kept as float32, so that it is compared with a wider tolerance
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column.array, float)
    absent = column.isna().to_numpy()
    if column.dtype.kind not in "biuf":
        column = column.astype(object)
        kind = pd.api.types.infer_dtype(column[~absent])
        if kind not in _NUMBERS:
            texts = column.to_numpy() if kind == "string" else objects.as_array([*map(text_of, column)])
            return np.where(absent, np.array(None), texts)
    numbers = np.full(len(column), np.nan)
    numbers[~absent] = np.asarray(column.array[~absent], float)
    return numbers


def text_of(item: Any) -> str:
    return f"{item:.9g}" if isinstance(item, int | float) and abs(item) < 1e300 else str(item)


def output_of(table: Table, timeline: Timeline) -> Output | None:
    """None if the table is empty, or its index has no times."""
    times = timeaxis.index_times(table.index)
    if times is None or not table.size or not times.notna().any():
        return None
    return Output(table, times, _best_placement(times, timeline))


def output_like(model: Output, table: Table) -> Output | None:
    """Read a rerun's table as the original's was. None if it is not the same kind of table."""
    if isinstance(table, pd.Series) != model.is_series:
        return None
    if not len(table):  # an empty result often has no times in its index
        return Output(model.table.iloc[:0], model.times[:0], model.placement)
    times = timeaxis.index_times(table.index)
    if times is None or table.index.nlevels != model.table.index.nlevels:
        return None
    return Output(table, times, model.placement)
