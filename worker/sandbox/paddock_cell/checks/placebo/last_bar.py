"""The exact test of the last bar.

A position that was taken before a bar earns in proportion to that bar's move. So end the data at a bar, try
several closes for it, and see whether the job's last return lies on a straight line.
"""

from typing import Any

import numpy as np
import pandas as pd

from paddock.codec import timeaxis

from ..lookahead.timeline import DAY, all_midnight, nanoseconds
from ..names import vocabulary, words
from . import scores
from .market import Market, Sheet

MOVES = (-0.2, -0.1, 0.1, 0.2)
_LAST_ROWS = 2  # A job may stamp a return with the bar before the one that earns it.
_BARS = 3
_BENT = 0.25  # Slopes that differ by this share of the exposure are more than trading costs explain.
_NOT_RETURNS = vocabulary("ic ics corr correlation rank")


def _market_moves(sheet: Sheet) -> tuple[np.ndarray, list[np.ndarray], float]:
    """Give the bars' stamps, the average asset's log moves over the whole bar and from its open, and the
    usual size of one asset's move."""
    moves = [(bars.gap + bars.body, bars.body) for bars in sheet.bars] or [
        (np.nan_to_num(returns.column.numbers / returns.scale),) * 2 for returns in sheet.returns
    ]
    stamps, places = np.unique(sheet.rows.stamps, return_inverse=True)
    means = [
        np.bincount(places, np.mean(side, axis=0)) / np.bincount(places) for side in zip(*moves, strict=True)
    ]
    return stamps, means, float(np.median([_usual_size(whole) for whole, _ in moves]))


def _usual_size(numbers: np.ndarray) -> float:
    return float(abs(numbers[numbers != 0]).mean()) if numbers.any() else 0.0


def _bars_of(index: pd.Index, stamps: np.ndarray, sheet: Sheet, zone: Any) -> np.ndarray:
    """Give the bar at which each row of a score ends, or -1."""
    times = timeaxis.index_times(index)
    if times is None or not sheet.rows.timed:
        places = np.arange(len(index)) if times is not None else index.to_numpy()
        return (places + len(stamps) - 1 - places[-1]).clip(-1)
    is_daily = all_midnight(times) and np.median(np.diff(stamps)) < DAY / 2
    if isinstance(times, pd.DatetimeIndex) and times.tz is None and zone is not None:
        times = times.tz_localize(zone, ambiguous=np.zeros(len(times), bool), nonexistent="shift_forward")
    return stamps.searchsorted(nanoseconds(times, later_by=DAY - 1 if is_daily else 0), "right") - 1


