"""Targets, and the weight that they give each moment.

A target is a weighted set of times. A cut at any one of them would expose one kind of leak in one column.
"""

import itertools

import numpy as np

from .timeline import Timeline

# A weight, and times: the cut falls on the last moment up to one of them. They may be given as spans: an
# array of [first, last] pairs, in order of time.
Target = tuple[float, np.ndarray]

_WARM_UP = 0.1  # the share of the history before which code often has too few rows to run
_LEFT_ONCE_HIT = 0.3  # the share of a target's weight that is left each time a cut hits it


class Weights:
    """Holds the targets as spans of moments, so that a long one costs no more than a short one."""

    def __init__(self, targets: list[Target], moments: np.ndarray, timeline: Timeline) -> None:
        self._count = len(moments)
        end = timeline.first_withheld(moments[-1])
        spans = [times if times.ndim == 2 else _as_spans(times, moments, end) for _, times in targets]
        owners = np.repeat(np.arange(len(spans)), [len(each) for each in spans])
        firsts, lasts = np.concatenate(spans).T
        lasts = np.minimum(lasts, end - 1)
        is_useful = (lasts >= moments[0]) & (firsts < end)
        owners, firsts, lasts = owners[is_useful], firsts[is_useful], lasts[is_useful]

        # A target that lies wholly in the warm-up keeps only its last time.
        all_begun = max(int(frame.known[0]) for frame in timeline.frames)
        warm = max(int(timeline.moments[int(_WARM_UP * len(timeline.moments))]), all_begun, int(moments[0]))
        earliest = np.minimum(lasts[owners.searchsorted(owners, "right") - 1], warm)
        kept = lasts >= earliest
        self._owners = owners[kept]
        self._firsts = moments.searchsorted(np.maximum(firsts, earliest)[kept], "right") - 1
        self._lasts = moments.searchsorted(lasts[kept], "right") - 1
        # Two spans of a target may meet in one moment, which must count once.
        follows = np.flatnonzero(np.diff(self._owners) == 0) + 1
        self._firsts[follows] = np.maximum(self._firsts[follows], self._lasts[follows - 1] + 1)
        self._weights = np.array([weight for weight, _ in targets])

    def by_moment(self, spans: np.ndarray | slice = slice(None)) -> np.ndarray:
        weights, size = self._weights[self._owners[spans]], self._count + 1
        begun, ended = self._firsts[spans], self._lasts[spans] + 1
        return (np.bincount(begun, weights, size) - np.bincount(ended, weights, size))[:-1].cumsum()

    def hit(self, place: int) -> np.ndarray:
        """Lighten the targets that a cut at this moment hits, and give the weight that each moment loses."""
        is_hit = np.zeros(len(self._weights), bool)
        is_hit[self._owners[(self._firsts <= place) & (place <= self._lasts)]] = True
        lost = self.by_moment(is_hit[self._owners]) * (1 - _LEFT_ONCE_HIT)
        self._weights[is_hit] *= _LEFT_ONCE_HIT
        return lost


def _breaks(times: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Mark where a span must break: before the first time, after the last, and where a moment is skipped."""
    places = moments.searchsorted(times, "right")
    breaks = np.ones(len(times) + 1, bool)
    breaks[1:-1] = places[1:] - places[:-1] > 1
    return breaks


def _as_spans(times: np.ndarray, moments: np.ndarray, end: int) -> np.ndarray:
    times = np.sort(times[times < end], kind="stable")  # linear where already sorted
    breaks = _breaks(times, moments)
    return np.array([times[breaks[:-1]], times[breaks[1:]]]).T


def spans_of(times: np.ndarray, marks: np.ndarray, moments: np.ndarray) -> list[np.ndarray]:
    """For each row of marks, give the spans of the times that it marks. The times are in order."""
    breaks = np.tile(_breaks(times, moments), (len(marks), 1))
    breaks[:, 1:-1] |= marks[:, 1:] != marks[:, :-1]
    firsts, lasts = np.flatnonzero(marks & breaks[:, :-1]), np.flatnonzero(marks & breaks[:, 1:])
    spans = times.take(np.array([firsts, lasts]).T, mode="wrap")
    bounds = firsts.searchsorted(np.arange(len(marks) + 1) * len(times)).tolist()
    return [spans[start:end] for start, end in itertools.pairwise(bounds)]
