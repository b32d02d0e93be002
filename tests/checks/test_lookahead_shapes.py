"""The look-ahead check on the shapes that real code returns, and what it says that it covered."""

import numpy as np
import pandas as pd
import pytest
from checks import driver
from checks.strategies import generate

from paddock.codec import window

DATA = generate(0)
DAILY = DATA["daily"].iloc[:200, :2]
FRAMES = {
    "daily": DAILY,
    "candles": DAILY.tz_localize("UTC").reset_index(),
    "dated": DAILY.assign(day=DAILY.index.date).reset_index(drop=True),
    "stocks": DATA["panel"].reset_index(),
}


def check(code, **options):
    frames = {name: frame for name, frame in FRAMES.items() if name in code}
    return driver.check("lookahead", code, frames, **options)


@pytest.mark.parametrize(("shift", "verdict"), [(1, "clean"), (-1, "leak")])
@pytest.mark.parametrize(
    "code",
    [
        "candles.loc[candles['Close'].shift(n) > candles['Close'], 'enter_long'] = 1\nresult = candles",
        "result = dated.assign(up=dated['Close'].shift(n) > dated['Close'])",
        "result = candles['Close'].shift(n)",
        "result = {'signal': daily['Close'].shift(n).tolist()}",
        "result = daily.shift(n).to_numpy()",
        "result = stocks.assign(x=stocks.groupby('symbol')['Close'].shift(n)).sort_values('symbol')",
        "result = stocks.groupby('symbol')['Close'].shift(n).to_numpy()",
        "signal = np.sign(daily['Close'].diff(n))",
        "candles['Position'] = np.where(candles['Close'].diff(n) > 0, 1, 0)",
        "positions = (daily['Close'].diff(n) > 0).to_numpy()\nresult = 1.5",
        "equity = (1 + daily['Close'].pct_change() * (daily['Close'].diff(3 * n) > 0)).cumprod()",
        "signal = daily['Close'].diff(n) > 0\nresult = {'close': daily['Close'], 'sharpe': signal.mean()}",
    ],
    ids=range(12),
)
def test_a_shape_is_judged(code, shift, verdict):
    report = check(code, n=shift)
    assert report["verdict"] == verdict, report


def test_a_score_beside_an_honest_series_is_named_as_not_covered():
    report = check(
        "r = daily['Close'].diff()\nresult = {'up': r > 0, 'sharpe': r.shift(-1).abs().mean(), 'by': 'me'}"
    )
    assert (report["covered"], report["uncovered"]) == (["result['up']"], ["result['sharpe']"])
    assert report["reason"].startswith(
        "this covers only result['up']; result['sharpe'] may still use later rows"
    )


def test_a_value_that_is_covered_whole_needs_no_reason():
    report = check("signal = daily['Close'].shift(-1)\nresult = daily['Close'].diff()")
    assert [report[key] for key in ("verdict", "reason", "covered", "uncovered")] == [
        "clean",
        None,
        ["result"],
        [],
    ]


def test_a_leak_in_a_variable_names_it():
    report = check("candles['signal'] = candles['Close'].shift(-1)")
    assert report["column"] == "signal" and report["reason"].startswith("candles['signal'] at ")


@pytest.mark.parametrize(
    "label",
    [
        "y = daily['Close'].shift(-1) > daily['Close']",
        "daily['target'] = future_signal = daily['Close'].shift(-1)",
        "daily['Signal'] = daily['Close'].shift(-1) > daily['Close']\ny = daily['Signal']",
        "signals = pd.DataFrame({'A': daily['Close'], 'label': daily['Close'].shift(-1)})",
    ],
    ids=range(4),
)
def test_labels_are_never_judged(label):
    report = check(label + "\nposition = daily['Close'].diff() > 0")
    assert report["verdict"] == "clean" and "position" in report["covered"], report


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("y = daily['Close'].shift(-1)", "no time index"),
        (
            "result = candles.assign(pnl=candles['Close'].diff(-5)).iloc[np.arange(14) ** 2]",
            "no time index",
        ),
        (
            "result = stocks.sort_values(['symbol', 'date'])['Close'].to_numpy()",
            "may not be in the frame's order",
        ),
        (
            "d = daily.assign(y=daily['Close'].shift(-1)).dropna()\nsignal = d['Close'].diff() > 0",
            "no label yet",
        ),
        (
            "equity = (np.sign(daily['Close'].diff()) * daily['Close'].diff().shift(-1)).cumsum()",
            "needs the next",
        ),
        ("signal = daily['Close'].iloc[len(daily) // 2:].diff() > 0", "split at a share"),
    ],
    ids=range(6),
)
def test_honest_code_that_cannot_be_judged_is_not_accused(code, reason):
    report = check(code)
    assert report["verdict"] == "unchecked" and reason in report["reason"], report


def test_a_frames_own_signal_column_proves_nothing():
    assert driver.check("lookahead", "pass", {"p": DAILY.assign(signal=1.0)})["verdict"] == "unchecked"


def test_a_value_that_cannot_be_sent_leaves_the_variables_to_judge():
    assert check("signal = daily['Close'].shift(-1)\nresult = object()")["verdict"] == "leak"


def test_variants_may_be_written_one_at_a_time():
    code = "result = daily['Close'].shift(-1)"
    assert check(code, most_bytes=1) == check(code)


def test_a_window_reads_a_column_of_dates():
    table = pd.DataFrame({"note": ["a", "b", "c"], "day": [None, *DAILY.index.date[:2]], "x": np.arange(3)})
    assert window.cut(table, until=str(DAILY.index[0].date()))["x"].tolist() == [1]
    # A column of datetime64 wins, wherever it stands.
    assert window.cut(table.assign(at=DAILY.index[:3]), until=str(DAILY.index[0].date()))["x"].tolist() == [0]
