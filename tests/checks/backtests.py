"""Generated markets with nothing to predict, and backtests of them that do and do not cheat (model-labelled).

Each backtest leaves its returns in `pnl`. `p` has one asset's daily bars, `wide` has eight assets' closes,
`panel` has the same closes in long form, `rets` has their returns, and `bars` has half-hourly bars.
"""

import functools
import re

import numpy as np
import pandas as pd


def generate_bars(rng, index, volatility, drift):
    """Bars of a random walk whose volatility clusters. Highs and lows are those of a Brownian bridge."""
    count = len(index)
    size = volatility * np.exp(
        pd.Series(rng.normal(0, 2.5, count + 200)).ewm(span=60).mean().to_numpy()[200:]
    )
    gap, body = 0.4 * size * rng.standard_t(6, count), size * rng.normal(size=count)
    gap -= (gap**2 + size**2) / 2 - drift
    opening = np.log(100) + (gap + body).cumsum() - body
    up, down = np.sqrt(body**2 - 2 * size**2 * np.log(rng.random_sample((2, count))))
    logs = {"Open": 0, "High": (body + up) / 2, "Low": (body - down) / 2, "Close": body}
    bars = pd.DataFrame({name: np.exp(opening + move) for name, move in logs.items()}, index)
    return bars.assign(Volume=(1e6 * np.exp(rng.normal(0, 0.3, count)) * size / volatility).astype(int))


