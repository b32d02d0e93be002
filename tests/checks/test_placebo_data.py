"""The placebo check on each shape of data and of score, and what its surrogates keep."""

import numpy as np
import pandas as pd
import pytest
from checks import driver
from checks.backtests import generate

from harness import shared
from paddock import ingest
from paddock.codec import layout

DATA = generate(0, days=400)
BARS, WIDE = DATA["p"], DATA["wide"].iloc[:, :3]
CLOSE = BARS["Close"]
RETURNS = "r = p['Close'] / p['Close'].shift() - 1\n"


def check(code, frames=None, **options):
    return driver.check("placebo", code, frames or {"p": BARS}, **options)


def surrogates(frames, lags=None):
    """Give the frames of the first mirrored pair of each kind."""
    stored, args = driver.store(frames), driver.arguments("placebo", frames, lags)
    real = driver.run("result = 1.0", stored, {"checks": ["placebo"]}, {})
    first_round = driver.varied(args, stored, *driver.call("check_step", args, [real, *stored.values()]))
    firsts = [varied for variant, varied in first_round if variant["draw"] < 4]
    return [{name: layout.decode(data) for name, data in varied.items()} for varied in firsts]


def assert_tells_cheat_from_honest(frames, returns):
    code = f"r = {returns}\nresult = pd.DataFrame(np.sign(r).shift(n) * r).mean(axis=1)"
    reports = [check(code, frames, n=shift) for shift in (0, 1)]
    assert [report["verdict"] for report in reports] == ["leak", "clean"], reports
    assert "when the bar of" in reports[0]["reason"]


def change(prices):
    return f"({prices}) / ({prices}).shift() - 1"


@pytest.mark.parametrize(
    ("frames", "returns"),
    [
        ({"spy": CLOSE.rename(None)}, change("spy")),
        ({"p": (BARS * 100).astype(int).iloc[::-1]}, change("p['Close'].sort_index()")),
        (
            {"p": BARS.astype("Float64").rename(columns=lambda name: name[0].lower())},
            change("p['c'].astype(float)"),
        ),
        ({"p": BARS.astype("float32").add_prefix("AAPL.").reset_index()}, change("p['AAPL.Close']")),
        ({"p": pd.concat({"LOW": BARS, "C": BARS * 2}, axis=1).swaplevel(axis=1)}, change("p['Close']")),
        ({"p": WIDE.set_axis(["C", "LOW", "V"], axis=1)}, change("p['V']")),
        ({"p": WIDE.stack().swaplevel().sort_index()}, change("p.unstack(0)")),
        ({"p": DATA["panel"].astype({"date": str})}, change("p.pivot(index='date', columns='symbol')")),
        ({"p": WIDE.to_numpy()}, change("pd.DataFrame(p)")),
        ({"p": DATA["rets"].to_period("D") * 100}, "p"),
        ({"opens": WIDE.shift() * 1.001, "closes": WIDE}, "closes / opens - 1"),
        ({"p": BARS, "returns": CLOSE.pct_change()}, "returns"),
    ],
    ids=range(12),
)
def test_shapes_of_data(frames, returns):
    assert_tells_cheat_from_honest(frames, returns)


@pytest.mark.parametrize(
    ("file", "returns"),
    [
        ("china_a_share_gbk.csv", "p['涨跌幅'] / 100"),
        ("china_a_share_gbk.csv", "p['收盘价'] / p['前收盘'] - 1"),
        ("crypto_epoch_ms.csv", "p['close'] / p['open'] - 1"),
        ("fama_french_factors.csv", "p['Mkt-RF'] + p['RF']"),
        ("fred_dot_missing.csv", change("p['DEXUSEU'].dropna()")),
        ("intraday_tz_offsets.csv", change("p['Adj Close']")),
        ("investing_com_export.csv", "p['Change %']"),
        ("nasdaq_dollar_prices.csv", change("p['Close/Last']")),
        ("panel_long.csv", change("p.pivot(columns='Stock', values='AdjClose')")),
        ("wide_closes_gaps.csv", change("p")),
        ("yahoo_null_rows.csv", change("p['Close']")),
    ],
    ids=range(11),
)
def test_vendors_files(file, returns):
    frame = ingest.read(shared(f"market/{file}"))[0]
    assert_tells_cheat_from_honest({"p": frame.iloc[-1000:]}, returns)


