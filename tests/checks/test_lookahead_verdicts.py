"""The look-ahead check's verdicts, with `exec` in the place of cells."""

import itertools
import os

import numpy as np
import pandas as pd
import pytest
from checks import driver
from checks.strategies import CLEAN, LEAKING, generate, job

SEEDS = range(int(os.environ.get("PADDOCK_LOOKAHEAD_SEEDS", "1")))
KNOWN_MISSES = {("two_days_ahead_veto", 1), ("outliers_dropped", 2)}


def check(code, frames, lags=None, **names):
    return driver.check("lookahead", code, frames, lags, **names)


@pytest.fixture(scope="module")
def daily():
    return {"daily": generate(0)["daily"]}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", LEAKING)
def test_a_leak_is_caught(name, seed, request):
    if (name, seed) in KNOWN_MISSES:
        request.applymarker(pytest.mark.xfail(reason="none of the cuts shows it"))
    report = check(*job(LEAKING[name], seed))
    assert report["verdict"] == "leak", report


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", CLEAN)
def test_clean_code_passes(name, seed):
    report = check(*job(CLEAN[name], seed))
    assert report["verdict"] == "clean", report


@pytest.mark.parametrize(
    ("code", "seed"),
    [
        (LEAKING["rare_veto_in_busy_signal"], 4),  # it changes one row
        (LEAKING["rare_exit"], 2),  # the signal is off anyway before the six largest falls
        (LEAKING["divided_by_max"], 6),  # the highest close is the 35th
        ("result = close > 0.95 * close.max()", 6),
        ("result = ret < -2.5 * ret.std()", 1),  # only cuts in the first 17 rows show it
        ("move = close.diff(10)\nresult = move > 2 * move.std()", 19),
    ],
)
def test_a_leak_that_few_cuts_show_is_caught(code, seed):
    assert check(*job(code, seed))["verdict"] == "leak"


@pytest.mark.parametrize(
    ("code", "was", "became"),
    [
        ("result = daily['Close'].shift(-1) > 0", "True", "False"),
        ("result = (daily.shift(-1) > 0).astype('boolean')", "True", "False"),
        ("result = (daily['Close'] < 0).shift(-1)", "False", "missing"),
        ("result = (daily['Close'].shift(-1) > 0).astype(int)", "1", "0"),
    ],
)
def test_a_reason_shows_booleans_as_booleans(daily, code, was, became):
    assert f"is {was} with all the data, but {became} with" in check(code, daily)["reason"]


def test_a_leak_names_its_first_time_and_column(daily):
    code = "result = {'table': daily[['Close', 'Volume']].astype(float)}\n"
    report = check(code + "result['table'].loc['2020-06-01':, 'Volume'] = len(daily)", daily)
    assert (report["first"], report["column"], report["cuts"]) == ("2020-06-01T00:00:00", "Volume", 16)
    assert "result['table']['Volume'] at 2020-06-01T00:00:00 is 588 with all the data" in report["reason"]


def test_a_series_is_named_by_its_key_or_else_its_name(daily):
    assert check("result = {'signal': daily['Close'].shift(-1)}", daily)["column"] == "signal"
    assert check("result = daily['Close'].shift(-1)", daily)["column"] == "Close"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("result = daily['Close'].mean()", "no time index"),
        ("result = daily['Close'].shift(-1).to_numpy()[20:]", "no time index"),
        ("result = daily.iloc[:0]", "no time index"),
        ("result = daily.tail(1)", "no row before"),
        ("result = daily['Close'] * np.nan", "nothing but missing"),
        ("result = daily['Close'] + next(counter)", "differs from itself"),
        ("result = {'a': daily, 'b': daily + next(counter)}", "differs from itself"),
        ("result = daily['Close'] / daily['Close'].iloc[587]", "IndexError"),
    ],
)
def test_unchecked_says_why(daily, code, reason):
    report = check(code, daily, counter=itertools.count())
    assert report["verdict"] == "unchecked"
    assert reason in report["reason"]


def test_frames_without_times_are_left_whole(daily):
    weights = {"weights": pd.Series([2.0], ["Close"]), "matrix": np.eye(2)}
    assert check("result = daily['Close'] * weights['Close']", daily | weights)["verdict"] == "clean"
    assert "no frame with times" in check("result = weights", weights)["reason"]


def test_code_that_needs_most_of_the_history_is_judged_on_the_late_cuts(daily):
    report = check("assert len(daily) > 330\nresult = daily['Close'].diff() > 0", daily)
    assert report["verdict"] == "clean" and 4 <= report["cuts"] < 8


def test_a_few_failed_reruns_are_noted_and_not_counted(daily):
    report = check("assert len(daily) > 210\nresult = daily", daily)
    assert report["verdict"] == "clean"
    assert f"{12 - report['cuts']} of 12 reruns" in report["reason"]
