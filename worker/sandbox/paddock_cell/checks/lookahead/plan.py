"""Choose the cuts. Each costs a rerun, and many leaks show only at particular rows.

Each kind of leak gives a target: a weighted set of times, at any one of which a cut would expose it.
Cuts are picked greedily to hit the most weight, and a target that has been hit weighs less from then on.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from . import extremes, histories
from .histories import MAX_COLUMNS, History, at_most
from .outputs import Output
from .targets import Target, Weights
from .timeline import DAY, TimedFrame, Timeline

NO_TIME_INDEX = (
    "the value has no time index; return the signal or the positions as a Series or DataFrame "
    "indexed by time, alone or in a dict, or keep them in a variable called `signal` or `positions`"
)
CUTS = 12
CUTS_OF_A_SIGNAL = 16  # A signal gets more cuts, because a leak may change only a few of its rows.
_SPREAD = ((0.05, 0.1), (0.15, 0.35), (0.35, 0.6), (0.6, 0.85), (0.85, 1.0))
_APART = 0.5  # the weight that a cut gains by lying far from the other cuts


def choose_cuts(outputs: list[Output], timeline: Timeline) -> dict[str, Any]:
    if not timeline.frames:
        return {"reason": "the job has no frame with times, so there is nothing to cut"}
    if not outputs:
        return {"reason": NO_TIME_INDEX}
    moments = _useful_moments(outputs, timeline)
    if not len(moments):
        return {"reason": "the value has no row before the frames' last one; return its whole history"}
    targets = [(1.0, moments[int(low * len(moments)) : int(high * len(moments))]) for low, high in _SPREAD]
    targets += _intraday_targets(moments, timeline)
    targets += _capped([target for output in outputs for target in _value_targets(output)], 12)
    targets += _capped(
        [
            target
            for output in outputs
            if output.is_periodic(timeline)
            for target in _period_targets(output, timeline)
        ],
        6,
    )
    targets += _capped([target for frame in timeline.frames for target in _frame_targets(frame, timeline)], 6)
    values = at_most([history for output in outputs for history in histories.of_output(output)], MAX_COLUMNS)
    data = [history for frame in timeline.frames for history in histories.of_frame(frame)]
    with np.errstate(all="ignore"):
        targets += _extreme_targets(data, values)
        of_signals = _signal_targets(moments, data, values)
    cuts = _pick(moments, targets + of_signals, timeline, CUTS_OF_A_SIGNAL if of_signals else CUTS)
    return {"cuts": cuts}


def _extreme_targets(data: list[History], values: list[History]) -> list[Target]:
    data = at_most(data, MAX_COLUMNS)
    return [
        *_capped([target for history in data for target in extremes.before_large_moves(history)], 8),
        *_capped([target for history in data + values for target in extremes.before_records(history)], 15),
    ]


def _signal_targets(moments: np.ndarray, data: list[History], values: list[History]) -> list[Target]:
    """Give targets for signals. A value that varies freely gets none: any cut shows its leaks."""
    streaks, firings = extremes.streaks(values, data), extremes.firing_counts(values)
    if not streaks and not firings:
        return []
    thresholds = [
        target
        for history in at_most(data, 6)
        for target in extremes.where_thresholds_move(history, firings, moments)
    ]
    early = moments[extremes.FEWEST_ROWS : 3 * extremes.FEWEST_ROWS]
    return [*streaks, *_capped(thresholds, 30), (2.5, early)]


def _useful_moments(outputs: list[Output], timeline: Timeline) -> np.ndarray:
    """Give the times at which a cut withholds something and still leaves a row of the value to compare."""
    moments = timeline.moments
    first = max(int(moments.searchsorted(min(output.due[0] for output in outputs), "right")) - 1, 0)
    last = moments.searchsorted(max(output.due[-1] for output in outputs), "right")
    moments = moments[first : last + 1]
    return moments[moments < max(frame.known[-1] for frame in timeline.frames)]


def _capped(targets: list[Target], most: float) -> list[Target]:
    """Scale weights down so that a wide table cannot take every cut."""
    targets = [target for target in targets if len(target[1])]
    total = sum(weight for weight, _ in targets)
    return [(weight * min(1.0, most / total), times) for weight, times in targets]


def _intraday_targets(moments: np.ndarray, timeline: Timeline) -> list[Target]:
    """Aim early in a day, where a cut withholds most of that day's bars."""
    if timeline.step >= DAY / 2:
        return []
    days = (
        pd.to_datetime(moments - timeline.lag, utc=True)
        .tz_convert(timeline.zone or "UTC")
        .tz_localize(None)
        .floor("D")
        .asi8
    )
    since_open = np.arange(len(days)) - days.searchsorted(days)
    to_close = days.searchsorted(days, "right") - np.arange(len(days))
    return [(2.0, moments[since_open < to_close / 2])]


