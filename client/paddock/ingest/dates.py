"""From calendar fields to dates, settling day against month."""

import datetime
import enum
from collections.abc import Callable

import numpy as np
import pandas as pd

from .options import Options
from .report import IngestError
from .stamps import Fields

FIRST_YEAR, LAST_YEAR = 1678, 2261  # what nanoseconds in 64 bits can hold


class Order(enum.StrEnum):
    DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day first", "month first", "year first"


DAY_FIRST, MONTH_FIRST, YEAR_FIRST = Order
FLAGS = {DAY_FIRST: "--dayfirst", MONTH_FIRST: "--monthfirst", YEAR_FIRST: "--time-format (as %y/%m/%d)"}


def resolve(
    fields: Fields, options: Options, cite: Callable[[int], str]
) -> tuple[np.ndarray, list[str], Order | None]:
    """Returns days, NaT where there is no such date, remarks on how they were read, and the order chosen."""
    remarks = [f"two-digit years up to {_last_short_year()}"] if fields.short_year.any() else []
    if not fields.unordered.any():
        return _days(fields, DAY_FIRST), remarks, None
    if options.dayfirst or options.monthfirst:
        order = DAY_FIRST if options.dayfirst else MONTH_FIRST
        return _days(fields, order), [order, *remarks], order
    orders = [DAY_FIRST, MONTH_FIRST]
    if fields.short_year[fields.unordered].all():
        orders.append(YEAR_FIRST)
    readings = {order: _days(fields, order) for order in orders}
    order, reason = _settle(readings, cite)
    return readings[order], [order + reason, *remarks], order


def _last_short_year() -> int:
    return datetime.date.today().year + 10


def _days(fields: Fields, order: Order) -> np.ndarray:
    year, month, day, swap = fields.year, fields.month, fields.day, fields.unordered
    if order == MONTH_FIRST:
        month, day = np.where(swap, day, month), np.where(swap, month, day)
    elif order == YEAR_FIRST:
        year, day = np.where(swap, day, year), np.where(swap, year, day)
    last = _last_short_year()
    year = np.where(fields.short_year, last - (last - year) % 100, year)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    exists = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    days[~(fields.valid & exists & (year >= FIRST_YEAR) & (year <= LAST_YEAR))] = np.datetime64("NaT", "D")
    return days


def _settle(readings: dict[Order, np.ndarray], cite: Callable[[int], str]) -> tuple[Order, str]:
    failed = {order: np.isnat(days) for order, days in readings.items()}
    hopeless = np.logical_and.reduce(list(failed.values()))
    possible = {order: readings[order][~hopeless] for order in readings if (failed[order] == hopeless).all()}
    if not possible:
        day, month = (int((failed[order] & ~hopeless).argmax()) for order in (MONTH_FIRST, DAY_FIRST))
        raise IngestError(f"{cite(day)} cannot be month first, but {cite(month)} cannot be day first")
    if YEAR_FIRST in possible and _is_far_fetched(possible[YEAR_FIRST], possible):
        del possible[YEAR_FIRST]
    first = next(iter(possible))
    differs = np.logical_or.reduce([days != possible[first] for days in possible.values()])
    if not differs.any():
        return first, ""
    distinct = {order: pd.unique(days.view(np.int64)) for order, days in possible.items()}
    spaced, ordered = _by_spacing(distinct), [order for order in distinct if _is_ordered(distinct[order])]
    if spaced and (not ordered or spaced in ordered):
        return spaced, ", which spaces the rows regularly"
    if not spaced and len(ordered) == 1:
        return ordered[0], ", which puts the rows in order"
    row = int(np.flatnonzero(~hopeless)[differs.argmax()])
    raise IngestError(
        f"{cite(row)} may be {' or '.join(possible)}, and the other rows do not settle it; "
        f"give {' or '.join(FLAGS[order] for order in possible)}"
    )


def _is_far_fetched(year_first: np.ndarray, readings: dict[Order, np.ndarray]) -> bool:
    """Whether reading the year first would put the rows a year apart (29/01/24, 30/01/24) or in the future."""
    soon = np.datetime64(datetime.date.today()) + np.timedelta64(2 * 366, "D")
    if not any((days < soon).all() for order, days in readings.items() if order != YEAR_FIRST):
        return False
    steps = np.diff(np.unique(year_first.view(np.int64)))
    return bool((year_first >= soon).any() or (len(steps) and np.median(steps) >= 365))


def _is_ordered(days: np.ndarray) -> bool:
    steps = np.diff(days)
    return len(days) >= 3 and bool((steps > 0).all() or (steps < 0).all())


def _by_spacing(distinct: dict[Order, np.ndarray]) -> Order | None:
    """The one reading with an exact rhythm, or else the one with far smaller holes than the others."""
    ascending = {order: np.sort(days) for order, days in distinct.items()}
    if min(map(len, ascending.values())) < 4:
        return None
    exact = [order for order, days in ascending.items() if _has_rhythm(days.view("M8[D]"))]
    if exact:
        return exact[0] if len(exact) == 1 else None
    holes = {order: np.diff(days).max() / np.median(np.diff(days)) for order, days in ascending.items()}
    if min(map(len, ascending.values())) < 8:
        return None
    best, second = sorted(holes, key=holes.__getitem__)[:2]
    return best if holes[best] <= 6 and holes[second] >= 4 * holes[best] else None


def _has_rhythm(days: np.ndarray) -> bool:
    """A constant step in days or months, or one weekday after another."""
    if np.is_busday(days).all() and (np.busday_count(days[:-1], days[1:]) == 1).all():
        return True
    steps = [np.diff(days.astype(unit).view(np.int64)) for unit in ("M8[D]", "M8[M]")]
    return any(step[0] > 0 and (step == step[0]).all() for step in steps)
