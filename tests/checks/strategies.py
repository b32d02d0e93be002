"""Generated market data, and strategies over it that do and do not look ahead (model-labelled)."""

import numpy as np
import pandas as pd
from checks import later_strategies

MACRO_LAG_S = 20 * 86_400


def generate(seed):
    rng = np.random.RandomState(seed)

    def walk(*shape):
        return 100 * np.exp(rng.normal(0, 0.01, shape).cumsum(axis=0))

    days = pd.bdate_range("2020-01-01", periods=600, name="date")
    days = days.delete(rng.choice(np.arange(1, 599), 12, replace=False))  # holidays
    close = walk(len(days))
    daily = pd.DataFrame({"Close": close, "Volume": rng.randint(1000, 9000, len(days)), "Gappy": close}, days)
    daily.iloc[rng.choice(np.arange(80, 580), 3, replace=False), 2] = np.nan

    sessions = pd.bdate_range("2024-02-26", periods=20)
    bars = pd.DatetimeIndex([day + pd.Timedelta(minutes=570 + 15 * n) for day in sessions for n in range(26)])
    intraday = pd.DataFrame({"Close": walk(len(bars))}, bars.tz_localize("America/New_York"))

    wide = pd.DataFrame(walk(200, 6), days[:200], pd.Index(list("ABCDEF"), name="symbol"))
    wide.iloc[:150, 0] = np.nan  # listed late
    panel = wide.stack().dropna().to_frame("Close")
    months = pd.date_range("2020-01-01", periods=27, freq="MS")
    return {
        "daily": daily,
        "intraday": intraday,
        "wide": wide,
        "panel": panel,
        "long": panel.reset_index("symbol").astype({"symbol": "category"}),
        "macro": pd.Series(walk(27), months, name="cpi"),
        "crypto": pd.Series(walk(830), pd.date_range("2020-01-01", periods=830)),
    }


def job(code, seed=0):
    """Give a strategy's source, the frames that it names, and their lags."""
    source = code
    if "close" in code or "ret" in code:
        source = "close = daily['Close']\nret = close / close.shift(1) - 1\n" + code
    frames = {name: frame for name, frame in generate(seed).items() if name in source}
    return source, frames, {"macro": MACRO_LAG_S}


WALK_FORWARD = """
parts = []
for start in range(100, {stop}, 21):
    slope = np.polyfit(ret.shift(1).iloc[2:{train_to}], ret.iloc[2:{train_to}], 1)[0]
    parts.append(slope * ret.iloc[start:start + 21])
result = pd.concat(parts)
"""