def _value_targets(output: Output) -> Iterator[Target]:
    order = _by_symbol(output)
    due = output.due[order]
    for column in at_most(list(output.columns.values()), MAX_COLUMNS):
        numbers = histories.as_numbers(column[order])
        present = np.flatnonzero(np.isfinite(numbers))
        if len(present) > 1:
            yield from _column_targets(numbers[present], due[present])
        # A value that is NaN until the signal fires.
        yield 1.0, due[present[1:][np.diff(present) > 1]]


def _by_symbol(output: Output) -> np.ndarray:
    """Order a panel's rows so that each symbol's follow one another."""
    return np.lexsort([output.start, *(pd.factorize(key)[0] for key in histories.symbol_keys(output))])


def _column_targets(numbers: np.ndarray, due: np.ndarray) -> Iterator[Target]:
    changed = np.append(False, numbers[1:] != numbers[:-1])
    if not changed.any():
        return
    # A signal that peeks ahead falls back to its resting value when the next row is withheld.
    values, counts = np.unique(numbers, return_counts=True)
    if changed.mean() < 0.7 or len(values) <= 10:
        resting = numbers == values[counts.argmax()]
        onset = changed & ~np.append(False, changed[:-1])
        yield 3.0, due[changed & ~resting & (onset | np.append(False, resting[:-1]))]
        yield 1.0, due[changed & resting]
        # A rare veto on an honest signal interrupts it for one row.
        blip = changed & np.append(changed[1:], False)
        yield from ((2.0, due[blip & side]) for side in (resting, ~resting))
        if len(values) <= 5:  # long, short and flat may each have a rule of their own
            yield from ((1.0, due[changed & (numbers == value)]) for value in values)
    if len(values) > 10:
        # bfill repeats the next row's value, in gaps and over a window's warm-up.
        repeated = np.append(~changed[1:], False) & (numbers != 0)
        yield 1.5, due[changed & repeated]
        if repeated[0] and numbers[0] != round(numbers[0]):
            yield 1.5, due[changed.argmax() - 2 :][:1]
        # A rare term in a busy column shows as its largest jumps.
        jumps = abs(np.diff(numbers / 2, prepend=numbers[0] / 2))
        yield 0.7, due[jumps >= np.quantile(jumps, 0.99)]


def _period_targets(output: Output, timeline: Timeline) -> Iterator[Target]:
    """Aim at the ends of periods, where nothing is excused, and inside them, to see which end is stamped."""
    stamps = output.stamps
    yield 2.0, stamps[1:] - 1
    yield (
        2.0,
        stamps[np.isin(stamps, timeline.moments)] - 1,
    )  # withholds the bar that the next row is stamped with
    yield 1.0, stamps[:-1] + np.diff(stamps) // 2
    yield 2.0, np.unique(output.due)


def _frame_targets(frame: TimedFrame, timeline: Timeline) -> Iterator[Target]:
    if frame.lag > timeline.lag:  # the last moment at which using a row is too early
        yield 4.0, frame.known - 1
    order = np.argsort(frame.known_by_row, kind="stable")
    known = frame.known_by_row[order]
    for column in histories.columns_of(frame):
        absent = column.isna().to_numpy()
        if absent.any():  # the last row of each gap, which bfill and interpolate fill from the future
            absent = absent[order]
            yield 1.5, known[:-1][absent[:-1] & ~absent[1:]]


def _pick(moments: np.ndarray, targets: list[Target], timeline: Timeline, count: int) -> list[int]:
    weights = Weights(targets, moments, timeline)
    # Ties are broken at random, though alike on every run, so that cuts share no weekday or hour.
    score = np.random.RandomState(0).random_sample(len(moments)) * 1e-6 + weights.by_moment()
    places = np.arange(len(moments))
    chosen = []
    apart = np.ones(len(moments))  # from the nearest cut, where 1 is as far as evenly spread cuts would be
    for _ in range(min(count, len(moments))):
        best = int((score + _APART * apart).argmax())
        apart = np.minimum(apart, abs(places - best) * count / len(moments))
        chosen.append(int(moments[best]))
        score[best] = -np.inf
        score -= weights.hit(best)
    return sorted(chosen)
