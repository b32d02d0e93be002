"""Choose the cuts. Each costs a rerun, and many leaks show only at particular rows.

Cuts are picked greedily to meet the most needs, and a need that is met counts for less from then on.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from . import extremes, histories
from .clock import DAY, Clock, Source, distinct
from .extremes import Need
from .histories import MAX_COLUMNS, History, some
from .tracks import NO_TIME_INDEX, Track, tracks_in

CUTS = 12
CUTS_OF_A_SIGNAL = 16  # in which a leak can hide in a few rows
_SPREAD = ((0.05, 0.1), (0.15, 0.35), (0.35, 0.6), (0.6, 0.85), (0.85, 1.0))
_WARM_UP = 0.1  # the share of the history before which code often has too few rows to run
_APART = 0.5  # what it is worth that a cut lies far from the others
_MET = 0.3  # what is left of a need's weight each time that it is met


def choose_cuts(value: Any, clock: Clock) -> dict[str, Any]:
    if not clock.sources:
        return {"reason": "the job has no frame with times, so there is nothing to cut"}
    tracks = list(tracks_in(value, clock).values())
    if not tracks:
        return {"reason": NO_TIME_INDEX}
    moments = _useful_moments(tracks, clock)
    if not len(moments):
        return {"reason": "the value has no row before the frames' last one; return its whole history"}
    needs = [(1.0, moments[int(low * len(moments)) : int(high * len(moments))]) for low, high in _SPREAD]
    needs += _intraday_needs(moments, clock)
    needs += _shared([need for track in tracks for need in _value_needs(track)], 12)
    needs += _shared(
        [need for track in tracks if track.is_periodic(clock) for need in _period_needs(track, clock)], 6
    )
    needs += _shared([need for source in clock.sources for need in _frame_needs(source, clock)], 6)
    values = some([history for track in tracks for history in histories.of_track(track)], MAX_COLUMNS)
    data = [history for source in clock.sources for history in histories.of_source(source)]
    with np.errstate(all="ignore"):
        needs += _extreme_needs(data, values)
        of_signals = _signal_needs(moments, data, values)
    cuts = _pick(moments, needs + of_signals, clock, CUTS_OF_A_SIGNAL if of_signals else CUTS)
    return {"cuts": cuts, "timed": clock.timed}


def _extreme_needs(data: list[History], values: list[History]) -> list[Need]:
    data = some(data, MAX_COLUMNS)
    return [
        *_shared([need for history in data for need in extremes.before_large_moves(history)], 8),
        *_shared([need for history in data + values for need in extremes.before_records(history)], 15),
    ]


def _signal_needs(moments: np.ndarray, data: list[History], values: list[History]) -> list[Need]:
    """None for a value that varies freely, in which a whole-sample statistic shows at almost any cut."""
    streaks, firings = extremes.streaks(values, data), extremes.firing_counts(values)
    if not streaks and not firings:
        return []
    thresholds = [
        need for history in some(data, 6) for need in extremes.where_thresholds_move(history, firings)
    ]
    early = moments[extremes.FEWEST_ROWS : 3 * extremes.FEWEST_ROWS]
    return [*streaks, *_shared(thresholds, 30), (2.5, early)]


def _useful_moments(tracks: list[Track], clock: Clock) -> np.ndarray:
    """Those that withhold something, and leave a row of the value to compare."""
    moments = clock.moments
    first = max(int(moments.searchsorted(min(track.due[0] for track in tracks), "right")) - 1, 0)
    last = moments.searchsorted(max(track.due[-1] for track in tracks), "right")
    moments = moments[first : last + 1]
    return moments[moments < max(source.known[-1] for source in clock.sources)]


def _shared(needs: list[Need], most: float) -> list[Need]:
    """Scale weights down so that a wide table cannot take every cut."""
    needs = [need for need in needs if len(need[1])]
    total = sum(weight for weight, _ in needs)
    return [(weight * min(1.0, most / total), times) for weight, times in needs]


def _intraday_needs(moments: np.ndarray, clock: Clock) -> list[Need]:
    """Early in a day, most of that day's bars are still to come."""
    if clock.step >= DAY / 2:
        return []
    days = (
        pd.to_datetime(moments - clock.lag, utc=True)
        .tz_convert(clock.zone or "UTC")
        .tz_localize(None)
        .floor("D")
        .asi8
    )
    since_open = np.arange(len(days)) - days.searchsorted(days)
    to_close = days.searchsorted(days, "right") - np.arange(len(days))
    return [(2.0, moments[since_open < to_close / 2])]


