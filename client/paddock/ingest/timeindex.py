"""Makes a table's time index, puts the rows in its order, and says what kind of table it is."""

from typing import Any

import numpy as np
import pandas as pd

from ..codec.fitting import levels_of
from . import timecolumn, vocabulary
from .dates import Order
from .options import Options
from .report import Cite, Report, check_bad_rows, counted, quoted
from .times import parse as parse_times

NO_TIME = "no time column found, so rows are numbered as they come (--time-column names one)"


def parse(
    columns: list[Any], names: list[str], place: Cite, options: Options, report: Report
) -> tuple[pd.DatetimeIndex, Cite, Order | None]:
    """Returns the times in the chosen columns, a way to cite a row's time, and the order of day and month."""
    cells = timecolumn.join(columns, names)

    def cite(row: int) -> str:
        return f"{place(row)}: {quoted(np.asarray(cells)[row])}"

    index, remarks, order = parse_times(cells, options, cite)
    report.note(", ".join([f"time from {' and '.join(map(quoted, names))}", *remarks]))
    return index.rename(names[0]), cite, order


def times_of(frame: pd.DataFrame) -> pd.DatetimeIndex | None:
    """The index, or the first level of it that holds times."""
    return next((level for level in levels_of(frame.index) if isinstance(level, pd.DatetimeIndex)), None)


def tidy(frame: pd.DataFrame, cite: Cite, options: Options, report: Report) -> pd.DataFrame:
    """Refuses or leaves out the rows with no time, and sorts the rest."""
    times: Any = times_of(frame)
    if times.hasnans:
        bad = times.isna()
        first, advice = cite(int(bad.argmax())), "check --dayfirst, --monthfirst or --time-format"
        check_bad_rows(bad.sum(), len(bad), options.skip_bad_rows, f"{first} is not a valid time", advice)
        report.note(f"left out {counted(bad.sum(), 'row')} with no valid time, the first at {first}")
        frame, times = frame[~bad], times[~bad]
    repeated(frame, times, report)
    return in_order(frame, times, report)


def in_order(frame: pd.DataFrame, times: pd.DatetimeIndex, report: Report) -> pd.DataFrame:
    if times.is_monotonic_increasing:
        return frame
    if times.is_monotonic_decreasing:
        report.note("rows ran newest first, now oldest first")
        return frame.take(np.arange(len(times))[::-1])  # Ticks that share a time are reversed too.
    report.note("rows sorted by time")
    return frame.take(np.argsort(times.asi8, kind="stable"))


def repeated(frame: pd.DataFrame, times: pd.DatetimeIndex, report: Report) -> np.ndarray:
    """Notes and marks the rows that have the time of an earlier row and, in a panel, its symbol too."""
    if times.is_unique:
        return np.zeros(len(times), bool)
    repeats, what = frame.index.duplicated(), "time and symbol" if frame.index.nlevels > 1 else "time"
    named = [i for i, name in enumerate(frame.columns) if name in vocabulary.MAY_BE_SYMBOL]
    words = [i for i, dtype in enumerate(frame.dtypes) if dtype.kind in "OU" and i not in named]
    for i in named + words if frame.index.nlevels == 1 else []:
        try:
            codes, symbols = pd.factorize(frame.iloc[:, i])
        except TypeError:  # The column holds lists or the like.
            continue
        within = repeats_within(times, codes)
        if 1 < len(symbols) < len(frame) and (frame.columns[i] in vocabulary.SYMBOL or within.mean() < 0.01):
            report.note(f"a long panel of {len(symbols):,} symbols, in column {quoted(frame.columns[i])}")
            repeats, what = within, "time and symbol"
            break
    if repeats.any():
        first = times[repeats.argmax()]
        report.note(f"kept {counted(repeats.sum(), 'row')} with the {what} of another, the first at {first}")
    return repeats


def repeats_within(times: pd.DatetimeIndex, groups: np.ndarray) -> np.ndarray:
    return pd.DataFrame({"time": times.asi8, "group": groups}).duplicated().to_numpy()
