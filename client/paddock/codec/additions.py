"""The stored form of an append, and how a frame is put together from its additions (schemas/frame.md)."""

import contextlib
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np
import pandas as pd

from . import fitting, layout, timeaxis
from .container import ALIGNMENT, MAGIC, LayoutError, Piece, require

VERSION = 2
_PREFIX = struct.Struct("<4sII71s")
_START = MAGIC + struct.pack("<I", VERSION)


@dataclass(frozen=True)
class Arrangement:
    """How a frame's rows are told apart and ordered. The first append finds this out for the rest."""

    symbol_column: int | None
    order: tuple[str, ...]
    renumber: bool


@dataclass(frozen=True)
class Addition:
    base: str  # the id of the version that the rows are added to
    rows: timeaxis.Table
    arrangement: Arrangement
    replaces: bool
    base_last_ns: int | None  # the base's latest time
    span_ns: tuple[int, int] | None  # the earliest and latest time of the whole new version


def is_addition(data: Piece) -> bool:
    return data[: len(_START)] == _START


def encode(addition: Addition) -> list[Piece]:
    body = layout.encode(addition.rows)
    body.append(bytes(-sum(map(len, body)) % ALIGNMENT))
    header = msgpack.packb(
        {
            "size": sum(map(len, body)),
            "replaces": addition.replaces,
            "symbol_column": addition.arrangement.symbol_column,
            "order": addition.arrangement.order,
            "renumber": addition.arrangement.renumber,
            # As text, since nanoseconds outside the years 1677 to 2262 do not fit 64 bits.
            "base_last_ns": None if addition.base_last_ns is None else str(addition.base_last_ns),
            "span_ns": addition.span_ns and [str(end) for end in addition.span_ns],
        }
    )
    head = _PREFIX.pack(MAGIC, VERSION, len(header), addition.base.encode()) + header
    return [head + bytes(-len(head) % ALIGNMENT), *body]


def base_of(data: Piece) -> str:
    require(len(data) >= _PREFIX.size, "an addition is cut short")
    return _PREFIX.unpack_from(data)[3].decode("ascii", "replace")


def decode(data: memoryview, *, trusted: bool = False) -> tuple[Addition, int]:
    """Gives the addition at the start of `data`, and its length."""
    base = base_of(data)
    end = _PREFIX.size + _PREFIX.unpack_from(data)[2]
    start = end + -end % ALIGNMENT
    try:
        header = msgpack.unpackb(data[_PREFIX.size : end])
        end, last, span = start + header["size"], header["base_last_ns"], header["span_ns"]
        facts = (
            Arrangement(header["symbol_column"], tuple(header["order"]), header["renumber"]),
            header["replaces"],
            None if last is None else int(last),
            span and (int(span[0]), int(span[1])),
        )
    except (ValueError, TypeError, LookupError, msgpack.UnpackException) as error:
        raise LayoutError("broken frame layout: an addition's header is malformed") from error
    require(start < end <= len(data), "an addition is cut short")
    return Addition(base, layout.decode(data[start:end], trusted=trusted), *facts), end


def open_frame(*sources: Any, trusted: bool = False) -> Any:
    """Opens any frame. The sources hold its additions, newest first, and then a plain layout."""
    additions = []
    for source in sources:
        data = memoryview(source).cast("B")
        while is_addition(data):
            addition, length = decode(data, trusted=trusted)
            additions.append(addition)
            data = data[length:]
    return join(layout.decode(data, trusted=trusted), additions[::-1])


class Keys:
    """What tells a table's rows apart: their times and, in a panel, their symbols."""

    def __init__(self, table: timeaxis.Table, symbol_column: int | None) -> None:
        self.stamps: Any = timeaxis.row_times(table)
        self.ticks = timeaxis.ticks(self.stamps)[0]
        self.symbols: list[Any] = []
        if isinstance(table.index, pd.MultiIndex):
            skipped = timeaxis.time_level(table.index)
            self.symbols = [level for n, level in enumerate(fitting.levels_of(table.index)) if n != skipped]
        if symbol_column is not None:
            self.symbols.append(pd.Index(table.iloc[:, symbol_column]))

    def groups(self, *, with_time: bool = False) -> np.ndarray:
        """Numbers the rows' symbols, or their pairs of symbol and time, in the order of first appearance."""
        numbers = np.zeros(len(self.ticks), np.int64)
        for values in [*self.symbols, self.ticks] if with_time else self.symbols:
            codes, distinct = pd.factorize(values)
            numbers = pd.factorize(numbers * (len(distinct) + 1) + codes + 1)[0]
        return numbers

    def sort_keys(self, order: Sequence[str]) -> list[np.ndarray]:
        """For np.lexsort, which takes the weightiest last."""
        keys = []
        for name in order:
            if name == "symbol":
                keys += [pd.factorize(values, sort=True)[0] for values in self.symbols]
            elif name == "group":
                keys.append(self.groups())
            else:
                require(name in ("time", "-time"), "an addition's order is unknown")
                keys.append(self.ticks if name == "time" else ~self.ticks)
        return keys[::-1]


def stack(tables: Sequence[timeaxis.Table]) -> timeaxis.Table:
    """The tables' rows one after another, with the first one's types."""
    first = tables[0]
    frames = [table.to_frame(0) if table.ndim == 1 else table for table in tables]
    whole = pd.concat(frames, ignore_index=True)
    by_level = zip(*(fitting.levels_of(table.index) for table in tables), strict=True)
    levels = [head.append(rest) for head, *rest in by_level]
    whole.index = fitting.index_of(levels, list(first.index.names))
    # Categories may have grown, and another version of pandas may have written some of the rows. Where such
    # rows do not fit, such as nanoseconds among microseconds, the wider type that pandas chose stays.
    with contextlib.suppress(fitting.Misfit):
        whole = fitting.fit_types(whole, frames[0])
    return whole.iloc[:, 0].rename(first.name) if first.ndim == 1 else whole


def _surviving_rows(keys: Keys, base_rows: int, additions: Sequence[Addition]) -> np.ndarray:
    """The positions of the rows that no later addition replaces, in the order that they are to have."""
    places = np.arange(len(keys.ticks))
    stays = np.ones(len(places), bool)
    if any(addition.replaces for addition in additions):
        counts = [base_rows, *(len(addition.rows) for addition in additions)]
        source = np.repeat(np.arange(len(counts)), counts)
        replacing = np.repeat([False, *(addition.replaces for addition in additions)], counts)
        pair = keys.groups(with_time=True)
        latest = np.zeros(len(places), np.int64)
        np.maximum.at(latest, pair[replacing], source[replacing])
        stays = source >= latest[pair]
        places = np.where(latest[pair] > 0, np.unique(pair, return_index=True)[1][pair], places)
    positions = np.lexsort([places, *keys.sort_keys(additions[-1].arrangement.order)])
    return positions[stays[positions]]


def join(base: Any, additions: Sequence[Addition]) -> Any:
    """The frame that `base` becomes with these additions, oldest first.

    Joining some and then the rest gives the same as joining all at once, so any version is a fit base.
    """
    if not additions:
        return base
    arrangement = additions[-1].arrangement
    whole = stack([base, *(addition.rows for addition in additions)])
    if additions[-1].span_ns:
        positions = _surviving_rows(Keys(whole, arrangement.symbol_column), len(base), additions)
        if not np.array_equal(positions, np.arange(len(whole))):
            whole = whole.take(positions)
    if arrangement.renumber:
        whole.index = pd.RangeIndex(len(whole), name=base.index.name)
    return whole
