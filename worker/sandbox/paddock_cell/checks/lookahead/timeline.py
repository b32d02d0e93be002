"""When the rows of a job's frames become known. All times here are nanoseconds since 1970."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from paddock.codec import timeaxis

DAY = 86_400 * 10**9
NEVER = 2**63 - 1
_LATEST = NEVER - 2 * DAY  # leaves room to add a day


def nanoseconds(times: timeaxis.Times, *, period_end: bool = True, later_by: int = 0) -> np.ndarray:
    """Times beyond the range of int64 stick at its ends; NaT stays NO_TIME."""
    counts, scale = timeaxis.ticks(times, period_end=period_end)
    later_by = min(later_by, _LATEST)
    moved = counts.clip(-_LATEST // scale + 1, (_LATEST - later_by) // scale) * scale + later_by
    return np.where(counts == timeaxis.NO_TIME, timeaxis.NO_TIME, moved)


def distinct(stamps: np.ndarray) -> np.ndarray:
    """Sorted, without repeats or NaT."""
    ordered = np.sort(stamps[stamps != timeaxis.NO_TIME], kind="stable")  # linear where already sorted
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered


def all_midnight(times: timeaxis.Times) -> bool:
    return isinstance(times, pd.DatetimeIndex) and times.dropna().is_normalized


@dataclass
class TimedFrame:
    """A frame that has times."""

    table: timeaxis.Table
    lag: int
    known_by_row: np.ndarray
    known: np.ndarray  # the same times, sorted and without repeats


class Timeline:
    def __init__(self, frames: list[tuple[Any, float | None]]) -> None:
        self.timed: list[bool] = []
        self.frames: list[TimedFrame] = []
        self.zone: dt.tzinfo | None = None
        self.has_time_of_day = False
        for table, lag_s in frames:
            times = None if isinstance(table, np.ndarray) else timeaxis.row_times(table)
            self.timed.append(times is not None and bool(times.notna().any()))
            if times is not None and self.timed[-1]:
                lag = timeaxis.lag_ns(lag_s)
                known = nanoseconds(times, later_by=lag)
                self.frames.append(TimedFrame(table, lag, known, distinct(known)))
                self.zone = self.zone or getattr(times, "tz", None)
                self.has_time_of_day |= not all_midnight(times)
        # The value is taken to be stamped like the frames with the smallest lag, and to share that lag.
        self.lag = min((frame.lag for frame in self.frames), default=0)
        least_lagged = [frame.known for frame in self.frames if frame.lag == self.lag]
        self.moments = distinct(
            np.concatenate([np.empty(0, np.int64), *least_lagged])
        )  # where a cut may fall
        self.step = float(np.median(np.diff(self.moments))) if len(self.moments) > 1 else 0.0

    def first_withheld(self, cut: int) -> int:
        """When the first row that a cut withholds becomes known."""
        later = (frame.known[frame.known.searchsorted(cut, "right") :] for frame in self.frames)
        return min((int(known[0]) for known in later if len(known)), default=NEVER)

    def last_kept(self, cut: int) -> list[int]:
        """When the last row that a cut keeps becomes known, for each frame that keeps any."""
        kept = (frame.known[: frame.known.searchsorted(cut, "right")] for frame in self.frames)
        return [int(known[-1]) for known in kept if len(known)]
