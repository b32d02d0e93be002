"""Backtests that had no part in tuning the placebo check (model-labelled). backtests.py gives their names."""

TRAILING_STOP = """
closes, wanted, held, peak = c.tolist(), (c > sma(c, 50)).tolist(), [], 0.0
for close, enter in zip(closes, wanted):
    peak = max(peak, close) if peak else (close if enter else 0.0)
    peak = 0.0 if close < 0.93 * peak else peak
    held.append(float(peak > 0))
pnl = net(pd.Series(held, c.index).shift({shift}), r)
"""
MONTHLY_TOP = """
month = R.index.to_period('M')
top = (neutral(wide / wide.shift(60)) > 0.1).groupby(month).last() / 2
pnl = (top.shift({shift}).reindex(month).set_axis(R.index) * R).sum(axis=1) - R.mean(axis=1)
"""
RIDGE = """
X = np.nan_to_num(np.column_stack([(c / sma(c, n) - 1).shift() for n in (3, 10, 30, 100)]))
y, forecast = r.fillna(0).to_numpy(), np.zeros(len(r))
for start in range(400, len(r), 200):
    rows = slice(start - 400, start + {overlap})
    slopes = np.linalg.solve(X[rows].T @ X[rows] + 0.01 * np.eye(4), X[rows].T @ y[rows])
    forecast[start:start + 200] = X[start:start + 200] @ slopes
pnl = np.tanh(forecast * 1000) * r
"""

SAME_BAR = {
    "trailing_stop": TRAILING_STOP.format(shift=0),
    "channel_breakout": (
        "s = (c > h.rolling(55).max().shift()).astype(float) - (c < l.rolling(55).min().shift())\n"
        "pnl = net(s.where(s != 0).ffill(), r)"
    ),
    "macd_in_logs": (
        "m = c.ewm(span=12).mean() - c.ewm(span=26).mean()\n"
        "pnl = (m > m.ewm(span=9).mean()) * np.log(c).diff()"
    ),
    "trend_with_volatility_target": "pnl = np.sign(c.diff(120)) * (0.01 / r.rolling(60).std()).shift() * r",
    "drawdown_filter": "pnl = (c > 0.85 * c.rolling(250).max()) * r",
    "volume_confirms": "pnl = ((r > 0) & (v > 1.5 * sma(v, 20))) * r",
    "stocks_above_average": "pnl = ((wide > sma(wide, 200)) * R).mean(axis=1)",
    "intraday_above_open": "pnl = (bc > bars['Open'].groupby(day).transform('first')) * br",
}

OTHER_CHEATS = {
    "month_known_at_its_start": MONTHLY_TOP.format(shift=0),
    "ridge_overlap": RIDGE.format(overlap=200),
    "whole_sample_quantile": "pnl = (c < c.quantile(0.3)).shift(1, fill_value=False) * r",
    "swing_lows": "pnl = (c == c.rolling(11, center=True).min()).shift(1, fill_value=False) * r",
    "interpolated_weekly": (
        "w = c.iloc[::5].reindex(c.index).interpolate()\npnl = np.sign(w.diff()).shift() * r"
    ),
    "best_months": (
        "m = r.groupby(r.index.month).transform('mean')\npnl = (m > m.median()) * np.log(c).diff()"
    ),
    "whole_sample_optimiser": "pnl = rets @ np.linalg.solve(rets.cov(), rets.mean())",
}

HONEST = {
    "trailing_stop": TRAILING_STOP.format(shift=1),
    "monthly_top": MONTHLY_TOP.format(shift=1),
    "ridge": RIDGE.format(overlap=0),
    "channel_breakout": (
        "s = (c > h.rolling(55).max().shift()).astype(float) - (c < l.rolling(55).min().shift())\n"
        "pnl = net(s.where(s != 0).ffill().shift(), r, 20)"
    ),
    "stop_entry": "level = 1.01 * o\npnl = (c / level - 1).where(h > level, 0)",
    "short_with_a_stop": "pnl = (1 - c / o).where(h < 1.025 * o, -0.025)",
    "macd_in_logs": (
        "m = c.ewm(span=12).mean() - c.ewm(span=26).mean()\n"
        "pnl = (m > m.ewm(span=9).mean()).shift(1, fill_value=False) * np.log(c).diff()"
    ),
    "trend_with_volatility_target": "pnl = (np.sign(c.diff(120)) * 0.01 / r.rolling(60).std()).shift() * r",
    "turn_of_month": "pnl = (r.index.day < 5) * r",
    "profit_in_money": "pnl = 100 * (c < sma(c, 5)).shift(1, fill_value=False) * c.diff()",
    "inverse_volatility": (
        "w = 1 / R.rolling(60).std()\npnl = (w.div(w.sum(axis=1), axis=0).shift() * R).sum(axis=1)"
    ),
    "pair": "s = np.log(wide['A'] / wide['B'])\npnl = -np.sign(s - sma(s, 30)).shift() * (R['A'] - R['B'])",
    "intraday_summed_by_day": (
        "s = (bc > bars['Open'].groupby(day).transform('first')).shift(1, fill_value=False)\n"
        "pnl = (s * br).groupby(day).sum()"
    ),
}
