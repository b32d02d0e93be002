"""Puts a table in time order under its time index, and says what kind of table it is."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from . import vocabulary
from .options import Options
from .report import IngestError, Report, counted, quoted

NO_TIME = "no time column found, so rows are numbered as they come (--time-column names one)"


def attach(
    frame: pd.DataFrame,
    times: pd.DatetimeIndex,
    options: Options,
    cite: Callable[[int], str],
    report: Report,
) -> pd.DataFrame:
    """`times` has one entry a row. It becomes the index, unless a MultiIndex already holds it."""
    if not isinstance(frame.index, pd.MultiIndex):
        frame.index = times
    if times.hasnans:
        bad = times.isna()
        first = cite(int(bad.argmax()))
        if not options.skip_bad_rows or bad.all():
            raise IngestError(
                f"{first} is not a valid time; check --dayfirst, --monthfirst or --time-format, "
                "or leave such rows out with --skip-bad-rows"
            )
        report.note(f"left out {counted(bad.sum(), 'row')} with no valid time, the first at {first}")
        frame, times = frame[~bad], times[~bad]
    if times.is_monotonic_increasing and times.is_unique:
        return frame
    symbols = None if times.is_unique else _symbols(frame, times, report)
    _note_repeats(times, symbols, report)
    if times.is_monotonic_increasing:
        return frame
    order = np.arange(len(times))
    if times.is_monotonic_decreasing:
        report.note("rows ran newest first, now oldest first")
        return frame.take(order[::-1])  # so that ticks which share a stamp are reversed too
    report.note("rows sorted by time")
    return frame.take(np.argsort(times.asi8, kind="stable"))


def _symbols(frame: pd.DataFrame, times: pd.DatetimeIndex, report: Report) -> np.ndarray | None:
    """Codes of the column that tells apart the rows of one time."""
    if isinstance(frame.index, pd.MultiIndex):
        return pd.factorize(frame.index.droplevel(time_level(frame.index)))[0]
    named = [i for i, name in enumerate(frame.columns) if vocabulary.may_be_symbol(name)]
    words = [i for i, dtype in enumerate(frame.dtypes) if dtype.kind in "OU" and i not in named]
    for i in named + words:
        try:
            codes, symbols = pd.factorize(frame.iloc[:, i])
        except TypeError:  # lists and the like
            continue
        certain = vocabulary.is_symbol(frame.columns[i])
        if 1 < len(symbols) < len(frame) and (certain or _repeats(times, codes).mean() < 0.01):
            report.note(f"a long panel of {len(symbols):,} symbols, in column {quoted(frame.columns[i])}")
            return codes
    return None


def time_level(index: pd.Index) -> int | None:
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    return next((i for i, level in enumerate(levels) if isinstance(level, pd.DatetimeIndex)), None)


def _repeats(times: pd.DatetimeIndex, symbols: np.ndarray | None) -> np.ndarray:
    if symbols is None:
        return times.duplicated()
    return pd.DataFrame({"time": times.asi8, "symbol": symbols}).duplicated().to_numpy()


def _note_repeats(times: pd.DatetimeIndex, symbols: np.ndarray | None, report: Report) -> None:
    repeats = _repeats(times, symbols)
    if repeats.any():
        what = "time" if symbols is None else "time and symbol"
        first = times[repeats.argmax()]
        report.note(f"kept {counted(repeats.sum(), 'row')} with the {what} of another, the first at {first}")
