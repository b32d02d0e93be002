"""Write the frames of the placebo check's variants: surrogates, and probes of one bar."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from paddock.codec import layout, window

from ..rerun import VariedFrames
from .market import Market, Sheet, as_frame
from .moves import Bars, Changes, Column, Flips, Returns


def _scrambled(keys: np.ndarray) -> np.ndarray:
    """The SplitMix64 hash."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _flips(hashes: np.ndarray, draw: int, inverted: bool) -> Flips:
    """The signs are a hash of each row's time, so that all symbols and frames share those of a bar."""
    bits = _scrambled(hashes ^ _scrambled(np.array([draw], np.uint64)))
    highest = (bits >> np.uint64(61)).astype(np.uint8) ^ np.uint8(0b111 * inverted)
    gap, body, unrelated = ((highest >> shift & 1).view(bool) for shift in (2, 1, 0))
    return Flips(gap, body, unrelated, [draw, inverted])


class _Template:
    """A frame's layout, whose columns are overwritten in place. Encoding each surrogate would cost more."""

    def __init__(self, table: Any, places: list[int]) -> None:
        self.data = bytearray().join(layout.encode(_with_floats(table, places)))
        self.table = layout.decode(self.data, trusted=True)
        frame = as_frame(self.table)
        assert frame is not None
        start = np.frombuffer(self.data, np.uint8).ctypes.data
        self.columns: dict[int, np.ndarray] = {}
        for place in places:
            if isinstance(self.table, np.ndarray):
                column = self.table.reshape(len(self.table), -1)[:, place]
            else:
                column = (self.table if self.table.ndim == 1 else frame.iloc[:, place]).to_numpy()
            # pandas gives read-only views. NumPy refuses this one if the column does not lie in `data`.
            offset = column.ctypes.data - start
            self.columns[place] = np.ndarray(column.shape, column.dtype, self.data, offset, column.strides)


def _with_floats(table: Any, places: list[int]) -> Any:
    if isinstance(table, np.ndarray):
        return table if table.dtype.kind == "f" else table.astype(float)
    if isinstance(table, pd.Series):
        return table if table.dtype == np.float32 else table.astype(float)
    dtypes = table.dtypes.tolist()
    table = table.copy(deep=False)
    for place in places:
        if dtypes[place] not in (np.float32, np.float64):
            table.isetitem(place, table.iloc[:, place].to_numpy(float, na_value=np.nan))
    return table


class Surrogates:
    """What one method gives is overwritten by the next call, so it must be written out first."""

    def __init__(self, market: Market) -> None:
        self._market = market
        self._hashes = [_scrambled(sheet.rows.keys) for sheet in market.sheets]
        self._templates = {
            number: _Template(market.frames[number].table, places)
            for number, places in market.changed_places().items()
        }

    def _apply(self, changes: Changes) -> None:
        for column, numbers in changes:
            rows = self._market.rows[column.frame]
            order = slice(None) if rows.is_in_order else rows.order
            self._templates[column.frame].columns[column.place][order] = numbers

    def mirrored(self, kind: str, draw: int, inverted: bool) -> VariedFrames:
        for sheet, hashes in zip(self._market.sheets, self._hashes, strict=True):
            flips = _flips(hashes, draw, inverted)
            for moving in sheet.moving:
                self._apply(moving.mirrored(flips, kind))
            self._apply((column, np.full(len(column.numbers), value)) for column, value in sheet.constants)
        templates = map(self._templates.get, range(len(self._market.frames)))
        return [[template.data] if template else None for template in templates]

    def probed(self, stamp: int, move: float) -> VariedFrames:
        """End the frames at one bar, and move its close."""
        for sheet in self._market.sheets:
            self._apply((column, column.numbers) for column in self._overwritten(sheet))
            for moving, at in _probed_rows(sheet, stamp):
                self._apply(moving.probed(at, move))
        for number, frame in enumerate(self._market.frames):
            rows, template = self._market.rows.get(number), self._templates.get(number)
            if rows is None or not (template or rows.timed):
                yield None
                continue
            table = template.table if template else frame.table
            if rows.timed:
                yield layout.encode(window.cut(table, cut_ns=stamp))
            else:
                kept = np.sort(rows.order[rows.stamps <= stamp])
                yield layout.encode(table[kept] if isinstance(table, np.ndarray) else table.iloc[kept])

    def _overwritten(self, sheet: Sheet) -> Iterator[Column]:
        for column in sheet.columns:
            if column.frame in self._templates and column.place in self._templates[column.frame].columns:
                yield column


def _probed_rows(sheet: Sheet, stamp: int) -> Iterator[tuple[Bars | Returns, np.ndarray]]:
    """Of several assets only every other one is moved, so that their ranks change too."""
    at = sheet.rows.stamps == stamp
    if sheet.rows.is_panel:
        at &= at.cumsum() % 2 == 1
        yield from ((moving, at) for moving in sheet.moving)
        return
    bars = [bars for bars in sheet.bars if np.isfinite(bars.close[at]).any()]
    returns = [returns for returns in sheet.returns if np.isfinite(returns.column.numbers[at]).any()]
    for group in (bars, returns):
        yield from ((moving, at) for moving in group[::2])
