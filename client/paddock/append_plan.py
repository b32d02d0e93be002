"""Decides what an append stores: it fits the new rows to the frame, and finds the rows that they overlap."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .codec import additions, fitting, layout, plain, timeaxis
from .codec.additions import Addition, Arrangement, Keys
from .codec.fitting import Misfit
from .codec.text import shorten
from .ingest import vocabulary

# The first of these that a frame's rows follow is the order that it keeps.
_ORDERS = (("time", "symbol"), ("time",), ("symbol", "time"), ("group", "time"), ("-time",))


class Overlap(Misfit):
    """The new rows reach into times that the frame has, and were not meant to replace any."""


def _span_ns(table: timeaxis.Table) -> tuple[int, int] | None:
    stamps = timeaxis.row_times(table)
    if stamps is None or not len(stamps := stamps.dropna()):
        return None
    ticks, unit_ns = timeaxis.ticks(stamps)
    return int(ticks.min()) * unit_ns, int(ticks.max()) * unit_ns


def _symbol_column(table: timeaxis.Table) -> int | None:
    if table.ndim == 1 or table.index.nlevels > 1:
        return None
    names = [name if isinstance(name, str) else "" for name in table.columns]
    labelled = [position for position, dtype in enumerate(table.dtypes) if dtype.kind in "Oiu"]
    found = [position for position in labelled if names[position] in vocabulary.SYMBOL]
    if not found and Keys(table, None).stamps.has_duplicates:
        found = [position for position in labelled if names[position] in vocabulary.MAY_BE_SYMBOL] or [
            position
            for position in labelled
            if pd.api.types.infer_dtype(table.iloc[:, position]) in ("string", "categorical")
        ]
    return found[0] if found else None


def _follows(keys: Keys, order: Sequence[str]) -> bool:
    try:
        return np.array_equal(np.lexsort(keys.sort_keys(order)), np.arange(len(keys.ticks)))
    except TypeError:  # The symbols cannot be sorted.
        return False


def _arrangement(table: timeaxis.Table) -> Arrangement:
    renumber = isinstance(table.index, pd.RangeIndex) and table.index.equals(pd.RangeIndex(len(table)))
    if timeaxis.row_times(table) is None:
        return Arrangement(None, (), renumber)
    column = _symbol_column(table)
    keys = Keys(table, column)
    return Arrangement(column, next((order for order in _ORDERS if _follows(keys, order)), ()), renumber)


def _refuse_overlap(keys: Keys, old_count: int) -> None:
    """An old row overlaps if it lies between the first and the last new row of its symbol."""
    groups = keys.groups()
    first, last = (np.full(groups.max() + 1, end) for end in (np.iinfo(np.int64).max, timeaxis.NO_TIME))
    np.minimum.at(first, groups[old_count:], keys.ticks[old_count:])
    np.maximum.at(last, groups[old_count:], keys.ticks[old_count:])
    inside = np.flatnonzero(((first[groups] <= keys.ticks) & (keys.ticks <= last[groups]))[:old_count])
    if len(inside):
        row = inside[keys.ticks[inside].argmin()]
        symbol = "".join(f", {shorten(str(values[row]), 60)}" for values in keys.symbols)
        time = plain.simplify(keys.stamps[row])
        raise Overlap(f"the new rows overlap {len(inside):,} of the frame's, from {time}{symbol}")


class Append:
    """New rows for one version of a frame, of which it is given the stored pieces, newest first."""

    def __init__(self, rows: Any, base: str, newest: bytearray) -> None:
        self._base = base
        self._earlier: list[Addition] = []
        self._root: Any = None
        self.add_older(newest)
        if self._earlier:
            model, self._arrangement = self._earlier[0].rows, self._earlier[0].arrangement
            self._base_span = self._earlier[0].span_ns
        elif isinstance(self._root, np.ndarray):
            raise Misfit("the frame is an ndarray")
        else:
            model, self._arrangement = self._root, _arrangement(self._root)
            self._base_span = _span_ns(self._root)

        if self._arrangement.renumber and rows.index.dtype.kind in "iu":
            rows = rows.reset_index(drop=True)
        rows = fitting.fit(rows, model)
        self.rows = rows.iloc[:, 0].rename(model.name) if model.ndim == 1 else rows
        stamps = timeaxis.row_times(self.rows)
        if (stamps is None) != (timeaxis.row_times(model) is None):
            raise Misfit("the new rows have no times" if stamps is None else "the frame has no times")
        if stamps is not None and stamps.hasnans:
            raise Misfit(f"{stamps.isna().sum():,} of the new rows have no time")
        self._span = _span_ns(self.rows)
        self.replaced = 0

    def add_older(self, stored: bytearray) -> None:
        if additions.is_addition(stored):
            self._earlier.append(additions.decode(memoryview(stored))[0])
        else:
            self._root = layout.decode(stored)

    def _reaches(self, last_ns: int | None) -> bool:
        return self._span is not None and last_ns is not None and self._span[0] <= last_ns

    def wanted(self, whole: bool) -> str | None:
        """The id of the next piece to read: one that the new rows may overlap, or with `whole`, any."""
        if self._root is None and (whole or self._reaches(self._earlier[-1].base_last_ns)):
            return self._earlier[-1].base
        return None

    def _rows_read(self) -> timeaxis.Table:
        if self._root is None:
            return additions.join(self._earlier[-1].rows, self._earlier[-2::-1])
        return additions.join(self._root, self._earlier[::-1])

    def addition(self, replace: bool) -> Addition:
        """Call this once nothing more is wanted. It sets `replaced`."""
        if replace and self._span is None:
            raise Misfit("rows are replaced by their times, and the frame has none")
        last_ns = self._base_span and self._base_span[1]
        if self._reaches(last_ns):
            old = self._rows_read()
            keys = Keys(additions.stack([old, self.rows]), self._arrangement.symbol_column)
            if not replace:
                _refuse_overlap(keys, len(old))
            pair = keys.groups(with_time=True)
            self.replaced = int(np.isin(pair[: len(old)], pair[len(old) :]).sum())
        ends = [*(self._span or ()), *(self._base_span or ())]
        span = (min(ends), max(ends)) if ends else None
        return Addition(self._base, self.rows, self._arrangement, self.replaced > 0, last_ns, span)

    def whole(self, addition: Addition) -> timeaxis.Table:
        return additions.join(self._root, [*self._earlier[::-1], addition])

    def summary(self, before: dict[str, Any]) -> dict[str, Any]:
        """Describes the new version, given the summary of its base."""
        own = layout.describe_times(timeaxis.row_times(self.rows))
        after = before | {"rows": before["rows"] + len(self.rows) - self.replaced}
        if self._span and (not self._base_span or self._span[0] < self._base_span[0]):
            after["first"] = own["first"]
        if self._span and (not self._base_span or self._span[1] > self._base_span[1]):
            after["last"] = own["last"]
        return after
