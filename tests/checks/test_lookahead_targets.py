"""The quick arithmetic behind the choice of cuts, beside plain loops that say what it means."""

import numpy as np
import pandas as pd
import pytest

from paddock_cell.checks.lookahead import extremes
from paddock_cell.checks.lookahead.histories import History
from paddock_cell.checks.lookahead.targets import Weights, spans_of
from paddock_cell.checks.lookahead.timeline import Timeline

TIMELINE = Timeline([(pd.Series(0.0, pd.date_range("2020-01-01", periods=100)), None)])
MOMENTS = TIMELINE.moments[:-1]
WARM = MOMENTS[10]


def hits(times):
    """Marks the moments at which a cut hits a target."""
    times = times[(times >= MOMENTS[0]) & (times < TIMELINE.moments[-1])]
    times = times[times >= min(WARM, times.max(initial=0))]
    return np.isin(np.arange(len(MOMENTS)), MOMENTS.searchsorted(times, "right") - 1)


@pytest.mark.parametrize("seed", range(5))
def test_a_target_gives_its_weight_once_to_each_moment_that_it_holds(seed):
    rng = np.random.default_rng(seed)
    step = int(TIMELINE.step)
    scattered = [MOMENTS[0] + rng.integers(-3 * step, days * step, 60) for days in (8, 30, 105)]
    rows = np.sort(rng.choice(MOMENTS, 150))  # Some come twice, and some are skipped.
    marks = rng.random((4, len(rows))) < [[0], [0.1], [0.9], [1]]
    plain = [*scattered, *(rows[marked] for marked in marks)]
    sizes = rng.random(len(plain))
    weights = Weights(
        list(zip(sizes, [*scattered, *spans_of(rows, marks, MOMENTS)], strict=True)), MOMENTS, TIMELINE
    )
    held = np.array([hits(times) for times in plain])
    assert weights.by_moment() == pytest.approx(sizes @ held)
    assert weights.hit(20) == pytest.approx(0.7 * (sizes * held[:, 20]) @ held)
    assert weights.by_moment() == pytest.approx((sizes * np.where(held[:, 20], 0.3, 1)) @ held)


@pytest.mark.parametrize("rows", [3, 11, 99])
def test_a_threshold_is_aimed_at_where_the_cut_data_would_class_a_row_otherwise(rows):
    numbers = np.random.default_rng(rows).normal(0.2, 1, rows)
    history = History(None, "change", MOMENTS[:rows], numbers)
    with np.errstate(all="ignore"):
        targets = list(extremes.where_thresholds_move(history, set(), MOMENTS))
    cases = [(centred, sigmas) for centred in (0, 1) for sigmas in extremes._SIGMAS]
    for (centred, sigmas), (_, spans) in zip(cases, targets, strict=False):

        def classes(sample, centred=centred, sigmas=sigmas):
            return sample > centred * sample.mean() + sigmas * sample.std(ddof=1)

        ends = range(extremes.FEWEST_ROWS + 1, rows + 1)
        differing = [MOMENTS[n - 1] for n in ends if (classes(numbers[:n]) != classes(numbers)[:n]).any()]
        assert [time for time in MOMENTS if any(a <= time <= b for a, b in spans)] == differing