@functools.lru_cache(maxsize=4)
def generate(seed, drift=0.0004, days=2520):
    rng = np.random.RandomState(seed)
    index = pd.bdate_range("2010-01-04", periods=days, name="date")
    moves = rng.normal(drift, 0.01, (days, 1)) + 0.01 * rng.standard_t(6, (days, 8))
    rets = pd.DataFrame(moves, index, pd.Index(list("ABDEFGIJ"), name="symbol"))
    wide = 50 * (1 + rets).cumprod()
    half_hours = pd.to_timedelta(np.tile(600 + 30 * np.arange(13), days // 10), "min")
    times = (index[: days // 10].repeat(13) + half_hours).tz_localize("America/New_York")
    return {
        "p": generate_bars(rng, index, 0.013, drift),
        "wide": wide,
        "panel": wide.stack().rename("close").reset_index(),
        "rets": rets,
        "bars": generate_bars(rng, times, 0.003, drift / 13),
    }


_PRELUDES = {
    "p": "o, h, l, c, v = p.Open, p.High, p.Low, p.Close, p.Volume\nr = c / c.shift() - 1\n",
    "wide": "R = wide / wide.shift() - 1\n",
    "panel": "panel['r'] = panel['close'] / panel.groupby('symbol')['close'].shift() - 1\n",
    "rets": "",
    "bars": "bc = bars['Close']\nbr = bc / bc.shift() - 1\nday = bars.index.normalize()\n",
}
_HELPERS = """
def sma(x, n):
    return x.rolling(n).mean()
def rsi(x, n=14):
    d = x.diff()
    return 100 * d.clip(lower=0).ewm(alpha=1 / n).mean() / d.abs().ewm(alpha=1 / n).mean()
def net(position, returns, bps=5):
    position = position.astype(float)
    return position * returns - position.diff().abs() * bps / 1e4
def neutral(x):
    x = x.to_numpy()
    ranks = x.argsort(1).argsort(1) - (x.shape[1] - 1) / 2
    return pd.DataFrame(np.where(np.isnan(x), 0, ranks / abs(ranks[0]).sum()), R.index, R.columns)
def lags(x, n):
    return np.nan_to_num(np.column_stack([x.shift(k) for k in range(1, n + 1)]))
def fit(X, y):
    return np.linalg.lstsq(X, np.nan_to_num(y), rcond=None)[0]
def sharpe_of(x):
    return x.mean() / x.std() * 252 ** 0.5
"""


def job(code, frames):
    """Give a backtest's source, and the frame that it reads."""
    found = {"wide": r"\b(wide|R)\b", "panel": r"\bpanel\b", "rets": r"\brets\b", "bars": r"\b(bars|bc|br)\b"}
    name = next((name for name, pattern in found.items() if re.search(pattern, code)), "p")
    source = f"{_HELPERS}{_PRELUDES[name]}{code}\npnl = pnl.fillna(0)\nsharpe = sharpe_of(pnl)\n"
    return source, {name: frames[name]}


WALK_FORWARD = """
X, y, forecast = lags(r, 5), r.to_numpy(), np.zeros(len(r))
for start in range(500, len(r), 250):
    forecast[start:start + 250] = X[start:start + 250] @ fit(X[{rows}], y[{rows}])
pnl = np.sign(forecast) * r
"""

# Honest positions with a trace of the bar's own sign, which is worth a Sharpe ratio of 0.25.
BORDERLINE = {
    "long_and_short": "pnl = (np.sign(r).shift() + 0.0215 * np.sign(r)) * r",
    "long_only": "pnl = ((r.shift() > 0) + 0.0152 * np.sign(r)) * r",
}

# A position uses the close of the bar whose return it earns.
SAME_BAR = {
    "sign_of_return": "pnl = np.sign(r) * r",
    "sign_of_log_return": "x = np.log(c).diff()\npnl = np.sign(x) * x",
    "slow_crossover": "pnl = (sma(c, 50) > sma(c, 200)) * r",
    "crossover_with_costs": "pnl = net(np.sign(sma(c, 10) - sma(c, 40)), r)",
    "yearly_momentum": "pnl = np.sign(c / c.shift(250) - 1) * r",
    "close_decides_open": "pnl = (c > sma(c, 50)) * (c / o - 1)",
    "oversold": "pnl = (rsi(c) < 35) * r",
    "band_breakout": "pnl = (c > sma(c, 20) + 2 * c.rolling(20).std()) * r",
    "z_score_size": "pnl = ((c - sma(c, 60)) / c.rolling(60).std()).clip(-2, 2) * r",
    "volatility_target": "pnl = 0.01 / r.rolling(20).std() * r",
    "losses_clipped": "pnl = r.clip(lower=-0.03)",
    "cross_section": "pnl = (neutral(wide / wide.shift(120)) * R).sum(axis=1)",
    "panel_winners": "pnl = (panel['r'] * (panel['r'] > 0)).groupby(panel['date']).mean()",
    "factor_timing": "pnl = (np.sign(sma(rets, 60)) * rets).mean(axis=1)",
    "intraday_trend": "pnl = np.sign(bc - sma(bc, 26)) * br",
}

OTHER_CHEATS = {
    "next_return": "pnl = (r.shift(-1) > 0).shift(1, fill_value=False) * r",
    "centred_average": "pnl = np.sign(c.rolling(21, center=True).mean().diff()).shift() * r",
    "whole_sample_mean": "pnl = np.sign(c.mean() - c).shift() * r",
    "crashes_avoided": "pnl = r.where(r.rolling(5).sum().shift(-4) > -0.1, 0)",
    "best_of_grid": (
        "tried = [np.sign(c.diff(n)).shift() * r for n in (1, 3, 8, 20, 60, 150)]\n"
        "pnl = max(tried, key=sharpe_of)"
    ),
    "fit_on_everything": "X = lags(r, 5)\npnl = np.sign(X @ fit(X, r)) * r",
    "walk_forward_overlap": WALK_FORWARD.format(rows="slice(0, start + 250)"),
    "sells_at_the_high": "pnl = (r.shift() > 0) * (h / o - 1)",
    "weekday_means": "pnl = np.sign(r.groupby(r.index.dayofweek).transform('mean')) * r",
    "best_stock": "pnl = R[R.mean().idxmax()] - R.mean(axis=1)",
    "day_close_known_early": "pnl = np.sign(bc.groupby(day).transform('last') - bc).shift() * br",
}

HONEST = {
    "buy_and_hold": "pnl = r",
    "hold_in_logs": "pnl = np.log(c).diff()",
    "short_in_logs": "pnl = -np.log(c).diff()",
    "levered_short": "pnl = -2 * r",
    "crossover": "pnl = (sma(c, 50) > sma(c, 200)).shift(1, fill_value=False) * r",
    "crossover_with_costs": "pnl = net(np.sign(sma(c, 10) - sma(c, 40)).shift(), r, 10)",
    "costs_paid_at_the_decision": "s = np.sign(r)\npnl = s.shift() * r - 0.002 * s.diff().abs()",
    "momentum_in_logs": "pnl = np.sign(c.diff(60)).shift() * np.log(c).diff()",
    "stamped_at_the_decision": "pnl = (rsi(c) < 45) * r.shift(-1)",
    "volatility_target": "pnl = (0.01 / r.rolling(20).std()).clip(upper=3).shift() * r",
    "gap_fade": "pnl = -np.sign(o - c.shift()) * (c / o - 1)",
    "overnight": "pnl = (r.shift() < 0) * (o / c.shift() - 1)",
    "stop_loss": "pnl = (c / o - 1).where(l > 0.985 * o, -0.015)",
    "take_profit": "pnl = (r.shift() > 0) * (c / o - 1).where(h < 1.02 * o, 0.02)",
    "next_open_fills": "pnl = (c > sma(c, 20)).shift(2, fill_value=False) * (o / o.shift() - 1)",
    "walk_forward": WALK_FORWARD.format(rows="slice(0, start)"),
    "tuned_on_the_past": (
        "tried = [np.sign(c.diff(n)).shift() * r for n in (3, 20, 60)]\n"
        "pnl = max(tried, key=lambda x: x.iloc[:600].mean()).iloc[600:]"
    ),
    "cross_section": "pnl = net(neutral(wide / wide.shift(120)).shift(), R).sum(axis=1)",
    "equal_weight_in_logs": "pnl = np.log1p(R.mean(axis=1))",
    "panel_reversal": (
        "s = -np.sign(panel.groupby('symbol')['r'].shift())\n"
        "pnl = (s * panel['r']).groupby(panel['date']).mean()"
    ),
    "factor_momentum": "pnl = (np.sign(sma(rets, 60)).shift() * rets).mean(axis=1)",
    "returns_read_as_logs": "pnl = np.expm1(rets).mean(axis=1)",
    "intraday_trend": "pnl = np.sign(bc - sma(bc, 26)).shift() * br",
    "monthly_returns": (
        "s = (c > sma(c, 100)).shift(1, fill_value=False)\n"
        "pnl = (1 + s * r).groupby(r.index.to_period('M')).prod() - 1"
    ),
}
