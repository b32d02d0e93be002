"""The job examples, run on the data that ships with them."""

import runpy

import numpy as np
import pandas as pd
import pytest

from harness import ROOT
from paddock.codec import layout

EXAMPLES = ROOT / "examples"
PRICES = pd.read_csv(EXAMPLES / "data/generated_prices.csv", index_col="Date")
FRAMES = {"prices": "example_prices", "panel": "example_panel"}


@pytest.fixture(scope="module")
def run(served):
    for name, stored in FRAMES.items():
        put = served.cli("frame", "put", stored, EXAMPLES / f"data/generated_{name}.csv")
        assert put.returncode == 0, put.stderr

    def run_example(name, frame, **fields):
        reply = served.run((EXAMPLES / name).read_text(), frames={frame: FRAMES[frame]}, **fields)
        assert (reply["status"], reply["stderr"], reply["events"]) == ("ok", "", []), reply["error"]
        return reply

    return run_example


def test_the_data_is_what_its_generator_writes(tmp_path):
    runpy.run_path(EXAMPLES / "data/generate.py")["write"](tmp_path)
    for name in FRAMES:
        file = f"generated_{name}.csv"
        assert (tmp_path / file).read_bytes() == (EXAMPLES / "data" / file).read_bytes()


@pytest.mark.parametrize(("params", "fast", "slow"), [({}, 20, 50), ({"fast": 5, "slow": 30}, 5, 30)])
def test_sma_cross_agrees_with_a_plain_loop(run, params, fast, slow):
    close = PRICES["Close"].to_numpy()
    returns = np.zeros(len(close) - 1)
    for day in range(slow, len(close)):
        if close[day - fast : day].mean() > close[day - slow : day].mean():
            returns[day - 1] = close[day] / close[day - 1] - 1
    equity = (1 + returns).cumprod()
    assert run("sma_cross.py", "prices", params=params)["value"] == pytest.approx(
        {
            "sharpe": returns.mean() / returns.std(ddof=1) * 252**0.5,
            "max_drawdown": (equity / np.maximum.accumulate(equity) - 1).min(),
        }
    )


def test_factor_ic_finds_the_planted_momentum_without_looking_ahead(run):
    reply = run("factor_ic.py", "panel", check=["lookahead"])
    assert reply["value"]["t_statistic"] > 2
    assert reply["lookahead"]["verdict"] == "clean"


def test_walk_forward_does_not_look_ahead(run):
    reply = run("walk_forward.py", "prices", check=["lookahead"])
    traded = layout.decode(reply["value"]["traded"].data)
    assert len(traded) == len(PRICES) - 252
    assert reply["lookahead"]["verdict"] == "clean"


def test_equity_chart_comes_back_as_a_png(run):
    pytest.importorskip("matplotlib")
    reply = run("equity_chart.py", "prices")
    held = PRICES["Close"].iloc[-1] / PRICES["Close"].iloc[0]
    assert reply["value"]["final_equity"]["Buy and hold"] == pytest.approx(held)
    assert [data[:4] for data in reply["artifacts"].values()] == [b"\x89PNG"]