def _value_needs(track: Track) -> Iterator[Need]:
    order = _by_symbol(track)
    due = track.due[order]
    for column in some(list(track.columns.values()), MAX_COLUMNS):
        numbers = histories.as_numbers(column[order])
        present = np.flatnonzero(np.isfinite(numbers))
        if len(present) > 1:
            yield from _column_needs(numbers[present], due[present])
        # A value that is NaN until the signal fires.
        yield 1.0, due[present[1:][np.diff(present) > 1]]


def _by_symbol(track: Track) -> np.ndarray:
    """Order a panel's rows so that each symbol's follow one another."""
    return np.lexsort([track.start, *(pd.factorize(key)[0] for key in histories.symbol_keys(track))])


def _column_needs(numbers: np.ndarray, due: np.ndarray) -> Iterator[Need]:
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


def _period_needs(track: Track, clock: Clock) -> Iterator[Need]:
    """A finished period gets no allowance, and a cut within one shows which end labels it."""
    stamps = track.stamps
    yield 2.0, stamps[1:] - 1
    yield (
        2.0,
        stamps[np.isin(stamps, clock.moments)] - 1,
    )  # withholds the bar that the next row is stamped with
    yield 1.0, stamps[:-1] + np.diff(stamps) // 2
    yield 2.0, np.unique(track.due)


def _frame_needs(source: Source, clock: Clock) -> Iterator[Need]:
    if source.lag > clock.lag:  # the last moment at which using a row is too early
        yield 4.0, source.known - 1
    order = np.argsort(source.known_by_row, kind="stable")
    known = source.known_by_row[order]
    for column in histories.columns_of(source):
        absent = column.isna().to_numpy()
        if absent.any():  # the last row of each gap, which bfill and interpolate fill from the future
            absent = absent[order]
            yield 1.5, known[:-1][absent[:-1] & ~absent[1:]]


def _pick(moments: np.ndarray, needs: list[Need], clock: Clock, count: int) -> list[int]:
    all_begun = max(int(source.known[0]) for source in clock.sources)
    warm = max(int(clock.moments[int(_WARM_UP * len(clock.moments))]), all_begun)
    weights, places = [], []
    for weight, times in needs:
        times = times[(times >= moments[0]) & (times < clock.first_withheld(moments[-1]))]
        times = times[times >= min(warm, times.max(initial=moments[0]))]
        if len(times):
            weights.append(weight)
            places.append(distinct(moments.searchsorted(times, "right") - 1))
    # Ties are broken at random, though alike on every run, so that cuts share no weekday or hour.
    score = np.random.RandomState(0).random_sample(len(moments)) * 1e-6
    for weight, where in zip(weights, places, strict=True):
        score[where] += weight
    chosen = []
    apart = np.ones(len(moments))  # from the nearest cut, where 1 is as far as evenly spread cuts would be
    for _ in range(min(count, len(moments))):
        best = int((score + _APART * apart).argmax())
        apart = np.minimum(apart, abs(np.arange(len(moments)) - best) * count / len(moments))
        chosen.append(int(moments[best]))
        score[best] = -np.inf
        for number, where in enumerate(places):
            if where[min(int(where.searchsorted(best)), len(where) - 1)] == best:
                score[where] -= weights[number] * (1 - _MET)
                weights[number] *= _MET
    return sorted(chosen)
