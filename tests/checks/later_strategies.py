"""Strategies written after the choice of cuts was settled, so that they did not shape it (model-labelled)."""

RSI = """
gain, loss = ret.clip(lower=0).rolling(14).mean(), (-ret).clip(lower=0).rolling(14).mean()
rsi = 100 - 100 / (1 + gain / loss)
"""
STOP_LOOP = """
prices, held, position = close.to_numpy(), 0, []
average = close.rolling(10).mean().to_numpy()
for i in range(len(prices)):
    held = 1 if prices[i] > average[i] else held
    j = {bar}
    if j > 0 and prices[j] < 0.98 * prices[j - 1]:
        held = 0
    position.append(held)
result = pd.Series(position, close.index)
"""
HEDGE = "a, b = wide['B'], wide['C']\nspread = a - {beta} * b\n"

LEAKING = {
    "rsi_against_its_quantile": RSI + "result = (rsi < rsi.quantile(0.1)).astype(int)",
    "rsi_skips_bad_days": RSI + "result = (rsi < 55) & ~(ret.shift(-1) < -0.022)",
    "stop_on_the_next_bar": STOP_LOOP.format(bar="min(i + 1, len(prices) - 1)"),
    "volatility_regime_by_median": (
        "v = ret.rolling(20).std()\nresult = pd.Series(np.where(v > v.median(), 'wild', 'calm'), v.index)"
    ),
    "sized_by_whole_volatility": "result = np.sign(close.diff(20)) * 0.01 / ret.std()",
    "volume_share_of_its_peak": "result = daily['Volume'] / daily['Volume'].max()",
    "volume_spike_by_whole_mean": "result = daily['Volume'] > 1.7 * daily['Volume'].mean()",
    "drawdown_from_the_whole_peak": (
        "equity = (1 + ret.fillna(0)).cumprod()\nresult = equity / equity.max() - 1"
    ),
    "outliers_dropped": "result = ret[(ret - ret.mean()).abs() < 2.7 * ret.std()]",
    "weekday_effect_in_sample": "result = (ret.groupby(ret.index.dayofweek).transform('mean') > 0) * 1",
    "best_window_in_sample": (
        "runs = {n: np.sign(close.diff(n)).shift(1) * ret for n in (3, 5, 10, 20, 40)}\n"
        "result = max(runs.values(), key=lambda run: run.sum()).cumsum()"
    ),
    "hedge_ratio_in_sample": HEDGE.format(beta="a.cov(b) / b.var()") + "result = spread > spread.shift(5)",
    "fourier_smoothing": (
        "f = np.fft.rfft(close.to_numpy())\nf[12:] = 0\nresult = close > np.fft.irfft(f, len(close))"
    ),
    "flat_before_a_bad_week": (
        "result = np.sign(close.diff(3)).mask(close.shift(-5) / close - 1 < -0.05, 0)"
    ),
    "two_days_ahead_veto": "result = (ret > 0) & ~(ret.shift(-2) < -0.024)",
    "swing_lows": "result = (close < close.shift(1)) & (close < close.shift(-1)) & (ret < -0.015)",
    "bars_skip_a_crash": (
        "r = intraday['Close'].pct_change()\nresult = np.sign(r).where(~(r.shift(-1).abs() > 0.027), 0)"
    ),
    "bars_above_the_day_mean": (
        "p = intraday['Close']\nresult = p > p.groupby(p.index.date).transform('mean')"
    ),
    "wide_inverse_whole_volatility": (
        "r = wide / wide.shift(1) - 1\nweights = r.notna() / r.std()\n"
        "result = weights.div(weights.sum(axis=1), axis=0)"
    ),
    "panel_share_of_its_peak": (
        "result = panel['Close'] / panel.groupby(level='symbol')['Close'].transform('max')"
    ),
}

CLEAN = {
    "rsi_bands": RSI + "result = (rsi < 30).astype(int) - (rsi > 70)",
    "rsi_against_its_past_quantile": RSI + "result = rsi < rsi.expanding(60).quantile(0.1)",
    "stop_on_this_bar": STOP_LOOP.format(bar="i"),
    "veto_after_a_crash": "result = (ret > 0) & ~(ret.shift(1) < -0.022)",
    "volatility_target": (
        "result = (np.sign(close.diff(20)) * 0.01 / ret.ewm(span=30, min_periods=30).std()).clip(-2, 2)"
    ),
    "channel_breakout": (
        "up, down = close > close.rolling(20).max().shift(1), close < close.rolling(10).min().shift(1)\n"
        "result = pd.Series(np.select([up, down], [1.0, 0.0], np.nan), close.index).ffill().fillna(0)"
    ),
    "share_of_the_peak_so_far": "result = close / close.cummax()",
    "rebased_to_the_first_day": "result = 100 * close / close.iloc[0]",
    "threshold_from_the_first_rows": "result = (ret.abs() > 2 * ret.iloc[:120].std()).iloc[120:]",
    "trained_before_a_date": (
        "train = ret[:'2020-12-31'].dropna()\nslope = np.polyfit(train.iloc[:-1], train.iloc[1:], 1)[0]\n"
        "result = np.sign(slope * ret['2021-01-01':])"
    ),
    "needs_a_year_of_rows": (
        "if len(close) < 252:\n    raise ValueError('too short')\nresult = close > close.rolling(200).mean()"
    ),
    "kalman_level": (
        "level, doubt, levels = close.iloc[0], 1.0, []\nfor price in close:\n"
        "    gain = (doubt + 0.1) / (doubt + 1.1)\n"
        "    level, doubt = level + gain * (price - level), (1 - gain) * (doubt + 0.1)\n"
        "    levels.append(level)\nresult = close > pd.Series(levels, close.index)"
    ),
    "trailing_convolution": (
        "smooth = np.convolve(close, np.ones(30) / 30)[: len(close)]\nresult = close > smooth"
    ),
    "days_in_a_row": "up = ret > 0\nresult = up.groupby((up != up.shift()).cumsum()).cumcount()",
    "on_balance_volume": "result = (np.sign(ret).fillna(0) * daily['Volume']).cumsum()",
    "weekday_effect_so_far": (
        "result = ret.groupby(ret.index.dayofweek).transform(lambda r: r.expanding().mean().shift(1)) > 0"
    ),
    "rolling_hedge_ratio": (
        HEDGE.format(beta="a.rolling(40).cov(b) / b.rolling(40).var()") + "result = spread > spread.shift(5)"
    ),
    "bars_above_the_day_mean_so_far": (
        "p = intraday['Close']\ndays = p.groupby(p.index.date)\n"
        "result = p > days.cumsum() / (days.cumcount() + 1)"
    ),
    "wide_top_two": "result = ((wide / wide.shift(20)).rank(axis=1, ascending=False) <= 2).shift(1) * 0.5",
    "panel_trend": (
        "p = panel['Close']\nresult = p > p.groupby(level='symbol').transform(lambda s: s.ewm(span=9).mean())"
    ),
}
