"""The jobs that are timed, and their generated data. Every system runs the same source text."""

import numpy as np
import pandas as pd

NO_OP = "result = None"

SMA = """
close = prices["Close"]
fast = close.rolling(20).mean()
slow = close.rolling(50).mean()
position = (fast > slow).astype(float).shift(1).fillna(0)
returns = position * close.pct_change().fillna(0)
equity = (1 + returns).cumprod()
result = {
    "sharpe": float(returns.mean() / returns.std() * np.sqrt(252)),
    "max_drawdown": float((equity / equity.cummax() - 1).min()),
}
"""

OTHER_KINDS = {
    "groupby": """
by_month = prices.groupby([prices.index.year, prices.index.month])
result = float(by_month.agg({"Close": "mean", "Volume": "sum"})["Close"].max())
""",
    "merge": """
left = prices[["Close"]].reset_index()
right = prices[["Volume"]].iloc[::3].reset_index()
result = float(left.merge(right, on="Date", how="left")["Volume"].isna().mean())
""",
    "resample": """
weekly = prices.resample("W").agg({"Open": "first", "High": "max", "Low": "min", "Close": "last"})
result = float((weekly["High"] - weekly["Low"]).median())
""",
    "regression": """
returns = np.log(prices["Close"]).diff()
table = pd.concat({f"lag{k}": returns.shift(k) for k in range(6)}, axis=1).dropna()
result = np.linalg.lstsq(table.iloc[:, 1:].to_numpy(), table["lag0"].to_numpy(), rcond=None)[0].tolist()
""",
}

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

# Interpreted loops, pandas calls and large temporary arrays, in about equal parts.
COMPUTE = """
def simulate(closes, threshold):
    held, total = False, 0.0
    for before, now in zip(closes, closes[1:]):
        total += now - before if held else 0.0
        held = now > before * threshold
    return total

closes = prices["Close"].tolist()
values = np.linspace(0, 1, 500_000)
result = 0.0
for step in range(params["steps"]):
    result += sum(simulate(closes, 1 + k / 1e4) for k in range(20))
    result += sum(float(prices["Close"].rolling(5 + k).std().mean()) for k in range(15))
    result += float(np.sort(np.sin(values * step)).sum())
"""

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
