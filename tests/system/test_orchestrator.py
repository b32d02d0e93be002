"""examples/orchestrator, run as a user runs it."""

import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from harness import PADDOCK, ROOT, Worker, wait_for
from harness.machine import PATIENCE_S, environment

FOLDER = ROOT / "examples/orchestrator"


def orchestrate(*flags):
    env = environment({"PYTHONPATH": str(ROOT / "client"), "PADDOCK_BINARY": str(PADDOCK)})
    command = [sys.executable, FOLDER / "orchestrator.py", *flags]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=4 * PATIENCE_S)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_runs_recover_from_rejections_and_leaks_side_by_side(queue):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(orchestrate, "--redis", queue.url, "--queue", queue.name, "--iterations", "3")
        # With no worker yet, runs that took turns would never get past the first job.
        wait_for(lambda: queue.redis.llen(queue.key("in")) == 3, "each run's first job")
        with Worker(queue):
            output = running.result()
    steps = re.findall(r"^(\w+) +\d (\w+)", output, re.MULTILINE)
    assert {run: [outcome for name, outcome in steps if name == run] for run, _ in steps} == {
        "trend": ["rejected", "leak", "clean"],
        "momentum": ["leak", "clean", "clean"],
        "reversion": ["rejected", "leak", "clean"],
    }

    close = pd.read_csv(ROOT / "examples/data/generated_prices.csv", index_col="Date", parse_dates=True).Close
    returns = (close > close.rolling(20).mean()).astype(float).shift(1) * close.pct_change()
    known, later = (r.mean() / r.std() * 252**0.5 for r in (returns[:"2022"], returns["2023":].iloc[1:]))
    assert f"trend: Sharpe {known:.2f} until 2022-12-31, and {later:.2f} after" in output


def test_with_no_url_it_starts_its_own_worker_and_scores_no_leak():
    output = orchestrate("--iterations", "1")
    assert "scripted stand-in" in output and "0 leak" in output
    assert output.count("no usable strategy") == 3


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["a\nb\nc", "status: rejected\nevents:\n- line 2: no"], "a\nc"),
        (["x.shift(-1)", "status: ok\nlook-ahead check: leak"], "x"),
        (["x.shift(-1)", "status: error"], "x.shift(-1)"),
        (["window = 8", "Sharpe ratio: 0.1", "window = 16", "Sharpe ratio: 0.2"], "window = 32"),
        (["window = 8", "Sharpe ratio: 0.1", "window = 16", "Sharpe ratio: -0.2"], "window = 4"),
    ],
)
def test_the_stand_in_goes_by_the_feedback(turns, expected):
    stand_in = runpy.run_path(FOLDER / "scripted_model.py")["scripted_stand_in"]
    assert stand_in([{"content": text} for text in ["task", *turns]]) == expected
