"""Prices and returns whose moves can be mirrored.

A move can be mirrored in more than one way, and each way is fair to one way of measuring profit. Mirroring
+10% to -10% leaves simple returns with a mean of zero, but log returns with a mean below it. Each way makes
one kind of surrogate.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from .rows import Rows

SIMPLE, LOG = "simple", "log"
STORED_AS_LOG = "stored as log"  # fair to a job that turns a column of log returns into simple ones
REDRAWN = "redrawn"  # fair to an order inside the bar, such as a take-profit
_RANGE_OF_A_WALK = 1.6  # A random walk's mean range, in standard deviations of its move.
_LARGEST_SIMPLE_MOVE = 0.9  # A rise of 100% or more has no mirror image, so larger moves are cut to this.
PROBE_RANGE = 0.21  # A probed bar's high and low lie this far from its open, beyond every probed close.


@dataclass
class Column:
    frame: int
    place: int
    label: object
    numbers: np.ndarray  # floats, in the order of `Rows`


@dataclass
class Flips:
    """Which rows are mirrored."""

    gap: np.ndarray  # the move from the last close to the open
    body: np.ndarray  # the move from the open to the close, or the whole move where there is no open
    unrelated: np.ndarray  # returns whose bar is not known
    seed: list[int]  # for bars that are redrawn

    @functools.cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


Changes = Iterator[tuple[Column, np.ndarray]]


def _both_ways(move: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Give log moves as they are, and mirrored."""
    if kind == LOG:
        return move, -move
    simple = np.expm1(move).clip(-_LARGEST_SIMPLE_MOVE, _LARGEST_SIMPLE_MOVE)
    return np.log1p(simple), np.log1p(-simple)


def logs(prices: np.ndarray) -> np.ndarray:
    return np.log(np.where((prices > 0) & (prices < np.inf), prices, np.nan))


def _or_else(numbers: np.ndarray, others: np.ndarray | float) -> np.ndarray:
    return np.where(np.isnan(numbers), others, numbers)


# How a column that was worked out from the closes is worked out again.
Formula = Callable[[np.ndarray, Rows], np.ndarray]
FORMULAS: list[Formula] = [
    lambda close, rows: close,
    lambda close, rows: rows.previous(close),
    lambda close, rows: rows.following(close),
    lambda close, rows: close - rows.previous(close),
    lambda close, rows: close / rows.previous(close) - 1,
    lambda close, rows: np.log(close / rows.previous(close)),
    lambda close, rows: rows.following(close) / close - 1,
    lambda close, rows: np.log(rows.following(close) / close),
]


@dataclass
class Derived:
    column: Column
    close: Column
    formula: Formula
    scale: float  # 100 for percent