LEAKING = {
    "next_close": "result = close.shift(-1)",
    "next_return_dropna": "result = ret.shift(-1).dropna()",
    "forward_week": "result = (close.shift(-5) / close - 1).dropna()",
    "rare_boolean": "result = ret.shift(-1) > 0.0205",
    "rare_boolean_inverted": "result = ~(ret.shift(-1) < -0.0205)",
    "rare_position_earning": "result = (ret.shift(-1) > 0.0205) * ret",
    "rare_equity": "result = (1 + (ret.shift(-1) > 0.0205) * ret.fillna(0)).cumprod()",
    "rare_rows_only": "result = close[ret.shift(-1) > 0.0205]",
    "rare_or_nan": "result = close.where(ret.shift(-1) > 0.0205)",
    "rare_held": "result = (ret.shift(-1) > 0.0205).astype(float).rolling(10).max()",
    "rare_exit": "result = (close > close.rolling(20).mean()) & ~(ret.shift(-1) < -0.0205)",
    "rare_veto_in_busy_signal": "result = (ret > 0) & ~(ret.shift(-1) < -0.025)",
    "rare_veto_of_a_size": "result = (ret * 50).clip(0, 1).mask(ret.shift(-1) < -0.024, 0)",
    "rare_veto_by_volume": "result = (ret > 0) & ~(daily['Volume'].shift(-1) > 8900)",
    "rare_entry_in_busy_signal": "result = (ret > 0) | (ret.shift(-1) > 0.025)",
    "rare_or_honest": "result = (ret.shift(-1) > 0.0205) | (ret > 0.015)",
    "rare_term": "result = ret + 0.01 * (ret.shift(-1) > 0.0205)",
    "rare_text": "result = pd.Series(np.where(ret.shift(-1) > 0.0205, 'buy', 'hold'), close.index)",
    "rare_among_honest": (
        "result = pd.DataFrame({f'honest{n}': ret.shift(n) > 0.02 for n in range(8)})\n"
        "result['peek'] = ret.shift(-1) < -0.0205"
    ),
    "rare_in_dict": (
        "result = {'sharpe': ret.mean(), 'sma': close.rolling(5).mean(), 'go': ret.shift(-1) > 0.0205}"
    ),
    "negative_diff": "result = np.sign(close.diff(-1))",
    "numpy_roll": "result = pd.Series(np.roll(close.to_numpy(), -1), close.index)",
    "gradient": "result = pd.Series(np.gradient(close.to_numpy()), close.index)",
    "centred_mean": "result = close.rolling(11, center=True).mean()",
    "centred_partial": "result = close > close.rolling(11, center=True, min_periods=1).mean()",
    "local_peaks": "result = close == close.rolling(21, center=True).max()",
    "bfill_gaps": "result = daily['Gappy'].bfill()",
    "bfill_then_smooth": "result = daily['Gappy'].bfill().rolling(5).mean()",
    "bfill_warm_up": "result = close.rolling(20).mean().bfill()",
    "bfill_sampled": "result = close.iloc[::5].reindex(close.index).bfill().dropna()",
    "interpolate": "result = daily['Gappy'].interpolate()",
    "fill_with_mean": "result = daily['Gappy'].fillna(daily['Gappy'].mean())",
    "whole_zscore": "result = (close - close.mean()) / close.std()",
    "above_whole_mean": "result = close > close.mean()",
    "whole_minmax": "result = (close - close.min()) / (close.max() - close.min())",
    "whole_deviation_threshold": "result = ret.abs() > 2 * ret.std()",
    "divided_by_max": "result = close / close.max()",
    "whole_rank": "result = close.rank(pct=True)",
    "whole_quantiles": "result = pd.qcut(ret, 5, labels=False)",
    "winsorized": "result = ret.clip(ret.quantile(0.01), ret.quantile(0.99))",
    "whole_fit": "t = np.arange(len(close))\nresult = close - np.polyval(np.polyfit(t, close, 1), t)",
    "walk_forward_overlap": WALK_FORWARD.format(stop="len(ret)", train_to="start + 21"),
    "divided_by_last": "result = close / close.iloc[-1]",
    "reversed_cummax": "result = close[::-1].cummax()[::-1]",
    "month_mean_on_its_days": "result = close.groupby(close.index.to_period('M')).transform('mean')",
    "month_start_label_ffilled": "result = close.resample('MS').last().reindex(close.index, method='ffill')",
    "next_month": "result = close.resample('MS').last().shift(-1)",
    "next_month_end_dropna": "result = close.resample(pd.offsets.MonthEnd()).last().shift(-1).dropna()",
    "next_day_in_week": "result = ret.shift(-1).resample('W-FRI').sum()",
    "next_period": "result = close.groupby(close.index.to_period('M')).last().shift(-1)",
    "day_end_on_its_bars": "p = intraday['Close']\nresult = p.groupby(p.index.date).transform('last') / p",
    "day_high_on_its_bars": (
        "p = intraday['Close']\nresult = p.resample('D').max().reindex(p.index, method='ffill')"
    ),
    "next_day_of_bars": "result = intraday['Close'].resample('D').last().dropna().shift(-1)",
    "next_bar_zone_dropped": "result = intraday['Close'].tz_localize(None).shift(-1)",
    "next_bar_in_utc": "result = intraday['Close'].tz_convert(None).shift(-1)",
    "wide_forward_rank": "result = (wide.shift(-1) / wide).rank(axis=1)",
    "wide_best_in_hindsight": "result = wide[[(wide.iloc[-1] / wide.iloc[-20]).idxmax()]]",
    "panel_next": "result = panel.groupby(level='symbol')['Close'].shift(-1)",
    "panel_rare": "p = panel['Close']\nresult = p.groupby(level='symbol').shift(-1) / p > 1.026",
    "panel_symbol_mean": "result = panel['Close'] - panel.groupby(level='symbol')['Close'].transform('mean')",
    "long_next": "result = long.assign(next=long.groupby('symbol', observed=True)['Close'].shift(-1))",
    "release_used_at_its_stamp": "result = macro.reindex(close.index, method='ffill')",
    "release_used_too_soon": "result = macro.shift(10, freq='D').reindex(close.index, method='ffill')",
    "lagged_frame_next": "result = macro.shift(-1)",
}

