"""A sweep that is sorted by a score says how many trials it ran, and deflates the best."""

import numpy as np
import pandas as pd
import pytest

import paddock

CODE = """
draws = np.random.default_rng(params['n']).normal(0.0004, 0.01, 500)
returns = pd.Series(draws, pd.bdate_range('2020-01-01', periods=500)) * (params['n'] / params['n'])
result = {'sharpe': returns.mean() / returns.std() * 252**0.5, 'returns': returns}
"""


def expected():
    """The best of the points 1 to 5, its Sharpe ratio and the deflated one. Point 0 fails, and is a trial."""
    returns = {n: np.random.default_rng(n).normal(0.0004, 0.01, 500) for n in range(1, 6)}
    ratios = pd.Series({n: each.mean() / each.std(ddof=1) * 252**0.5 for n, each in returns.items()})
    best = returns[ratios.idxmax()]
    standard = (best - best.mean()) / best.std()
    shape = {"skew": (standard**3).mean(), "kurtosis": (standard**4).mean()}
    deflated = paddock.deflated_sharpe(ratios.max(), trials=6, variance=ratios.var(), periods=500, **shape)
    return ratios.idxmax(), ratios.max(), deflated


def test_from_python(served):
    best, sharpe, deflated = expected()
    with paddock.connect(served.url, queue=served.name) as client:
        replies = client.sweep(CODE, {"n": range(6)})
    ranking = replies.rank("sharpe")
    assert (ranking.best.params, ranking.trials) == ({"n": best}, 6)
    assert ranking.deflated_sharpe == pytest.approx(deflated)
    assert ranking.table["n"].iloc[[0, -1]].tolist() == [best, 0]
    for shown in (repr(ranking), ranking._repr_html_()):
        assert f"best of 6 trials: Sharpe ratio {sharpe:.2f}, deflated Sharpe ratio {deflated:.2f}" in shown
    assert replies.rank("sharpe", lowest=True).best.value["sharpe"] == ranking.table["sharpe"].min()
    for column, problem in [("sharp", "there is no column 'sharp'"), ("status", "no point has a number")]:
        with pytest.raises(ValueError, match=problem):
            replies.rank(column)


def test_from_the_command_line(served):
    _, sharpe, deflated = expected()
    done = served.cli("sweep", "-c", CODE, "--grid", "n=0..5", "--sort", "-sharpe", "--csv")
    assert f"best of 6 trials: Sharpe ratio {sharpe:.2f}, deflated Sharpe ratio {deflated:.2f}" in done.stderr
    assert len(done.stdout.splitlines()) == 7


@pytest.mark.parametrize(("column", "is_score"), [("-value", True), ("n", False)])
def test_a_score_without_returns_gives_the_count_alone(served, column, is_score):
    done = served.cli("sweep", "-c", "params['n']", "--grid", "n=1..3", "--sort", column)
    assert ("best of 3 trials; give each point's `returns`" in done.stderr) == is_score


def test_a_best_point_that_leaks_is_said_to(served):
    code = "r = p.shift(params['by']).dropna()\n{'sharpe': -params['by'], 'returns': r}"
    warning = "a check found a leak in the best point"
    with paddock.connect(served.url, queue=served.name) as client:
        client.put_frame("wave", pd.Series(np.sin(np.arange(60)), pd.bdate_range("2020", periods=60)))
        replies = client.sweep(code, {"by": [-1, 1]}, frames={"p": "wave"}, check=["lookahead"])
    assert warning in repr(replies.rank("sharpe"))
    assert warning not in repr(replies.rank("sharpe", lowest=True))
    flags = ("--frame", "p=wave", "--check", "lookahead", "--sort", "-sharpe")
    assert warning in served.cli("sweep", "-c", code, "--grid", "by=-1,1", *flags).stderr
