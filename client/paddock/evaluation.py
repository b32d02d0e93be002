"""Score positions outside the job that chose them, and allow for having picked the best of many trials."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .codec import timeaxis
from .codec.text import counted

TRADING_DAYS = 252
_USUAL_PERIODS = (1, 4, 12, 52, TRADING_DAYS, 365)
_YEAR_NS = 365.25 * 86_400 * 10**9
_NORMAL = statistics.NormalDist()


@dataclass(frozen=True)
class Evaluation:
    """What positions would have earned. The figures are fractions, so 0.1 is 10%."""

    returns: pd.Series = field(repr=False)  # of each bar, after costs
    equity: pd.Series = field(repr=False)  # what 1 grows to
    sharpe: float  # annual, with no risk-free rate; NaN if the returns never vary
    total_return: float
    max_drawdown: float  # the deepest fall from a peak: zero or negative
    turnover: float  # how many times the capital is traded in a year
    periods_per_year: float


def evaluate(
    positions: pd.Series | pd.DataFrame,
    prices: pd.Series | pd.DataFrame,
    *,
    cost_bps: float = 0.0,
    lag: int = 1,
    periods_per_year: float | None = None,
) -> Evaluation:
    """Work out what `positions`, as shares of capital, earn on `prices`.

    A position stamped t is first paid the return of the bar `lag` bars later. It is held until the next row
    of `positions`, and a missing value means no position. Each change costs `cost_bps` of its size.
    """
    if not isinstance(lag, int | np.integer) or lag < 1:
        raise ValueError(f"lag must be a whole number of bars, 1 or more, not {lag!r}")
    if not 0 <= cost_bps < math.inf:
        raise ValueError(f"cost_bps must be zero or more, not {cost_bps!r}")
    if periods_per_year is not None and not 0 < periods_per_year < math.inf:
        raise ValueError(f"periods_per_year must be above zero, not {periods_per_year!r}")
    weights, closes = _matched(_by_time("positions", positions), _by_time("prices", prices))
    if (closes <= 0).any(axis=None):
        raise ValueError(f"prices must be above zero, and {closes.min().idxmin()!r} is not")
    # Nothing can be traded without a price, so over a gap the position stays what it was.
    weights = weights.fillna(0.0).reindex(closes.index, method="ffill").shift(lag - 1)
    weights = weights.where(closes.notna()).ffill()
    first = int(weights.notna().any(axis=1).to_numpy().argmax()) + 1
    if weights.iloc[:-1].isna().all(axis=None):
        raise ValueError("no position is stamped early enough to earn a return from these prices")
    held = weights.fillna(0.0).shift(1, fill_value=0.0)
    traded = held.diff().abs().sum(axis=1).iloc[first:]
    closes = closes.ffill()
    gross = (held * (closes / closes.shift(1) - 1)).sum(axis=1).iloc[first:]
    returns = (gross - traded * cost_bps / 10_000).rename("returns")
    equity = (1 + returns).clip(lower=0).cumprod().rename("equity")
    periods = periods_per_year or yearly_periods(closes.index)
    return Evaluation(
        returns,
        equity,
        sharpe=sharpe_ratio(returns.to_numpy(), periods),
        total_return=float(equity.iloc[-1] - 1),
        max_drawdown=float((equity / equity.cummax().clip(lower=1) - 1).min()),
        turnover=float(traded.mean() * periods),
        periods_per_year=periods,
    )


def _by_time(name: str, table: Any) -> pd.Series | pd.DataFrame:
    """Give floats under a sorted index of times. A panel's symbols become columns."""
    if not isinstance(table, timeaxis.Table):
        raise TypeError(f"{name} must be a Series or a DataFrame, not {type(table).__name__}")
    if table.index.has_duplicates:
        raise ValueError(f"{name} has more than one row for {table.index[table.index.duplicated()][0]}")
    if isinstance(table, pd.Series) and table.index.nlevels == 2:
        table = table.unstack(0 if timeaxis.time_level(table.index) == 1 else 1)
    times = timeaxis.index_times(table.index)
    if times is None or table.index.nlevels > 1 or times.hasnans:
        raise ValueError(f"{name} must be indexed by time, or be a Series indexed by time and symbol")
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp(how="end")
    try:
        numbers = table.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold only numbers: {error}") from None
    if np.isinf(numbers.to_numpy()).any():
        raise ValueError(f"{name} holds an infinite number")
    return numbers.set_axis(times).sort_index()


