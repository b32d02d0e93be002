"""Reads one column as times: written dates, a format that the user gave, or counts such as epochs."""

import re
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..codec.timeaxis import NANOS
from . import dates, stamps, zones
from .options import Options
from .report import Cite, IngestError, quoted
from .shapes import Shapes

UNITS = (*NANOS, "excel")
_FORMATS = f"codes such as %d/%m/%Y, or one of {', '.join(UNITS)}"
_UNCLEAR = f"is not clearly a time; give --time-format ({_FORMATS}), or another --time-column"
_YEAR_NANOS = 365.25 * 86400e9


class Parsed(NamedTuple):
    times: pd.DatetimeIndex  # NaT where a cell holds no time
    remarks: list[str]  # on how the cells were read
    order: dates.Order | None = None  # how dates such as 01/02/2024 were read, if there were any


def parse(cells: np.ndarray, options: Options, cite: Cite) -> Parsed:
    """`cells` are trimmed strings, or are datetimes already."""
    if cells.dtype.kind == "M":
        return Parsed(zones.localize(pd.DatetimeIndex(cells), options.tz), [])
    if options.time_format and options.time_format not in UNITS:
        return Parsed(zones.localize(_formatted(cells, options.time_format, cite), options.tz), [])
    first, last = (next(filter(None, cells[::step]), "") for step in (1, -1))
    if options.time_format or (stamps.is_plain_number(first) and not stamps.is_written_time(last)):
        return _counted(cells, options, cite)
    return _written(cells, options, cite)


def _formatted(cells: np.ndarray, codes: str, cite: Cite) -> pd.DatetimeIndex:
    if "%" not in codes:
        raise IngestError(f"--time-format takes {_FORMATS}, not {quoted(codes)}")
    zoned = "%z" in codes.lower()
    try:
        times = pd.to_datetime(cells, format=codes, errors="coerce", utc=zoned)
    except (ValueError, re.error) as error:
        raise IngestError(f"--time-format: {quoted(error, 120)}") from None
    times = times.where((times.year >= dates.FIRST_YEAR) & (times.year <= dates.LAST_YEAR))
    times = pd.DatetimeIndex(times.tz_localize(None).to_numpy("M8[ns]"))
    if "%y" in codes:
        dates.check_century(times.to_numpy("M8[D]"), cite)
    if zoned:
        return times.tz_localize("UTC")
    # A format can fit every cell and still misread some, as %Y.%m takes October's 2019.1 for January.
    rows = np.flatnonzero(times.notna() & ~pd.Index(cells).duplicated())
    suspect, fault = times[rows].duplicated(), "the time of a row that is written differently"
    if codes.startswith("%Y") and dates.is_sorted(cells[rows]) and not dates.is_sorted(times[rows]):
        steps = np.sign(np.diff(times.asi8[rows]))
        suspect, fault = np.append(False, steps != np.median(steps)), "out of order in a sorted file"
    if suspect.any():
        row = rows[suspect.argmax()]
        raise IngestError(f"{cite(row)} would be {times[row]}, {fault}; check --time-format, or leave it out")
    return times


def _written(cells: np.ndarray, options: Options, cite: Cite) -> Parsed:
    fields = stamps.Fields(cells)
    if len(fields.periods) > 1 and "day" in fields.periods:
        found = " but ".join(f"{cite(row)} is a {period}" for period, row in fields.periods.items())
        raise IngestError(f"{found}; split the file by frequency")
    days, remarks, order = dates.resolve(fields, options, cite)
    remarks += [f"each {period} dated its first day" for period in fields.periods if period != "day"]
    wall = pd.DatetimeIndex(days.astype("M8[ns]") + fields.nanos.view("m8[ns]"))
    times, more = zones.place(wall, fields, options.tz, cite)
    return Parsed(times, remarks + more, order)


