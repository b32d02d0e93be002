"""The jobs that are timed, and their generated data. Every system runs the same source text."""

import itertools
from collections.abc import Iterator
from string import Template
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Job(NamedTuple):
    code: str
    params: dict[str, Any] | None = None


NO_OP = "result = None"

_CROSSOVER = Template("""
close = prices["Close"]
fast = close.rolling($fast).mean()
slow = close.rolling($slow).mean()
position = (fast > slow).astype(float).shift(1).fillna(0)
returns = position * close.pct_change().fillna(0)
equity = (1 + returns).cumprod()
result = {
    "sharpe": float(returns.mean() / returns.std() * np.sqrt(252)),
    "max_drawdown": float((equity / equity.cummax() - 1).min()),
}
""")
SMA = _CROSSOVER.substitute(fast=20, slow=50)
SMA_OF_PARAMS = _CROSSOVER.substitute(fast='params["fast"]', slow='params["slow"]')

SIGNAL = """
close = prices["Close"]
result = (close.rolling(20).mean() > close.rolling(50).mean()).astype(float).shift(1)
"""

# Each job gets names and constants of its own: `n` is its number, and `rows` is from 2,400 to 2,519.
KINDS = {
    "groupby": Template("""
bars_$n = prices.iloc[:$rows]
by_month_$n = bars_$n.groupby([bars_$n.index.year, bars_$n.index.month])
result = float(by_month_$n.agg({"Close": "mean", "Volume": "sum"})["Close"].max()) + $n
"""),
    "merge": Template("""
left_$n = prices[["Close"]].reset_index()
right_$n = prices[["Volume"]].iloc[:$rows:3].reset_index()
result = float(left_$n.merge(right_$n, on="Date", how="left")["Volume"].isna().mean()) + $n
"""),
    "resample": Template("""
rules_$n = {"Open": "first", "High": "max", "Low": "min", "Close": "last"}
weekly_$n = prices.iloc[:$rows].resample("W").agg(rules_$n)
result = float((weekly_$n["High"] - weekly_$n["Low"]).median()) + $n
"""),
    "regression": Template("""
returns_$n = np.log(prices["Close"].iloc[:$rows]).diff()
table_$n = pd.concat({f"lag{k}": returns_$n.shift(k) for k in range(6)}, axis=1).dropna()
fit_$n = np.linalg.lstsq(table_$n.iloc[:, 1:].to_numpy(), table_$n["lag0"].to_numpy(), rcond=None)
result = (fit_$n[0] + $n).tolist()
"""),
}


def no_ops() -> Iterator[Job]:
    return itertools.repeat(Job(NO_OP))


def sweep() -> Iterator[Job]:
    """One code, and params that never come twice."""
    for slow in itertools.count(50):
        yield from (Job(SMA_OF_PARAMS, {"fast": fast, "slow": slow}) for fast in range(5, 45))


def of_kind(kind: str, first: int = 0) -> Iterator[Job]:
    """Jobs of which no two have the same code, numbered from `first`."""
    return (Job(KINDS[kind].substitute(n=n, rows=2400 + n % 120)) for n in itertools.count(first))


WITH_IMPORTS = {
    "scipy.stats": """
from scipy import stats
result = float(stats.ttest_1samp(prices["Close"].pct_change().dropna(), 0).pvalue)
""",
    "statsmodels": """
import statsmodels.api as sm
returns = prices["Close"].pct_change().dropna()
model = sm.OLS(returns.iloc[1:].to_numpy(), sm.add_constant(returns.iloc[:-1].to_numpy()))
result = float(model.fit().rsquared)
""",
    "scikit-learn": """
from sklearn.linear_model import Ridge
features = prices[["Open", "High", "Low"]]
result = float(Ridge().fit(features, prices["Close"]).score(features, prices["Close"]))
""",
    "a chart": """
import io
import matplotlib.pyplot as plt
figure, axes = plt.subplots()
axes.plot(prices["Close"].to_numpy())
image = io.BytesIO()
figure.savefig(image, format="png")
plt.close(figure)
result = image.tell()
""",
}

# Each takes time in proportion to `params["steps"]`.
COMPUTING = {
    "interpreted loops": """
def simulate(closes, threshold):
    held, total = False, 0.0
    for before, now in zip(closes, closes[1:]):
        total += now - before if held else 0.0
        held = now > before * threshold
    return total

closes = prices["Close"].tolist()
result = sum(simulate(closes, 1 + k / 1e4) for _ in range(params["steps"]) for k in range(20))
""",
    "pandas calls": """
close = prices["Close"]
result = sum(float(close.rolling(5 + k).std().mean()) for _ in range(params["steps"]) for k in range(15))
""",
    "large arrays": """
values = np.linspace(0, 1, 500_000)
result = sum(float(np.sort(np.sin(values * (1 + step % 10))).sum()) for step in range(params["steps"]))
""",
}

LARGE_VALUE = "result = pd.DataFrame(np.arange(5_000_000, dtype=float).reshape(-1, 10))"
LAST_CELL = "result = float(data.iat[-1, -1])"
GIGABYTE = "state = np.random.default_rng(0).random(2**27)"
ON_FEATURES = """
position = (features[0] < features[10] * 0.8).astype(float).shift(1)
result = float((position * returns).mean() / returns.std() * np.sqrt(252))
"""
SLEEP = "import time; time.sleep(0.2)"


def prices(bars: int = 2520) -> pd.DataFrame:
    """A generated random walk of daily bars."""
    random = np.random.default_rng(7)
    close = 100 * np.exp(np.cumsum(random.normal(0.0003, 0.012, bars)))
    spread = close * random.uniform(0, 0.01, bars)
    columns = {"Open": np.roll(close, 1), "High": close + spread, "Low": close - spread, "Close": close}
    index = pd.DatetimeIndex(pd.bdate_range("2014-01-01", periods=bars).to_numpy(), name="Date")
    return pd.DataFrame(columns | {"Volume": random.integers(10**5, 10**7, bars)}, index=index)


def minute_bars(rows: int) -> pd.DataFrame:
    """Generated bars as a vendor would write them, with prices in cents."""
    random = np.random.default_rng(rows)
    close = 100 * np.exp(np.cumsum(random.normal(0, 0.0005, rows)))
    columns = {"Open": np.roll(close, 1), "High": close * 1.001, "Low": close * 0.999, "Close": close}
    index = pd.date_range("2020-01-01", periods=rows, freq="min", name="Time")
    return pd.DataFrame(columns | {"Volume": random.integers(100, 10**5, rows)}, index=index).round(2)


def table_of(megabytes: float, columns: int = 15) -> pd.DataFrame:
    """Generated floats on a time index, of about that size in all."""
    rows = int(megabytes * 2**20 / 8 / (columns + 1))
    values = np.random.default_rng(rows).random((columns, rows)).T
    index = pd.date_range("2000-01-01", periods=rows, freq="s")
    return pd.DataFrame(values, index=index, columns=[f"c{i}" for i in range(columns)], copy=False)


def features(windows: int) -> str:
    """Code that takes time in proportion to `windows`."""
    return f"""
returns = prices["Close"].pct_change()
ranges = {{n: returns.rolling(20 + n % 40).apply(np.ptp, raw=True) for n in range({windows})}}
features = pd.DataFrame(ranges)
"""
