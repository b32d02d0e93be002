"""Tables taken apart into single histories: one column of one symbol, in order of time."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from paddock.codec import timeaxis

from .outputs import Output
from .timeline import TimedFrame

MAX_COLUMNS = 256  # of one table
_MAX_SYMBOLS = 64
_PERSISTENT = 0.9  # the correlation between neighbouring rows above which a column is a level, like a price

Item = TypeVar("Item")


@dataclass
class History:
    symbol: str | None  # in a panel
    column: str
    times: np.ndarray
    numbers: np.ndarray

    @property
    def subject(self) -> str:
        """The symbol in a panel and the column in a wide table, so that the two shapes can be matched."""
        return self.column if self.symbol is None else self.symbol

    @functools.cached_property
    def moves(self) -> np.ndarray:
        """For each row after the first: its change if the column is a level, or else its own number."""
        numbers = self.numbers
        if np.corrcoef(numbers[:-1], numbers[1:])[0, 1] < _PERSISTENT * (1 - 10 / len(numbers)):
            return numbers[1:]
        return np.diff(numbers) / (numbers[:-1] if (numbers > 0).all() else 1)

    @functools.cached_property
    def by_next_move(self) -> np.ndarray:
        """The times of the rows, sorted by the move of the row that follows each."""
        return self.times[np.argsort(self.moves, kind="stable")]


def at_most(items: Sequence[Item], most: int) -> list[Item]:
    """Pick at most `most` of the items, spread evenly."""
    return list(items[:: -(-len(items) // most) or 1])


def columns_of(frame: TimedFrame) -> list[pd.Series]:
    table = frame.table
    if isinstance(table, pd.Series):
        return [table]
    return [table.iloc[:, place] for place in at_most(range(table.shape[1]), MAX_COLUMNS)]


def of_frame(frame: TimedFrame) -> list[History]:
    columns, index = columns_of(frame), frame.table.index
    symbols = None
    if len(frame.known) < len(index):
        levels = range(index.nlevels) if isinstance(index, pd.MultiIndex) else ()
        keys = [index.get_level_values(level) for level in levels if level != timeaxis.time_level(index)]
        symbols = next(iter(keys + [column for column in columns if column.dtype.kind == "O"]), None)
    numeric = (
        (str(column.name), column.to_numpy(float, na_value=np.nan))
        for column in columns
        if column.dtype.kind in "iuf"
    )
    histories = []
    for history in _split(numeric, frame.known_by_row, symbols):
        usable = np.isfinite(history.numbers) & (history.times != timeaxis.NO_TIME)
        if not usable.all():
            history.times, history.numbers = history.times[usable], history.numbers[usable]
        if len(history.times) > 2 and history.numbers.min() < history.numbers.max():
            histories.append(history)
    return histories


def of_output(output: Output) -> list[History]:
    columns = at_most(list(output.columns.items()), MAX_COLUMNS)
    numeric = ((label, as_numbers(column)) for (label, _), column in columns)
    return list(_split(numeric, output.due, next(iter(symbol_keys(output)), None)))


def symbol_keys(output: Output) -> list[Any]:
    """What tells apart the rows of one time in a panel."""
    if output.labels or len(output.stamps) == len(output.start):
        return output.labels
    return [column for column in output.columns.values() if column.dtype == object][:1]


def as_numbers(column: np.ndarray) -> np.ndarray:
    return column if column.dtype != object else pd.factorize(column)[0].astype(float)


def _split(columns: Iterator[tuple[str, np.ndarray]], times: np.ndarray, symbols: Any) -> Iterator[History]:
    groups: dict[str | None, Any] = {None: slice(None)}
    if symbols is not None:
        codes, names = pd.factorize(symbols, sort=False)
        named = sorted((str(name), code) for code, name in enumerate(names))
        groups = {name: np.flatnonzero(codes == code) for name, code in at_most(named, _MAX_SYMBOLS)}
    if (np.diff(times) < 0).any():
        rows = np.arange(len(times))
        groups = {
            name: rows[group][np.argsort(times[group], kind="stable")] for name, group in groups.items()
        }
    for label, numbers in columns:
        for symbol, group in groups.items():
            yield History(symbol, label, times[group], numbers[group])