def plan(score: dict[str, Any], market: Market) -> dict[str, Any] | None:
    """Choose the bars to probe, and estimate the usual exposure. None if the score is not like returns."""
    if score["form"] == scores.NUMBER or _NOT_RETURNS.intersection(words(score["place"][-1])):
        return None
    sheet = _traded_sheet(score["content"].index, market)
    stamps, means, usual_move = _market_moves(sheet)
    returns = scores.returns_of(score["content"], score["form"])
    zone = getattr(timeaxis.row_times(_table_of(market, sheet)), "tz", None) if sheet.rows.timed else None
    bars = _bars_of(score["content"].index[-len(returns) :], stamps, sheet, zone)
    usable = np.append(False, (np.diff(bars) > 0) & (bars[:-1] >= 0))
    if usable.sum() < _BARS or not usual_move:
        return None
    exposure = _usual_size(returns) / usual_move / np.sqrt(np.median(np.diff(bars)[usable[1:]]))
    if exposure > 10 and abs(returns).max() <= 1:  # too large for returns, so probably correlations
        return None
    moves = max(
        (np.diff(mean.cumsum()[bars], prepend=0.0) for mean in means),
        key=lambda moves: np.nan_to_num(np.corrcoef(abs(moves[usable]), abs(returns[usable]))[0, 1]),
    )
    changes = np.where(usable, _exposure_changes(returns, moves, exposure), -1.0)
    changes[: len(changes) // 4] *= 0.1  # code that needs a long history fails on an early bar
    chosen = bars[np.argsort(-changes, kind="stable")[:_BARS]].tolist()
    if sheet.rows.timed and (sheet.rows.is_panel or len(sheet.bars) + len(sheet.returns) > 2):
        chosen[-1:] = _turn_of_month(stamps[: bars[-1] + 1]) or chosen[-1:]
    return {"stamps": stamps[sorted(set(chosen))].tolist(), "exposure": float(exposure), "zone": zone}


def _traded_sheet(index: pd.Index, market: Market) -> Sheet:
    """Of frames such as `train` and `test`, take the one that has the most of the score's times."""
    times = timeaxis.index_times(index) if len(market.sheets) > 1 else None
    stamps = np.empty(0, np.int64) if times is None else nanoseconds(times)
    return max(
        market.sheets,
        key=lambda sheet: (np.isin(stamps, sheet.rows.stamps).sum(), bool(sheet.bars), len(sheet.rows.order)),
    )


def _table_of(market: Market, sheet: Sheet) -> Any:
    return market.frames[sheet.columns[0].frame].table


def _exposure_changes(returns: np.ndarray, moves: np.ndarray, usual: float) -> np.ndarray:
    """Rate how surely the exposure changed at each row. Over a small move, costs hide the exposure."""
    exposure = np.nan_to_num(returns / moves / usual).clip(-1.5, 1.5)
    clarity = np.minimum(abs(moves) / _usual_size(moves), 1.0)
    changes = abs(np.diff(exposure)) + ((returns[1:] == 0) != (returns[:-1] == 0))
    return np.append(0.0, np.nan_to_num(changes * np.minimum(clarity[1:], clarity[:-1])))


def _turn_of_month(stamps: np.ndarray) -> list[int]:
    """A portfolio's returns do not show when it is rebalanced, but that is often at the turn of a month."""
    turns = np.flatnonzero(np.diff(stamps.view("M8[ns]").astype("M8[M]").view(np.int64)))
    return [int(turns[-1]), int(turns[-1]) + 1] if len(turns) else []


def tail(returns: np.ndarray) -> list[float]:
    """Give what a probe sends back: the sum and the size of the earlier returns, and then the last ones."""
    if len(returns) < _LAST_ROWS:
        return []
    earlier = returns[:-_LAST_ROWS]
    return [float(earlier.sum()), float(abs(earlier).sum()), *returns[-_LAST_ROWS:].tolist()]


def fault(tails: np.ndarray, usual_exposure: float, name: str, bar: str) -> str | None:
    """Say what is wrong with one bar's probes, which give a row of `tails` each, if anything is."""
    earlier, size, *last = tails.T
    # Scaling all the returns to a target volatility uses the last close too, but changes no Sharpe ratio.
    unscaled = size.mean() / size if size.all() else 1.0
    earned = next((earned for earned in last if _is_bent(earned * unscaled, usual_exposure)), None)
    if earned is None:
        return None
    closes, returns = ", ".join(f"{move:+.0%}" for move in MOVES), ", ".join(f"{x + 0:.3g}" for x in earned)
    seen = (
        f"when the bar of {bar} closes at {closes}, {name} gains {returns} from it, "
        "which no position taken beforehand would"
    )
    if np.ptp(earlier * unscaled) > 1e-6 * usual_exposure:
        return f"the code seems to use later rows, or to tune on the rows that it scores: {seen}"
    return f"a position seems to use its own bar's close: {seen}; take each position one bar later"


def _is_bent(earned: np.ndarray, usual_exposure: float) -> bool:
    """Whether the returns at `MOVES` lie on no straight line, be they simple, log or of an inverse price."""
    if earned[0] == earned[1] and earned[2] == earned[3]:  # returns that are clipped at both ends
        return False
    moves = np.array(MOVES)
    for x in (moves, np.log1p(moves), moves / (1 + moves)):
        for y in (earned, np.expm1(earned), np.log1p(earned)):
            slopes = np.diff(y) / np.diff(x)
            if y is not earned and abs(earned).max() >= 1:  # percent or money, which have no logarithm
                continue
            if np.ptp(slopes) <= _BENT * max(usual_exposure, abs(slopes).max()):
                return False
    return True