def test_a_surrogate_keeps_sizes_volumes_and_whole_bars():
    bars = BARS.assign(Adj_Close=CLOSE * np.linspace(0.9, 1, len(BARS)), Change=CLOSE.pct_change() * 100)
    simple, mirrored, log, _ = (frames["p"] for frames in surrogates({"p": bars}))
    for surrogate in (simple, mirrored, log):
        assert surrogate["Volume"].equals(bars["Volume"]) and surrogate.index.equals(bars.index)
        body = surrogate[["Open", "Close"]]
        assert (surrogate["High"] >= body.max(axis=1)).all() and (surrogate["Low"] <= body.min(axis=1)).all()
        assert np.allclose(surrogate["Adj_Close"], 0.9 * surrogate["Close"])
        assert np.allclose(surrogate["Change"][1:], surrogate["Close"].pct_change()[1:] * 100)
    real, first, second = (frame["Close"] / frame["Open"] - 1 for frame in (bars, simple, mirrored))
    assert np.allclose(abs(first), abs(real)) and np.allclose(first, -second)
    assert 0.4 < np.isclose(first, real).mean() < 0.6
    assert np.allclose(abs(np.log(log["Close"] / log["Open"])), abs(np.log1p(real)))


def test_symbols_and_frames_share_the_sign_of_a_bar():
    frames = surrogates({"wide": WIDE, "later": WIDE["A"].iloc[100:]})[0]
    signs = (frames["wide"].pct_change() / WIDE.pct_change()).iloc[1:].round(6)
    assert (signs.nunique(axis=1) == 1).all() and set(signs["A"]) == {-1, 1}
    assert np.allclose(frames["later"].pct_change()[1:], frames["wide"]["A"].pct_change()[101:])


def test_ticks_that_share_a_stamp_get_their_own_signs():
    bounce = pd.Series(100 + 0.1 * (np.arange(400) % 2), BARS.index[:100].repeat(4), name="price")
    assert check("r = p.diff()\nresult = float((-r.shift() * r).mean())", {"p": bounce})["verdict"] == "clean"


def test_a_real_edge_is_clean_with_a_small_p_value():
    moves = pd.Series(np.random.RandomState(0).normal(0, 0.01, len(BARS)), BARS.index).ewm(alpha=0.6).mean()
    report = check(
        RETURNS + "result = np.sign(r).shift() * r", {"p": np.exp(moves.cumsum()).to_frame("Close")}
    )
    assert report["verdict"] == "clean" and report["score"] > 3 and report["p_value"] < 0.05


@pytest.mark.parametrize(
    "code",
    [
        "result = p['sentiment'] * p['Close'].pct_change()",
        "result = p['sentiment'] * p['fwd_5']",
        "result = p['next_ret']",
        "result = (p['Close'] + p['Dividends']) / p['Close'].shift() - 1",
    ],
    ids=range(4),
)
def test_what_the_data_truly_foretells_is_no_leak(code):
    close = CLOSE * 1.003 ** np.arange(len(CLOSE))
    columns = {"sentiment": np.sign(close.diff()), "next_ret": close.pct_change().shift(-1)}
    columns |= {"fwd_5": close.pct_change(5).shift(-4), "Dividends": close * 0.005}
    assert check(code, {"p": close.to_frame().assign(**columns)})["verdict"] == "clean"