class Bars:
    """One asset's prices, or in a panel every symbol's.

    The moves are those of the adjusted prices where there are any. Raw prices get the same moves, so a
    surrogate has no splits or dividends, whose steps could be predicted.
    """

    def __init__(self, rows: Rows, raw: dict[str, Column], adjusted: dict[str, Column]) -> None:
        self.rows = rows
        self.families = [family for family in (adjusted, raw) if family]
        self.quotes: list[
            Column
        ] = []  # such as the bid and the ask, which keep their distance from the close
        self.derived: list[Derived] = []
        main = self.families[0]["close"]
        self.close = logs(main.numbers)
        self._prices: dict[str, np.ndarray] = {}  # logs, adjusted
        self._offsets: list[np.ndarray | float] = []  # from adjusted logs to each family's
        previous = rows.previous(self.close)
        is_start = np.isnan(previous) & ~np.isnan(self.close)
        for family in self.families:
            offset = 0.0 if family["close"] is main else logs(family["close"].numbers) - self.close
            for name, column in family.items():
                self._prices.setdefault(name, logs(column.numbers) - offset)
            at_start = np.where(is_start, np.nan_to_num(offset), 0.0)
            self._offsets.append(rows.running_sum(at_start))
        self._open = _or_else(_or_else(self._prices.get("open", previous), previous), self.close)
        self._start = np.where(is_start, self._open, 0.0)
        self.gap = _or_else(np.where(np.isnan(self.close), np.nan, self._open - previous), 0.0)
        self.body = _or_else(self.close - self._open, 0.0)
        self._moves: dict[str, dict[str, tuple[np.ndarray, np.ndarray]]] = {}

    def _moves_of(self, kind: str) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Give the gap, and each price's distance from the open, as they are and mirrored."""
        if kind not in self._moves:
            moves = {"gap": _both_ways(self.gap, kind), "close": _both_ways(self.body, kind)}
            for name in self._prices.keys() - {"open", "close"}:
                moves[name] = _both_ways(_or_else(self._prices[name] - self._open, self.body), kind)
            if "high" in moves and "low" in moves:  # a mirrored low is the high
                (high, mirrored_high), (low, mirrored_low) = moves["high"], moves["low"]
                moves |= {"high": (high, mirrored_low), "low": (low, mirrored_high)}
            self._moves[kind] = moves
        return self._moves[kind]

    @property
    def has_range(self) -> bool:
        return "high" in self._prices or "low" in self._prices

    def _redrawn(self, moves: dict[str, np.ndarray], random: np.random.Generator) -> dict[str, np.ndarray]:
        """Draw each bar as a random walk of about the bar's own range, in the direction that `moves` has.

        A mirrored bar keeps its shape, so if real prices tend to turn back within a bar, a take-profit still
        gains. The extremes here are those of a Brownian bridge, on which no such order does.
        """
        inside = [kept for name, (kept, _) in self._moves_of(LOG).items() if name != "gap"]
        extent = np.max(inside, axis=0).clip(min=0) - np.min(inside, axis=0).clip(max=0)
        size = np.where(np.isnan(self.close), 0.0, extent.clip(max=0.5) / _RANGE_OF_A_WALK)
        body = size * random.standard_normal(len(size))
        body = np.where(moves["close"] == 0, body, np.copysign(body, moves["close"])) - size**2 / 2
        up, down = np.sqrt(body**2 + 2 * size**2 * random.standard_exponential((2, len(size))))
        return moves | {"close": body, "high": (body + up) / 2, "low": (body - down) / 2, "vwap": body / 2}

    def mirrored(self, flips: Flips, kind: str) -> Changes:
        if kind not in self._moves:
            self._moves.clear()
        moves = {
            name: np.where(flips.gap if name == "gap" else flips.body, mirrored, kept)
            for name, (kept, mirrored) in self._moves_of(kind).items()
        }
        if kind == REDRAWN and self.has_range:
            moves = self._redrawn(moves, flips.random)
        opening = self.rows.running_sum(self._start + moves["gap"] + moves["close"]) - moves["close"]
        changed = {}
        for family, offset in zip(self.families, self._offsets, strict=True):
            for name, column in family.items():
                prices = np.exp(opening + offset + moves.get(name, 0.0))
                changed[id(column)] = np.where(column.numbers > 0, prices, column.numbers)
        return self._with_followers(changed)

    def probed(self, at: np.ndarray, move: float) -> Changes:
        """Put the close of the rows `at` so far from the open. The high and low are the same for any move."""
        distances = {"close": move, "high": PROBE_RANGE, "low": -PROBE_RANGE}
        changed = {}
        for family in self.families:
            opening = family["close"].numbers / np.exp(self.body)
            for name, column in family.items():
                moved = opening * (1 + distances[name]) if name in distances else column.numbers
                changed[id(column)] = np.where(at, moved, column.numbers)
        return self._with_followers(changed)

    def _with_followers(self, changed: dict[int, np.ndarray]) -> Changes:
        for family in self.families:
            yield from ((column, changed[id(column)]) for column in family.values())
        close = self.families[-1]["close"]
        for column in self.quotes:
            yield column, column.numbers * _or_else(changed[id(close)] / close.numbers, 1.0)
        for derived in self.derived:
            numbers = derived.formula(changed[id(derived.close)], self.rows) * derived.scale
            was = derived.column.numbers
            yield derived.column, np.where(np.isnan(was) | np.isnan(numbers), was, numbers)


@dataclass
class Returns:
    """A column of returns with no prices behind it."""

    column: Column
    scale: float  # 100 for percent
    of_its_row: bool  # False for returns that may belong to another bar than the row's, such as the next
    _both_ways: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def mirrored(self, flips: Flips, kind: str) -> Changes:
        if kind not in self._both_ways:
            stored = self.column.numbers / self.scale
            if kind == STORED_AS_LOG:
                kept, mirrored = _both_ways(stored, SIMPLE)
            else:
                kept, mirrored = np.expm1(_both_ways(np.log1p(stored.clip(-_LARGEST_SIMPLE_MOVE)), kind))
            self._both_ways = {kind: (kept * self.scale, mirrored * self.scale)}
        kept, mirrored = self._both_ways[kind]
        yield self.column, np.where(flips.body if self.of_its_row else flips.unrelated, mirrored, kept)

    def probed(self, at: np.ndarray, move: float) -> Changes:
        if self.of_its_row:
            was = self.column.numbers
            yield self.column, np.where(at & ~np.isnan(was), move * self.scale, was)
