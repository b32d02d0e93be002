"""Reads one column of text as times."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from . import dates, epochs, stamps, zones
from .options import Options
from .report import IngestError, quoted
from .shapes import Shapes


class Parsed(NamedTuple):
    times: pd.DatetimeIndex  # NaT where a cell holds no time
    remarks: list[str]  # on how the cells were read
    order: dates.Order | None = None  # how dates such as 01/02/2024 were read, if there were any


def parse(cells: np.ndarray, options: Options, place: Callable[[int], str]) -> Parsed:
    """`cells` are trimmed strings, and `place` names a row for messages."""

    def cite(row: int) -> str:
        return f"{place(row)}: {quoted(cells[row])}"

    if options.time_format and options.time_format not in epochs.UNITS:
        return Parsed(_formatted(cells, options.time_format, options.tz), [])
    if options.time_format or stamps.is_plain_number(next(filter(None, cells), "")):
        return _counted(cells, options, cite)
    return _written(cells, options, cite)


def _formatted(cells: np.ndarray, codes: str, tz: str | None) -> pd.DatetimeIndex:
    if "%" not in codes:
        units = ", ".join(epochs.UNITS)
        raise IngestError(
            f"--time-format takes codes such as %d/%m/%Y or one of {units}, not {quoted(codes)}"
        )
    zoned = "%z" in codes.lower()
    try:
        times = pd.to_datetime(cells, format=codes, errors="coerce", utc=zoned)
    except (ValueError, re.error) as error:
        raise IngestError(f"--time-format: {quoted(error, 120)}") from None
    times = times.where((times.year >= dates.FIRST_YEAR) & (times.year <= dates.LAST_YEAR))
    times = pd.DatetimeIndex(times.tz_localize(None).to_numpy("M8[ns]"))
    if zoned:
        return times.tz_localize("UTC").tz_convert(tz or "UTC")
    return zones.localize(times, tz) if tz else times


def _written(cells: np.ndarray, options: Options, cite: Callable[[int], str]) -> Parsed:
    fields = stamps.Fields(cells)
    if len(fields.periods) > 1:
        (one, row), (other, other_row) = list(fields.periods.items())[:2]
        raise IngestError(
            f"{cite(row)} is a {one}, but {cite(other_row)} is a {other}; "
            "choose one with --time-format and --skip-bad-rows"
        )
    days, remarks, order = dates.resolve(fields, options, cite)
    remarks += [f"each {period} dated its first day" for period in fields.periods if period != "day"]
    wall = pd.DatetimeIndex(days.astype("M8[ns]") + fields.nanos.view("m8[ns]"))
    times, more = zones.place(wall, fields, options.tz, cite)
    return Parsed(times, remarks + more, order)


def _counted(cells: np.ndarray, options: Options, cite: Callable[[int], str]) -> Parsed:
    """Bare numbers: packed calendar fields such as 20240131, or else a count."""
    shapes = Shapes(cells)
    numbers = [shape for shape in shapes.distinct if stamps.is_plain_number(shape)]
    counts = np.where(shapes.rows_where([shape in numbers for shape in shapes.distinct]), cells, "")
    if not options.time_format and all(re.fullmatch(r"9{4}\.99|9+(\.9)?", shape) for shape in numbers):
        # A column that once passed through floats has gained ".0".
        packed = np.array([cell.removesuffix(".0") for cell in counts], dtype=object)
        if _is_packed(packed[packed != ""]):
            return _written(packed, options, cite)
    times, units = epochs.parse(counts, options.time_format, cite)
    if units == ["excel"]:
        return Parsed(zones.localize(times, options.tz) if options.tz else times, ["spreadsheet day numbers"])
    remark = f"epoch {' and '.join(units)}"
    if options.tz:
        return Parsed(times.tz_localize("UTC").tz_convert(options.tz), [remark])
    return Parsed(times, [f"{remark}, as UTC with no zone attached (--tz attaches one)"])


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
