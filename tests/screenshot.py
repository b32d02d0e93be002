"""Draws docs/dashboard.png: scripted jobs on the generated prices, through a real worker, in Chromium.

Run it as `PADDOCK_TOOLCHAIN=debian scripts/test tests/screenshot.py`. The suite does not collect it.
"""

import random
import time

from harness import ROOT, Queue, Worker
from harness.browser import chromium
from harness.web import Dashboard

CROSSOVER = (ROOT / "examples/sma_cross.py").read_text()
SHOWN = """import matplotlib.pyplot as plt

close = prices["Close"]
try:
    rates = pd.read_csv(params["rates"])
except OSError:
    rates = None
held = (close > close.rolling(50).mean()).shift(1, fill_value=False)
equity = (1 + close.pct_change().fillna(0) * held).cumprod()
plt.figure(figsize=(7, 1.9), layout="tight").gca().plot(equity)
result = round(equity.iloc[-1], 3)
"""
MISTAKES = [
    {"code": "import os\nos.listdir()"},
    {"code": "eval('prices')"},
    {"code": "prices['close'].mean()"},
    {"code": "pd.read_csv(params['rates'])"},
    {"code": "getattr(prices, params['field'])"},
]
FAULTS = {
    (1, "momentum"): {"code": "np.ones((40_000, 40_000))"},
    (2, "pairs"): {"code": "while True:\n    pass", "limits": {"wall_s": 0.3}},
    (3, "volatility"): {"code": "prices['Close'].shift(-1)", "check": ["lookahead"]},
}
# Stops the refreshing, and takes this machine's name and folder out of the picture.
FREEZE = """
window.fetch = () => new Promise(() => {});
return new Promise((resolve) => setTimeout(resolve, 1000)).then(() => {
  document.querySelector("#workers td.name").textContent = "worker-1";
  document.querySelector(".note code").textContent = "/data/rates.csv";
});
"""


def run_study(queue, common):
    chance = random.Random(1)
    for iteration in range(4):
        for run in "pairs", "volatility", "momentum":
            jobs = [
                chance.choice(MISTAKES) if chance.random() < 0.4 / (1 + iteration) else {"code": CROSSOVER}
                for _ in range(chance.randint(8, 18))
            ]
            jobs += [FAULTS[iteration, run]] if (iteration, run) in FAULTS else []
            sent = []
            for number, job in enumerate(jobs):
                sent.append(
                    queue.submit(
                        **job, **common, run=run, iteration=iteration, id=f"try-{iteration}-{number}"
                    )
                )
                time.sleep(chance.expovariate(4))
            for job in sent:
                queue.reply(job)


def test_screenshot(server, tmp_path):
    rates = tmp_path / "rates.csv"
    rates.write_text("rate\n0.01\n")
    common = {"frames": {"prices": "generated"}, "params": {"rates": str(rates), "field": "__globals__"}}
    queue = Queue(server, "research")
    with Worker(queue, slots=4), Dashboard(queue) as dashboard, chromium(1400, 1380) as page:
        assert (
            queue.cli("frame", "put", "generated", ROOT / "examples/data/generated_prices.csv").returncode
            == 0
        )
        assert queue.run(SHOWN, **common, run="momentum", iteration=3, id="equity-curve")["status"] == "ok"
        run_study(queue, common)
        page.driver.get(dashboard.url)
        page.open_job("equity-curve")
        page.image_sizes()
        page.driver.execute_script(FREEZE)
        page.driver.save_screenshot(str(ROOT / "docs/dashboard.png"))
