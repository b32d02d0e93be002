"""paddock.evaluate and the deflated Sharpe ratio, against figures worked out by hand or published."""

import numpy as np
import pandas as pd
import pytest

from paddock.evaluation import Selection, deflated_sharpe, evaluate, selection, yearly_periods

DAYS = pd.bdate_range("2024-01-01", periods=5)
PRICES = pd.Series([100, 110, 99, 108.9, 108.9], DAYS)


def test_a_position_earns_the_next_bar_and_pays_for_each_change():
    result = evaluate(pd.Series([1, 1, -1, 0, 1], DAYS), PRICES, cost_bps=100, periods_per_year=252)
    expected = np.array([0.09, -0.1, -0.12, -0.01])
    pd.testing.assert_series_equal(result.returns, pd.Series(expected, DAYS[1:], name="returns"))
    assert result.total_return == pytest.approx(1.09 * 0.9 * 0.88 * 0.99 - 1)
    assert result.max_drawdown == pytest.approx(0.9 * 0.88 * 0.99 - 1)
    assert result.turnover == pytest.approx(252)
    assert result.sharpe == pytest.approx(expected.mean() / expected.std(ddof=1) * 252**0.5)


def test_a_same_bar_signal_gains_nothing():
    days = pd.bdate_range("2010-01-01", periods=2500)
    returns = pd.Series(np.random.RandomState(0).normal(0, 0.01, len(days)), days)
    result = evaluate(np.sign(returns), (1 + returns).cumprod())
    assert abs(result.sharpe) < 1 and result.periods_per_year == 252


def test_a_longer_lag_waits_longer():
    assert evaluate(pd.Series([1, 0, 0, 0, 0], DAYS), PRICES, lag=2).returns.tolist() == pytest.approx(
        [-0.1, 0, 0]
    )


def test_a_first_loss_is_a_drawdown():
    assert evaluate(pd.Series(-1, DAYS[:1]), PRICES[:2]).max_drawdown == pytest.approx(-0.1)


def test_a_position_stamped_between_bars_waits_for_a_price_to_trade_at():
    positions = pd.Series(True, DAYS[:1] + pd.Timedelta(hours=20))
    assert evaluate(positions, PRICES).returns.tolist() == pytest.approx([-0.1, 0.1, 0])


def test_nothing_is_traded_in_a_gap():
    gappy = PRICES.where(DAYS[1] != DAYS)
    assert evaluate(pd.Series([1, -1, 0, 0, 0], DAYS), gappy).returns.tolist() == pytest.approx(
        [0, -0.01, 0, 0]
    )


def test_symbols_are_matched_by_name_in_wide_frames_and_panels():
    prices = pd.DataFrame({"B": 7.0, "A": PRICES, "C": 1.0})
    positions = pd.DataFrame({"A": 0.5, "B": -0.5}, DAYS)
    for held, closes in [(positions, prices), (positions.stack().swaplevel(), prices.iloc[::-1].stack())]:
        assert evaluate(held, closes).returns.tolist() == pytest.approx([0.05, -0.05, 0.05, 0])


@pytest.mark.parametrize(
    ("positions", "prices", "options", "message"),
    [
        (PRICES, PRICES, {"lag": 0}, "1 or more"),
        (PRICES, PRICES, {"cost_bps": -1}, "zero or more"),
        (PRICES, PRICES - 100, {}, "above zero"),
        (PRICES.reset_index(drop=True), PRICES, {}, "positions must be indexed by time"),
        (PRICES.tz_localize("UTC"), PRICES, {}, "time zone"),
        (pd.concat([PRICES, PRICES]), PRICES, {}, "more than one row"),
        (PRICES, pd.DataFrame({"Open": PRICES, "Close": PRICES}), {}, "one column of prices for each"),
        (PRICES[-1:], PRICES, {}, "early enough"),
        (pd.Series("buy", DAYS), PRICES, {}, "only numbers"),
        (PRICES * np.inf, PRICES, {}, "infinite"),
    ],
    ids=range(10),
)
def test_mistakes_are_refused(positions, prices, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(positions, prices, **options)


@pytest.mark.parametrize(
    ("step", "periods"), [("B", 252), ("D", 365), ("W", 52), ("MS", 12), ("60min", 8766)]
)
def test_periods_in_a_year(step, periods):
    assert yearly_periods(pd.date_range("2000-01-03", periods=300, freq=step)) == pytest.approx(periods)


def test_the_published_deflated_sharpe_ratio():
    ratio = deflated_sharpe(
        2.5, trials=100, variance=0.5, periods=1250, periods_per_year=250, skew=-3, kurtosis=10
    )
    assert ratio == pytest.approx(0.9004, abs=5e-5)


def test_the_best_of_many_noises_is_deflated_and_a_real_edge_is_not():
    days = pd.bdate_range("2015-01-01", periods=1250)
    points = [
        {"returns": pd.Series(row, days)} for row in np.random.RandomState(1).normal(0, 0.01, (60, 1250))
    ]
    best = int(np.argmax([point["returns"].mean() for point in points]))
    lucky = selection([*points, None], best)
    assert lucky.trials == 61 and lucky.sharpe > 0.8 and lucky.deflated_sharpe < 0.8
    assert selection([points[best]], 0).deflated_sharpe > 0.95
    assert selection([*points, points[0]["returns"] + 0.002], 60).deflated_sharpe > 0.99
    assert "best of 61 trials: Sharpe ratio" in str(lucky)


def test_points_without_returns_are_only_counted():
    assert selection([{"sharpe": 1.0}, 2.0, None], 0) == Selection(3)
    assert selection([PRICES, PRICES * 2], 0) == Selection(2)