CLEAN = {
    "identity": "result = daily",
    "rolling_mean": "result = close.rolling(20).mean()",
    "rolling_zscore": "result = (close - close.rolling(30).mean()) / close.rolling(30).std()",
    "rolling_skew": (
        "result = pd.DataFrame({'skew': close.rolling(30).skew(), 'kurt': close.rolling(30).kurt()})"
    ),
    "rolling_by_time": "result = close.rolling('30D').max()",
    "rolling_corr": "result = ret.rolling(60).corr(daily['Volume'])",
    "rolling_rank": "result = close.rolling(50).rank(pct=True).dropna()",
    "expanding": "result = (close - close.expanding().mean()) / close.expanding().std()",
    "ewm": "result = close.ewm(span=12).mean() - close.ewm(span=26).mean()",
    "shifted": "result = np.sign(ret).shift(1) * ret",
    "crossover": "result = (close.rolling(20).mean() > close.rolling(50).mean()).shift(1)",
    "cumulative": "equity = (1 + ret).cumprod()\nresult = equity / equity.cummax() - 1",
    "rare_boolean": "result = ret > 0.0205",
    "rare_rows_only": "result = close[ret > 0.0205]",
    "text": "result = pd.Series(np.where(ret > 0.0205, 'buy', 'hold'), close.index).astype('category')",
    "ffill": "result = daily['Gappy'].ffill()",
    "float_noise": "result = (close - close.mean()) + close.mean() - close.shift(1)",
    "float32_noise": "c = close.astype('float32')\nresult = c / c.sum() * c.sum()",
    "seeded_noise": "result = ret + np.random.normal(size=len(ret))",
    "dict_with_statistics": "result = {'sharpe': ret.mean() / ret.std(), 'curves': {'equity': ret.cumsum()}}",
    "last_rows": "result = close.rolling(5).mean().tail(30)",
    "newest_first": "result = close.rolling(5).mean()[::-1]",
    "forecast_for_tomorrow": "result = close.rolling(5).mean().shift(1, freq='B')",
    "walk_forward": WALK_FORWARD.format(stop="len(ret)", train_to="start"),
    "walk_forward_whole_blocks": WALK_FORWARD.format(stop="len(ret) - 21", train_to="start"),
    "weekly": "result = close.resample('W').last()",
    "weekly_friday": "result = ret.resample('W-FRI').sum()",
    "weekly_left": "result = ret.resample('W-MON', label='left', closed='left').sum()",
    "month_end": "result = close.resample(pd.offsets.MonthEnd()).ohlc()",
    "month_start": "result = ret.resample('MS').std().dropna()",
    "year_start": "result = ret.resample(pd.offsets.YearBegin()).sum()",
    "by_period": "result = ret.groupby(ret.index.to_period('M')).sum()",
    "last_bar_of_month": "result = close.groupby(close.index.to_period('M')).tail(1)",
    "last_month_on_days": (
        "result = close.resample('MS').last().shift(1).reindex(close.index, method='ffill')"
    ),
    "calendar_days": "result = close.resample('D').ffill()",
    "calendar_days_two_markets": "result = close.resample('D').ffill()\nother = crypto",
    "two_markets": "result = (crypto / close).ffill()",
    "hourly_bars": "result = intraday['Close'].resample('60min').ohlc().dropna()",
    "four_hour_bars": "result = intraday['Close'].resample('240min').last().dropna()",
    "days_of_bars": "result = intraday['Close'].resample('D').last()",
    "dates_of_bars": "result = intraday['Close'].groupby(intraday.index.date).mean()",
    "weeks_of_bars": "result = intraday['Close'].resample('W-FRI').last()",
    "day_so_far": "p = intraday['Close']\nresult = p / p.groupby(p.index.date).cummax()",
    "day_open": "p = intraday['Close']\nresult = p / p.groupby(p.index.date).transform('first')",
    "yesterday_on_bars": (
        "p = intraday['Close']\n"
        "result = p.resample('D').last().dropna().shift(1).reindex(p.index, method='ffill')"
    ),
    "zone_dropped": "result = intraday['Close'].tz_localize(None).diff()",
    "zone_added": "result = close.tz_localize('Asia/Tokyo').diff()",
    "wide_rank": "result = (wide / wide.shift(5)).rank(axis=1, pct=True)",
    "wide_demeaned": "result = wide.sub(wide.mean(axis=1), axis=0)",
    "panel_rank": "result = panel.groupby(level='date')['Close'].rank()",
    "panel_rolling": (
        "result = panel['Close'].groupby(level='symbol').transform(lambda p: p.rolling(5).mean())"
    ),
    "panel_by_symbol": "result = panel.swaplevel().sort_index().groupby(level='symbol').diff()",
    "panel_unstacked": "p = panel['Close'].unstack()\nresult = (p / p.shift(1)).fillna(1).cumprod()",
    "long_resorted": (
        "result = long.assign(move=long.groupby('symbol', observed=True)['Close'].diff())[::-1].sort_index()"
    ),
    "release_used_when_known": "result = macro.shift(20, freq='D').reindex(close.index, method='ffill')",
    "lagged_frame_alone": "result = macro.diff()",
    "lagged_frame_restamped": "result = macro.diff().shift(20, freq='D')",
}

LEAKING |= later_strategies.LEAKING
CLEAN |= later_strategies.CLEAN
