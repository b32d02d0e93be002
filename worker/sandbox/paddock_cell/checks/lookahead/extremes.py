"""Targets for cuts that come from the extremes of the data, where leaks that change few rows show."""

from collections.abc import Iterator

import numpy as np

from .histories import History, at_most
from .targets import Target, spans_of

_LONGEST_STREAK = 40
_TRIED_OF_A_STREAK = 6
_MAX_PAIRS = 512
_MAX_STREAK_TARGETS = 32
_FEW_STATES = 5
_SIGMAS = np.array([-3.0, -2.5, -2.0, -1.5, -1.0, 0.0, 1.0, 1.5, 2.0, 2.5, 3.0])
_EARLY_ROWS = 20_000  # After this many rows, a running mean or deviation hardly moves. It fits in 15 bits.
FEWEST_ROWS = 10  # A standard deviation of fewer rows means little.


class _State:
    """The rows in which a signal has one of its values."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows
        self.surprise = -np.log(rows.mean())
        # A slow signal is far likelier to have been forced into a state that it was not in a row before.
        was_in = np.append(rows[0], rows[:-1])
        out_after_in, out_after_out = (1 - rows[side].sum() / (side.sum() + 1) for side in (was_in, ~was_in))
        self.unexpected = np.where(was_in, out_after_in, out_after_out) / max(out_after_in, out_after_out)


def before_records(history: History) -> Iterator[Target]:
    """A whole sample's max or min differs from the cut data's only if the cut comes before it."""
    finite = np.isfinite(history.numbers)
    times, numbers = history.times[finite], history.numbers[finite]
    if len(numbers):
        yield from ((1.5, times[:record]) for record in (numbers.argmax(), numbers.argmin()))


def before_large_moves(history: History) -> Iterator[Target]:
    """A signal that fires just before one of the largest moves is the likeliest to have peeked."""
    count = -(-len(history.by_next_move) // 100)
    yield from ((2.0, times) for times in (history.by_next_move[:count], history.by_next_move[-count:]))


def where_thresholds_move(history: History, firings: set[int], moments: np.ndarray) -> Iterator[Target]:
    """Aim where a threshold of n standard deviations, taken from the cut data, would reclassify a row.

    A threshold that is passed exactly as often as a signal fires is probably that signal's, and weighs more.
    """
    for times, numbers in ((history.times, history.numbers), (history.times[1:], history.moves)):
        mean, deviation = numbers.mean(), numbers.std(ddof=1)
        times, early = times[:_EARLY_ROWS], numbers[:_EARLY_ROWS]
        count = np.arange(1, len(early) + 1)
        drift = (early - mean).cumsum() / count
        deviations = np.sqrt((((early - mean) ** 2).cumsum() - count * drift**2) / (count - 1))
        fixed = np.concatenate([_SIGMAS * deviation, mean + _SIGMAS * deviation])
        moving = np.outer(np.tile(_SIGMAS, 2), deviations)
        moving[len(_SIGMAS) :] += mean + drift
        crossed = _crossed(early, fixed, moving)[:, FEWEST_ROWS:]
        for threshold, spans in zip(fixed, spans_of(times[FEWEST_ROWS:], crossed, moments), strict=True):
            above = np.count_nonzero(numbers > threshold)
            yield 10.0 if min(above, len(numbers) - above) in firings else 1.0, spans


def _crossed(numbers: np.ndarray, fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """For each fixed threshold and each row, whether the moving one classes any row so far otherwise."""
    order = np.argsort(numbers)
    ranks = np.empty(len(numbers), np.uint16)
    ranks[order] = np.arange(len(numbers))
    ordered = numbers[order]
    first_above = ordered.searchsorted(fixed, "right").astype(np.uint16)[:, None]
    # Unsigned distances wrap around, so the least is the nearest above, and the greatest the nearest below.
    distances = ranks - first_above
    nearest_above = np.minimum.accumulate(distances, axis=1) + first_above
    nearest_below = np.maximum.accumulate(distances, axis=1) + first_above
    is_lower, is_higher = moving < ordered.take(nearest_below), moving >= ordered.take(nearest_above)
    return (is_higher & (nearest_above >= first_above)) | (is_lower & (nearest_below < first_above))


def firing_counts(values: list[History]) -> set[int]:
    """How many rows each signal spends in each of its states."""
    counts = (np.unique(value.numbers, return_counts=True)[1] for value in values)
    return {int(count) for of_value in counts if len(of_value) <= _FEW_STATES for count in of_value}


def streaks(values: list[History], data: list[History]) -> list[Target]:
    """Aim at a veto: a rule that peeks at the next row, and switches a signal off before an extreme move.

    It leaves a streak: the signal has the same value before each of the data's most extreme rows. A cut shows
    it only where the honest signal would have had another value, which cannot be known here. So each of
    those rows is a target of its own, weighted by how unlikely the streak is by chance.
    """
    by_subject: dict[str, list[History]] = {}
    for history in data:
        by_subject.setdefault(history.subject, []).append(history)
    targets: list[Target] = []
    for value in values:
        states = _states(value.numbers)
        related = by_subject.get(value.subject, data) if states else []
        for history in at_most(related, max(_MAX_PAIRS // len(values), 1)):
            for times in (history.by_next_move, history.by_next_move[::-1]):
                targets += _streak_targets(value, states, times[:_LONGEST_STREAK])
    return sorted(targets, key=lambda target: -target[0])[:_MAX_STREAK_TARGETS]


def _streak_targets(value: History, states: list[_State], times: np.ndarray) -> Iterator[Target]:
    rows = value.times.searchsorted(times).clip(max=len(value.times) - 1)
    rows = rows[value.times[rows] == times]
    for state in states:
        streak = rows[: np.append(state.rows[rows], False).argmin()]
        # The further down the streak a row is, the likelier that chance put it there.
        odds = state.unexpected[streak] * 0.9 ** np.arange(len(streak))
        weight = min(1 + state.surprise * len(streak), 6.0)
        for place in np.argsort(-odds, kind="stable")[:_TRIED_OF_A_STREAK]:
            yield weight * odds[place], value.times[streak[place] :][:1]


def _states(numbers: np.ndarray) -> list[_State]:
    """The states that a veto could force."""
    kinds = np.unique(numbers[np.isfinite(numbers)])
    if len(kinds) <= _FEW_STATES:
        states = [numbers == kind for kind in kinds]
    else:  # a position of any size, or the curve of what it earns
        states = [numbers == 0, np.append(False, numbers[1:] == numbers[:-1])]
    states.append(np.isnan(numbers))
    return [_State(rows) for rows in states if 0.1 < rows.mean() < 0.95]
