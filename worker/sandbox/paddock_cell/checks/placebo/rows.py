"""Put a frame's rows in the order in which its prices move: by symbol, and then by time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from paddock.codec import timeaxis

from ..lookahead.timeline import nanoseconds
from ..names import vocabulary, words

_SYMBOL = vocabulary(
    "symbol ticker sym tic code permno gvkey id sid secid asset stock instrument 代码 股票代码"
)
_TIME = vocabulary("date datetime time timestamp day 日期")
_FEWEST_ROWS = 10


@dataclass
class Rows:
    order: np.ndarray  # the frame's row at each place; the other arrays are in this order
    stamps: np.ndarray  # in nanoseconds if `timed`, or else only numbers that rise with time
    symbols: np.ndarray  # counted from 0
    timed: bool

    def __post_init__(self) -> None:
        places = np.arange(len(self.order))
        self.is_in_order = np.array_equal(self.order, places)
        self.is_first = np.append(True, self.symbols[1:] != self.symbols[:-1])
        self.first = np.maximum.accumulate(np.where(self.is_first, places, 0))
        self.is_panel = bool(self.symbols[-1])
        # Rows with equal keys get the same random sign. A symbol's ticks that share a stamp must not.
        is_new = self.is_first | np.append(True, self.stamps[1:] != self.stamps[:-1])
        repeats = places - np.maximum.accumulate(np.where(is_new, places, 0))
        self.keys = (self.stamps + repeats).view(np.uint64)

    def same_as(self, other: "Rows") -> bool:
        return np.array_equal(self.stamps, other.stamps) and np.array_equal(self.symbols, other.symbols)

    def previous(self, numbers: np.ndarray) -> np.ndarray:
        """Give each row the last number before it that its symbol has, or NaN."""
        latest = np.maximum.accumulate(np.where(np.isnan(numbers), -1, np.arange(len(numbers))))
        before = np.append(-1, latest[:-1])
        return np.where(before >= self.first, numbers[before], np.nan)

    def following(self, numbers: np.ndarray) -> np.ndarray:
        """Give each row the number in its symbol's next row, or NaN."""
        return np.append(np.where(self.is_first, np.nan, numbers)[1:], np.nan)

    def running_sum(self, numbers: np.ndarray) -> np.ndarray:
        """Sum each symbol's numbers up to each row."""
        sums = numbers.cumsum()
        return sums - (sums - numbers)[self.first] if self.is_panel else sums


def rows_of(table: pd.DataFrame) -> Rows | None:
    """None where the rows are no history, as in a table with a row for each symbol."""
    times = timeaxis.row_times(table)
    stamps = _stamps_without_times(table) if times is None else nanoseconds(times)
    if stamps is None or len(stamps) < _FEWEST_ROWS:
        return None
    if (stamps[1:] > stamps[:-1]).all():
        return Rows(np.arange(len(stamps)), stamps, np.zeros(len(stamps), int), times is not None)
    symbols = _symbols(table, stamps)
    order = np.lexsort([stamps, symbols])
    return Rows(order, stamps[order], symbols[order], times is not None)


def _stamps_without_times(table: pd.DataFrame) -> np.ndarray | None:
    """Use dates that were left as text or numbers, or else the order of the rows."""
    levels = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
    named = [column for label, column in table.items() if _TIME.intersection(words(label))]
    for dates in [*named, *levels]:
        if dates.dtype.kind in "iuf":
            if _TIME.intersection(words(dates.name)):
                return pd.factorize(dates, sort=True)[0].astype(np.int64)
        elif dates.astype(str).str.match(r"\d{4}-\d\d").all():
            return pd.factorize(dates.astype(str), sort=True)[0].astype(np.int64)
    return np.arange(len(table)) if table.index.dtype.kind in "iu" else None


def _symbols(table: pd.DataFrame, stamps: np.ndarray) -> np.ndarray:
    """Number each row's symbol, from the labels that best tell apart the rows of one time."""
    best = np.zeros(len(stamps), int)
    time_codes, distinct_times = pd.factorize(stamps)
    if len(distinct_times) == len(stamps):
        return best
    candidates: list[Any] = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
    candidates += [
        column
        for label, column in table.items()
        if column.dtype.kind == "O" or _SYMBOL.intersection(words(label))
    ]
    # Labels count only if they tell apart most of the rows that share a time.
    most_told_apart = (len(distinct_times) + len(stamps)) / 2
    for labels in candidates:
        codes, names = pd.factorize(labels.astype(str) if labels.dtype == object else labels)
        codes = codes - codes.min()
        told_apart = len(pd.unique(codes * len(distinct_times) + time_codes))
        if len(names) <= len(stamps) / 3 and told_apart > most_told_apart:
            best, most_told_apart = codes, told_apart
    return best