def _matched(positions: Any, prices: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give both as frames with the same columns."""
    if (positions.index.tz is None) != (prices.index.tz is None):
        raise ValueError("positions and prices must both have a time zone, or neither")
    if isinstance(prices, pd.Series):
        prices = prices.to_frame()
    if isinstance(positions, pd.Series):
        positions = positions.to_frame()
    if positions.shape[1] == prices.shape[1] == 1:
        return positions.set_axis(prices.columns, axis=1), prices
    if prices.columns.has_duplicates or positions.columns.has_duplicates:
        raise ValueError("each symbol must have one column in positions and one in prices")
    if unknown := [name for name in positions.columns if name not in prices.columns]:
        raise ValueError(
            f"prices has no column {unknown[0]!r}; give one column of prices for each column of positions, "
            f"such as prices[{prices.columns[0]!r}]"
            if len(prices.columns)
            else "prices has no columns"
        )
    return positions, prices[positions.columns]


def yearly_periods(index: pd.Index) -> float:
    """Give how many rows a year holds, from the index's times. Without times, the rows are trading days."""
    times = timeaxis.index_times(index)
    if times is None:
        return TRADING_DAYS
    counts, scale = timeaxis.ticks(times)
    counts = counts[counts != timeaxis.NO_TIME]
    if len(counts) < 2 or counts.min() == counts.max():
        return TRADING_DAYS
    periods = (len(counts) - 1) * _YEAR_NS / ((int(counts.max()) - int(counts.min())) * scale)
    return next((usual for usual in _USUAL_PERIODS if abs(periods / usual - 1) < 0.05), periods)


def sharpe_ratio(returns: np.ndarray, periods_per_year: float) -> float:
    deviation = returns.std(ddof=1) if len(returns) > 1 else 0.0
    return float(returns.mean() / deviation * math.sqrt(periods_per_year)) if deviation else math.nan


def deflated_sharpe(
    sharpe: float,
    *,
    trials: int,
    variance: float,
    periods: int,
    periods_per_year: float = TRADING_DAYS,
    skew: float = 0.0,
    kurtosis: float = 3.0,
) -> float:
    """Give the probability that the best of `trials` has a true Sharpe ratio above zero.

    This is the deflated Sharpe ratio of Bailey and López de Prado (2014). `sharpe` is the best trial's annual
    ratio, and `variance` is that of all the trials' annual ratios. `periods`, `skew` and `kurtosis` (3 for a
    normal distribution) describe the best trial's returns.
    """
    if trials < 1 or periods < 2 or variance < 0 or periods_per_year <= 0:
        raise ValueError("it takes 1 trial or more, 2 periods or more, and a variance that is not negative")
    best_by_luck = 0.0
    if trials > 1:
        near, far = (_NORMAL.inv_cdf(1 - 1 / count) for count in (trials, trials * math.e))
        best_by_luck = math.sqrt(variance) * ((1 - np.euler_gamma) * near + np.euler_gamma * far)
    ratio, hurdle = (annual / math.sqrt(periods_per_year) for annual in (sharpe, best_by_luck))
    spread = 1 - skew * ratio + (kurtosis - 1) / 4 * ratio**2
    if spread <= 0:
        raise ValueError(f"no returns have a skew of {skew} with a kurtosis of {kurtosis}")
    return _NORMAL.cdf((ratio - hurdle) * math.sqrt((periods - 1) / spread))


@dataclass(frozen=True)
class Selection:
    """How much the best point of a sweep owes to being the best of many."""

    trials: int
    sharpe: float | None = None  # None, like the next, where the points gave no returns
    deflated_sharpe: float | None = None

    def __str__(self) -> str:
        text = f"best of {counted(self.trials, 'trial')}"
        if self.deflated_sharpe is None:
            return f"{text}; give each point's `returns` to get a deflated Sharpe ratio"
        return (
            f"{text}: Sharpe ratio {self.sharpe:.2f}, deflated Sharpe ratio {self.deflated_sharpe:.2f} "
            "(the probability that it is more than the luck of so many trials)"
        )


def selection(values: Iterable[Any], best: int) -> Selection:
    """Judge the point at position `best` among a sweep's values, with None for each point that failed.

    A point gives returns if its value is a Series of them, or has them under `returns`.
    """
    returns = [_returns_in(value) for value in values]
    ratios = [
        math.nan if of_point is None else sharpe_ratio(of_point.to_numpy(), yearly_periods(of_point.index))
        for of_point in returns
    ]
    known, chosen = [ratio for ratio in ratios if math.isfinite(ratio)], returns[best]
    if chosen is None or not math.isfinite(ratios[best]) or len(known) < min(2, len(returns)):
        return Selection(len(returns))
    standard = (chosen - chosen.mean()) / chosen.std(ddof=0)
    deflated = deflated_sharpe(
        ratios[best],
        trials=len(returns),
        variance=statistics.variance(known) if len(known) > 1 else 0.0,
        periods=len(chosen),
        periods_per_year=yearly_periods(chosen.index),
        skew=float((standard**3).mean()),
        kurtosis=float((standard**4).mean()),
    )
    return Selection(len(returns), ratios[best], deflated)


def _returns_in(value: Any) -> pd.Series | None:
    if isinstance(value, dict | pd.DataFrame):
        value = value.get("returns")
    elif not isinstance(value, pd.Series) or timeaxis.index_times(value.index) is None:
        return None
    if isinstance(value, list | np.ndarray) and np.asarray(value, object).ndim == 1:
        value = pd.Series(value, dtype=object).infer_objects()
    if not isinstance(value, pd.Series) or value.dtype.kind != "f":
        return None
    returns = value.dropna().astype(float)
    # An equity curve or a price is never negative, and would pass for returns with a huge Sharpe ratio.
    return returns if len(returns) > 2 and np.isfinite(returns).all() and returns.min() <= 0 else None
