"""Draws docs/dashboard.png: a scripted search on the generated prices, through a real worker, in Chromium.

Run it as `PADDOCK_TOOLCHAIN=debian scripts/test tests/screenshot.py`. The suite does not collect it.
"""

from harness import ROOT, Queue, Worker
from harness.browser import chromium
from harness.web import Dashboard

FEATURES = """close = prices["Close"]
moves = close.pct_change().fillna(0)

def judge(position):
    returns = position * moves
    sharpe = returns.mean() / returns.std() * 252**0.5
    return {"sharpe": sharpe, "returns": returns}
"""
TREND = """fast, slow = (close.rolling(params[name]).mean() for name in ("fast", "slow"))
signal = (fast > slow).astype(float)
judge(signal.shift(1, fill_value=0))
"""
BREAKOUT = """signal = (close > close.rolling(params["days"]).max().shift(1)).rolling(10).max().fillna(0)
judge(signal.shift(1, fill_value=0))
"""
CALM = """calm = moves.rolling(20).std() < moves.rolling(params["days"]).std()
judge((signal * calm).shift(1, fill_value=0))
"""
SMOOTH = """import matplotlib.pyplot as plt

smooth = close.rolling(params["days"], center=True).mean()
rising = smooth.diff() > 0
result = judge((signal * rising).shift(1, fill_value=0))

equity = (1 + result["returns"]).cumprod()
plt.figure(figsize=(7, 2), layout="tight").gca().plot(equity)
"""
# Each has an iteration, an id, the job that it continues, code and params.
SEARCH = [
    (0, "features", None, FEATURES, {}),
    (1, "trend-5-20", "features", TREND, {"fast": 5, "slow": 20}),
    (1, "trend-20-100", "features", TREND, {"fast": 20, "slow": 100}),
    (1, "breakout-20", "features", BREAKOUT, {"days": 20}),
    (2, "trend-10-50", "features", TREND, {"fast": 10, "slow": 50}),
    (2, "with-volume", "breakout-20", "judge(signal * (prices['volume'] > 0))", {}),
    (3, "calm-60", "trend-10-50", CALM, {"days": 60}),
    (3, "calm-breakout", "breakout-20", CALM, {"days": 120}),
    (4, "smoothed", "trend-10-50", SMOOTH, {"days": 60}),
    (4, "load-rates", "calm-60", "import os", {}),
    (5, "calm-120", "calm-60", CALM, {"days": 120}),
    (5, "calm-250", "calm-60", CALM, {"days": 250}),
]


def run_search(queue):
    assert queue.cli("frame", "put", "generated", ROOT / "examples/data/generated_prices.csv").returncode == 0
    for iteration, job_id, after, code, params in SEARCH:
        checks = ["lookahead", "placebo"] if job_id == "smoothed" else ["lookahead"]
        fields = {"after": after, "check": checks} if after else {"frames": {"prices": "generated"}}
        queue.run(
            code, run="momentum", iteration=iteration, id=job_id, params=params, checkpoint=True, **fields
        )


def test_screenshot(server):
    queue = Queue(server, "research")
    with Worker(queue), Dashboard(queue) as dashboard, chromium() as page, page.emulating(1400, 900):
        run_search(queue)
        page.driver.get(f"{dashboard.url}#run=momentum&job=momentum/smoothed")
        page.wait("#job img")
        page.image_sizes()
        page.driver.save_screenshot(str(ROOT / "docs/dashboard.png"))
