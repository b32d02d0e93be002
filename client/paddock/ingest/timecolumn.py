"""Chooses the column or columns that hold a table's time, and joins them."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from . import stamps, vocabulary
from .numerals import is_missing
from .options import Options
from .report import IngestError, listed, quoted

Samples = Sequence[Sequence[str]]
_VAGUE = vocabulary.Names("day data dt ts")
_is_year = re.compile(r"1[89]\d\d|20\d\d|2100").fullmatch
_is_long_number = re.compile(r"(?=.{4})-?\d+(\.\d*)?([eE]\+?\d\d?)?").fullmatch
_is_packed_clock = re.compile(r"\d{1,9}").fullmatch
_is_full_clock = re.compile(r"([01]\d|2[0-3])[0-5]\d00").fullmatch


def mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    """Whether most cells that are not missing pass the test, judging by a sample of a dozen."""
    present = [cell for cell in cells[:: len(cells) // 12 + 1] if not is_missing(cell)]
    return 2 * sum(bool(test(cell)) for cell in present) > len(present)


def choose(names: Sequence[str], samples: Samples, options: Options) -> list[int]:
    """The positions of a date, of a date and a clock, or of a year, a month and perhaps a day, if any."""
    if options.time_column is not None:
        return _named(options.time_column, names)
    keys = [vocabulary.key(name) for name in names]
    candidates = [i for i, name in enumerate(names) if _is_candidate(i, name, samples[i], options)]
    parts = [keys.index(part) for part in ("year", "month", "day") if part in keys]
    if {"year", "month"} <= set(keys) and set(candidates) <= set(parts) and len(samples[parts[1]][0]) <= 2:
        return parts
    if not candidates:
        _refuse_unread_dates(names, samples)
        return []
    if not (dates := [i for i in candidates if not vocabulary.EXPIRY.search(names[i])]):
        raise IngestError(
            f"the only dates are in {quoted(names[candidates[0]])}, and an expiry is not when a row was "
            "known; give --time-column none, or that column's name if it is the time that you mean"
        )
    date = _best(dates, names, samples)
    return [date, *_clock_for(date, names, samples)]


def join(columns: list[np.ndarray], names: Sequence[str]) -> np.ndarray:
    """One string a row from the trimmed cells of the chosen columns."""
    if len(columns) == 1:
        return columns[0]
    if all(len(cell) <= 4 for cell in columns[0][:20]):
        date = columns[0] + "-" + columns[1]
        return date + "-" + columns[2] if len(columns) > 2 else date
    days, clock = columns[:2]
    if stamps.has_clock(days[0]):  # a spreadsheet's dates carry a midnight of their own
        days = np.array([day.removesuffix("00:00:00").rstrip(" T") for day in days], dtype=object)
    return days + " " + (_unpack_clock(clock, names[1]) if clock[0].isdigit() else clock)


def _unpack_clock(cells: np.ndarray, name: str) -> np.ndarray:
    """Reads 930 or 93000. They have lost a leading zero, so the longest cell tells HHMM from HHMMSS."""
    longest = max(map(len, cells))
    if vocabulary.key(name) == "hour" and longest <= 2:
        return cells + ":00"
    width = 4 if longest <= 4 else 6 if longest <= 6 else 9
    padded = (cell.zfill(width) if cell else "?" for cell in cells)
    clocks = [f"{c[:2]}:{c[2:4]}:{c[4:6] or '00'}.{c[6:] or '0'}" for c in padded]
    return np.array(clocks, dtype=object)


def _named(given: str, names: Sequence[str]) -> list[int]:
    if given == "none" and given not in names:
        return []
    parts = [given] if given in names else [part.strip() for part in given.split(",")]
    if len(parts) > 3:
        raise IngestError("--time-column takes a date, a date and a time, or a year, a month and a day")
    return [position(part, names, "--time-column") for part in parts]


def position(given: str, names: Sequence[str], flag: str) -> int:
    """A column by its name, or else by its number from 1."""
    if given in names:
        return names.index(given)
    if given.isdecimal() and len(given) < 9 and 1 <= int(given) <= len(names):
        return int(given) - 1
    raise IngestError(f"{flag}: there is no column {quoted(given)}; the columns are {listed(names, 12)}")


def _is_candidate(index: int, name: str, cells: Sequence[str], options: Options) -> bool:
    if name in options.text or name in vocabulary.SYMBOL:
        return False
    if mostly(stamps.is_written_time, cells):
        return True
    if not vocabulary.hints_at_time(name):
        unnamed = vocabulary.key(name) in ("", "t", "index")
        if index == 0 and not name and len(cells) > 1 and mostly(_is_year, cells):
            return True
        # Further right in a file with no header, ten digits are as likely a volume or a trade's number.
        likely = index < 2 or bool(name) or len(cells[0]) >= 13
        return unnamed and likely and mostly(stamps.is_counted_time, cells)
    if options.time_format or mostly(stamps.is_counted_time, cells):
        return True
    if vocabulary.key(name) == "year":
        return mostly(_is_year, cells)
    is_date = name in vocabulary.TIME and vocabulary.key(name) not in ("day", "month", "quarter", "period")
    return is_date and name not in vocabulary.CLOCK and mostly(_is_long_number, cells)


def _refuse_unread_dates(names: Sequence[str], samples: Samples) -> None:
    for i, (name, cells) in enumerate(zip(names, samples, strict=True)):
        example = next((c for c in cells if not is_missing(c) and not stamps.is_written_time(c)), None)
        is_date = name in vocabulary.TIME and name not in vocabulary.COARSE and name not in _VAGUE
        if example and (is_date or i == 0 and mostly(stamps.DATE_LIKE.match, cells)):
            raise IngestError(
                f"column {quoted(name or i + 1)}: {quoted(example)} is not a date in a known form or "
                "calendar; give --time-format (such as %d/%m/%Y), or --time-column with a name or none"
            )


def _best(candidates: list[int], names: Sequence[str], samples: Samples) -> int:
    first = candidates[0]
    if any(names[i] == names[first] != "" and samples[i] != samples[first] for i in candidates):
        raise IngestError(
            f"several columns are called {quoted(names[first])} and their times differ, as if tables stood "
            f"side by side; split the file, or index all by one with --time-column {first + 1}"
        )
    if not any(names):  # Ten digits may be a trade's number, so prefer any other form of time.
        return max(candidates, key=lambda i: len(samples[i][0]) != 10 or not samples[i][0].isdigit())
    named = [i for i in candidates if names[i] in vocabulary.TIME or (i == 0 and not names[i])]
    if len(named) > 1:  # a year or a month beside a date only repeats it
        named = [i for i in named if names[i] not in vocabulary.COARSE] or named
    if named:
        # Of `date` and `timestamp`, prefer the finer, and then the one that needs no guess at a unit.
        return max(named, key=lambda i: (len(set(samples[i])), mostly(stamps.is_written_time, samples[i])))
    if len(candidates) == 1 or first == 0 or not names[first]:
        return first
    choices = listed(names[i] for i in candidates)
    raise IngestError(f"the columns {choices} all hold times; choose the index with --time-column NAME")


def _clock_for(date: int, names: Sequence[str], samples: Samples) -> list[int]:
    if any(stamps.has_clock(cell) and not cell.endswith("00:00:00") for cell in samples[date]):
        return []
    if mostly(_is_long_number, samples[date]) and len(samples[date][0]) != 8:
        return []
    for i, name in enumerate(names):
        is_named, is_next = name in vocabulary.CLOCK and i != date, i == date + 1
        written = (is_named or is_next) and mostly(stamps.is_clock, samples[i])
        packed = is_named and mostly(_is_packed_clock, samples[i])
        if written or packed or (is_next and not name and all(map(_is_full_clock, samples[i]))):
            return [i]
    return []