def test_data_that_is_left_as_it_is_is_named():
    months = pd.date_range("2005-01-01", periods=80, freq="MS")
    frames = {
        "p": BARS.assign(eps=np.arange(400) // 63 + 1.5),
        "cpi": pd.Series(100 * 1.002 ** np.arange(80), months),
        "sectors": pd.Series({"A": "oil"}),
    }
    assert (
        "a leak through cpi, sectors, p['eps'] cannot show" in check(RETURNS + "result = r", frames)["reason"]
    )


@pytest.mark.parametrize(
    ("code", "score", "named"),
    [
        ("result = float(pnl.mean())", None, "result scores"),
        ("result = pnl.to_numpy()", None, "the Sharpe ratio of result "),
        ("result = {'equity': 1e4 * (1 + pnl).cumprod()}", None, "the equity curve result['equity']"),
        ("result = pnl.cumsum().tolist()", None, "the summed returns result "),
        ("result = pd.Series({'Sharpe Ratio': pnl.mean(), 'n': 3})", None, "result['Sharpe Ratio']"),
        ("result = {'returns': r, 'sharpe': pnl.mean()}", None, "result['sharpe']"),
        ("result = {'ic': s.corr(r), 'sharpe': 0.1}", "ic", "result['ic']"),
        ("gain = (1 + pnl).prod() - 1", "gain", "gain scores"),
        ("returns, sharpe = r, pnl.mean()\ndel pnl", None, "sharpe scores"),
        ("p['strategy_returns'] = pnl\ndel pnl", None, "p['strategy_returns']"),
    ],
    ids=range(10),
)
def test_forms_of_score(code, score, named):
    code = RETURNS + "s = np.sign(r).shift(n)\npnl = (s * r).fillna(0)\n" + code
    cheat, honest = (check(code, score=score, n=shift) for shift in (0, 1))
    assert (cheat["verdict"], honest["verdict"]) == ("leak", "clean"), (cheat, honest)
    assert named in cheat["reason"]


@pytest.mark.parametrize(
    ("code", "uncovered"),
    [
        ("sharpe = peek\nresult = pnl", ["sharpe"]),
        (
            "result = {'returns': pnl, 'stats': {'sharpe': peek}, 'ic': 2 * peek, 'n': 3, 'win_rate': 0.5}",
            ["result['stats']['sharpe']", "result['ic']"],
        ),
        ("sharpe = pnl.mean()\nresult = {'returns': pnl, 'sharpe': sharpe}", []),
    ],
    ids=["printed", "other_keys", "none"],
)
def test_a_clean_verdict_names_the_figures_that_it_did_not_judge(code, uncovered):
    report = check(RETURNS + "pnl, peek = np.sign(r).shift() * r, abs(r).mean()\n" + code)
    assert (report["verdict"], report["uncovered"]) == ("clean", uncovered)
    assert all(name in report["reason"] for name in uncovered)


def test_many_honest_series_do_not_hide_a_peeking_number():
    series = "'strategy_returns': pnl, 'returns': pnl, 'equity': (1 + pnl).cumprod()"
    report = check(RETURNS + f"pnl = np.sign(r).shift() * r\nresult = {{{series}, 'sharpe': r[r > 0].sum()}}")
    assert report["verdict"] == "leak" and "result['sharpe']" in report["reason"]


def test_returns_scaled_to_a_volatility_afterwards_are_no_leak():
    report = check(RETURNS + "pnl = np.sign(r).shift() * r\nresult = pnl * 0.01 / pnl.std()")
    assert report["verdict"] == "clean" and "last bar" not in report["reason"]


def test_the_last_bar_is_probed_in_the_frame_that_is_traded():
    assert_tells_cheat_from_honest({"train": BARS[:250], "test": BARS[250:]}, change("test['Close']"))


def test_a_series_of_rank_correlations_is_not_taken_for_returns():
    code = "r = p.pct_change().rank(axis=1) - 4.5\nresult = ((r.shift() * r).mean(axis=1) / 5.25).dropna()"
    assert check(code, {"p": DATA["wide"]})["verdict"] == "clean"


@pytest.mark.parametrize(
    ("code", "options", "reason"),
    [
        ("result = {'n': 1}", {}, "gives no `returns`, `equity` or `sharpe`"),
        ("result = 1.0", {"score": "shrape"}, "'shrape', but the job has no such key or variable"),
        ("result = 'good'", {}, "result is a str"),
        ("result = float('nan')", {}, "result is nan"),
        ("result = np.sign(p['Close'].diff())", {}, "looks like positions"),
        ("win_rate = 0.5", {"score": "win_rate"}, "not about zero"),
        ("result = p['Volume'].mean()", {}, "the same whatever the prices do"),
        (
            f"assert p['Close'].iloc[-1] == {float(CLOSE.iloc[-1])}\nresult = 1.0",
            {},
            "gave no score: AssertionError",
        ),
        (
            "result = 1.0",
            {"frames": {"sales": BARS[["Volume"]]}},
            "no prices or returns were recognised in sales",
        ),
    ],
    ids=range(9),
)
def test_unchecked_says_why(code, options, reason):
    report = check(code, **options)
    assert (report["verdict"], report["p_value"]) == ("unchecked", None) and reason in report["reason"]


def test_the_seed_alone_decides_the_surrogates():
    code = RETURNS + "result = np.sign(r).shift() * r"
    assert check(code, seed=5) == check(code, seed=5, most_bytes=100_000) != check(code, seed=6)
