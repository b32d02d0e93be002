"""The placebo check against backtests that do and do not cheat. docs/placebo.md has the long form's rates."""

import collections
import json
import os
import re

import numpy as np
import pandas as pd
import pytest
from checks import backtests, driver, later_backtests
from checks.backtests import generate, job

from harness import shared
from paddock import ingest

SEEDS = int(os.environ.get("PADDOCK_PLACEBO_SEEDS", "0"))
long_form = pytest.mark.skipif(not SEEDS, reason="set PADDOCK_PLACEBO_SEEDS to measure the rates")
SETS = {"tuning": backtests, "later": later_backtests}


def check(code, frames, score, seed=0):
    return driver.check("placebo", *job(code, frames), score=score, seed=seed)


def real_bars():
    return ingest.read(shared("market/daily_ohlcv.csv"))[0]


def test_the_shared_cases():
    frames = {"p": real_bars()}
    for case in map(json.loads, shared("cases/backtests.jsonl").read_text().splitlines()):
        for score in [None, "sharpe"] if case["from_sharpe_alone"] else [None]:
            report = driver.check("placebo", case["code"], frames, score=score)
            assert report["verdict"] == case["verdict"], (case["id"], score, report)


@pytest.mark.parametrize("name", ["slow_crossover", "oversold", "volatility_target", "cross_section"])
def test_a_same_bar_cheat_is_caught_from_its_returns(name):
    report = check(backtests.SAME_BAR[name], generate(0, days=1000), "pnl")
    assert report["verdict"] == "leak" and "its own bar's close: when" in report["reason"]


@pytest.mark.parametrize("name", ["centred_average", "fit_on_everything", "sells_at_the_high", "best_stock"])
def test_a_cheat_is_caught_from_its_number(name):
    report = check(backtests.OTHER_CHEATS[name], generate(0, days=1000), "sharpe")
    assert report["verdict"] == "leak" and report["noise"] > 0.25
    assert re.match(
        r"sharpe scores [\d.]+ on data with no signal, against [\d.]+ on yours; ", report["reason"]
    )


@pytest.mark.parametrize(
    "name",
    ["short_in_logs", "costs_paid_at_the_decision", "stop_loss", "returns_read_as_logs", "monthly_returns"],
)
def test_an_honest_backtest_passes(name):
    report = check(backtests.HONEST[name], generate(0, days=1000), "pnl")
    assert report["verdict"] == "clean" and "last bar" not in report["reason"], report


def test_tuning_is_not_blamed_on_the_last_close():
    assert (
        "to tune on the rows" in check(backtests.OTHER_CHEATS["weekday_means"], generate(0), "pnl")["reason"]
    )


def test_a_plain_cheat_takes_one_round():
    assert check(backtests.SAME_BAR["cross_section"], generate(0, days=1000), "sharpe")["runs"] == 24


def test_a_take_profit_on_bars_that_turn_back_is_no_leak():
    bars = generate(0, days=1000)["p"]
    spiky = bars.assign(High=bars["High"] * 1.01, Low=bars["Low"] / 1.01)
    report = check(backtests.HONEST["take_profit"], {"p": spiky}, "pnl")
    assert report["verdict"] == "clean" and report["noise"] > 1 and "redrawn" in report["reason"]


def worth(cheats):
    """Give each cheat's mean Sharpe ratio on 100 generated markets with no drift."""
    ratios = collections.defaultdict(list)
    for seed in range(1000, 1100):
        for code in cheats:
            source, frames = job(code, generate(seed, drift=0))
            names = {"pd": pd, "np": np, **{name: frame.copy() for name, frame in frames.items()}}
            exec(source, names)
            ratios[code].append(names["sharpe"])
    return {code: np.mean(of_code) for code, of_code in ratios.items()}


def leak_rate(title, named, score, seeds, market=generate):
    """Print and give the share of checks that say `leak`. Each seed has its own market and surrogates."""
    reports = [
        (name, check(code, market(seed), score, seed)) for seed in seeds for name, code in named.items()
    ]
    assert all(report["verdict"] != "unchecked" for _, report in reports)
    leaks = collections.Counter(name for name, report in reports if report["verdict"] == "leak")
    mixed = {name: leaks[name] for name in named if leaks[name] != ("honest" not in title) * len(seeds)}
    runs = np.mean([report["runs"] for _, report in reports])
    print(
        f"\n{title}, from {score}: {leaks.total()} leaks in {len(reports)}, {runs:.0f} reruns each; {mixed}"
    )
    return leaks.total() / len(reports)


@long_form
@pytest.mark.parametrize("which", SETS)
def test_rates_of_cheats(which):
    same_bar, cheats = SETS[which].SAME_BAR, SETS[which].SAME_BAR | SETS[which].OTHER_CHEATS
    worths = worth(cheats.values())
    worthwhile = {name: code for name, code in cheats.items() if worths[code] >= 0.25}
    print(
        "\nworth under 0.4:",
        {name: round(worths[code], 2) for name, code in cheats.items() if worths[code] < 0.4},
    )
    from_number = leak_rate(f"{which} cheats worth 0.25", worthwhile, "sharpe", range(10, 10 + SEEDS))
    from_returns = leak_rate(f"{which} same-bar cheats", same_bar, "pnl", range(10, 10 + SEEDS))
    assert from_number >= 0.98 and from_returns == 1


@long_form
def test_rate_of_borderline_cheats():
    print("\nworth:", worth(backtests.BORDERLINE.values()).values())
    assert leak_rate("borderline cheats", backtests.BORDERLINE, "sharpe", range(10, 10 + 5 * SEEDS)) >= 0.9


@long_form
@pytest.mark.parametrize("which", SETS)
def test_rate_of_false_alarms(which):
    assert leak_rate(f"{which} honest", SETS[which].HONEST, "pnl", range(10, 10 + SEEDS)) < 0.01


@long_form
def test_rate_of_false_alarms_on_real_bars():
    frames = generate(0) | {"p": real_bars()}
    named = {
        f"{which} {name}": code for which, of_set in SETS.items() for name, code in of_set.HONEST.items()
    }
    of_bars = {name: code for name, code in named.items() if "p" in job(code, frames)[1]}
    assert leak_rate("honest on real bars", of_bars, "pnl", range(10, 10 + SEEDS), lambda seed: frames) < 0.01