def _counted(cells: np.ndarray, options: Options, cite: Cite) -> Parsed:
    """Reads bare numbers, which are either packed calendar fields such as 20240131, or a count."""
    shapes = Shapes(cells)
    numbers = [shape for shape in shapes.distinct if stamps.is_plain_number(shape)]
    counts = np.where(shapes.rows_with(numbers), cells, "")
    if not options.time_format and all(re.fullmatch(r"9{4}\.99|9+(\.9)?", shape) for shape in numbers):
        # In a column that once passed through floats, 20240131 has gained ".0" and 2019.10 has lost a zero.
        repaired = (c.ljust(7, "0") if c and "9999.99" in numbers else c.removesuffix(".0") for c in counts)
        packed = np.fromiter(repaired, object)
        if _is_packed(packed[packed != ""]):
            return _written(packed, options, cite)
    values = np.where(counts != "", counts, "nan").astype(float)
    unit, largest = options.time_format, np.nanmax(np.abs(values), initial=0)
    # Stata and SAS count days from 1960, and others from 1970, so only a spreadsheet's count gets this high.
    if unit == "excel" or (unit is None and 30_000 <= largest < 60_000 and np.nanmin(values) > 60):
        millis = np.round((values - 25_569) * 86_400_000)
        days = np.where(np.abs(millis) < 9e12, millis, np.nan).astype("M8[ms]").astype("M8[ns]")
        return Parsed(zones.localize(pd.DatetimeIndex(days), options.tz), ["spreadsheet day numbers"])
    if unit is None and largest < 1e8:
        raise IngestError(f"{cite(int((counts != '').argmax()))} {_UNCLEAR}")
    scale = np.full(len(cells), NANOS[unit]) if unit else _epoch_units(values, cite)
    present, nanos = np.abs(values) * scale < 9.2e18, np.full(len(cells), pd.NaT.value)
    try:  # Not through floats, which hold only 16 of the 19 digits.
        nanos[present] = counts[present].astype(np.int64) * scale[present]
    except ValueError:
        nanos[present] = list(map(Decimal, counts[present])) * scale[present].astype(object)
    remark = "epoch " + " and ".join(name for name, size in NANOS.items() if (scale[present] == size).any())
    times = pd.DatetimeIndex(nanos.view("M8[ns]"))
    if options.tz:
        return Parsed(times.tz_localize("UTC").tz_convert(options.tz), [remark])
    return Parsed(times, [f"{remark}, as UTC with no zone attached (--tz attaches one)"])


def _epoch_units(values: np.ndarray, cite: Cite) -> np.ndarray:
    """Each row's unit, which may change within a file. A count's size tells it, except around 1970."""
    size = np.nan_to_num(np.abs(values), nan=np.nanmax(np.abs(values)))
    scale = np.array(list(NANOS.values()))[np.searchsorted([1e10, 1e13, 1e16], size)]
    years = 1970 + values * scale / _YEAR_NANOS
    if not (odd := (years < 1980) | (years > 2100)).any():
        return scale
    years = np.sort(1970 + values[~np.isnan(values)] * scale.min() / _YEAR_NANOS)
    if years[0] < 1800 or years[-1] > 2100 or np.diff(years).max(initial=0) > 9:
        raise IngestError(f"{cite(int(odd.argmax()))} {_UNCLEAR}")
    return np.full(len(values), scale.min())


def _is_packed(cells: np.ndarray) -> bool:
    sample = cells[:: len(cells) // 200 + 1]
    year, month, day = r"(?:1[789]|2[01])\d\d", r"(?:0[1-9]|1[012])", r"[0-3]\d"
    if len(sample[0]) == 6:
        # 200102, 200103, 200106 are three days of 2020 as well as three months of 2001.
        distinct = pd.unique(cells)
        if not all(re.fullmatch(year + month, cell) for cell in distinct):
            return False
        months = np.sort([int(cell[:4]) * 12 + int(cell[4:]) for cell in distinct])
        return len(months) > 12 or len(set(np.diff(months))) <= 1
    pattern = re.compile(rf"{year}(?:\.{month}|{month}{day}(?:[0-2]\d(?:[0-5]\d){{0,2}}|\d{{9}})?)?")
    if len(sample[0]) == 10 and sample[0] < "19":  # as likely an epoch
        return False
    return sum(pattern.fullmatch(cell) is not None for cell in sample) > 0.9 * len(sample)
