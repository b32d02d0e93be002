"""From calendar fields to dates, settling day against month."""

import datetime
import enum
from typing import Any

import numpy as np
import pandas as pd

from .options import Options
from .report import Cite, IngestError
from .stamps import Fields

FIRST_YEAR, LAST_YEAR = 1678, 2261  # what nanoseconds in 64 bits can hold


class Order(enum.StrEnum):
    DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day first", "month first", "year first"


DAY_FIRST, MONTH_FIRST, YEAR_FIRST = Order
FLAGS = {DAY_FIRST: "--dayfirst", MONTH_FIRST: "--monthfirst", YEAR_FIRST: "--time-format (as %y/%m/%d)"}


def resolve(fields: Fields, options: Options, cite: Cite) -> tuple[np.ndarray, list[str], Order | None]:
    """Returns days, NaT where there is no such date, remarks on how they were read, and the order chosen."""
    order, reason = DAY_FIRST if options.dayfirst else MONTH_FIRST if options.monthfirst else None, ""
    if not fields.unordered.any():
        order = None
    elif order is None:
        orders = list(Order) if fields.short_year[fields.unordered].all() else [DAY_FIRST, MONTH_FIRST]
        order, reason = _settle({order: _days(fields, order) for order in orders}, cite)
    days, remarks = _days(fields, order), [order + reason] if order else []
    if fields.short_year.any():
        check_century(days, cite)
        remarks.append(f"two-digit years up to {_last_short_year()}")
    return days, remarks, order


def is_sorted(values: Any) -> bool:
    index = pd.Index(values).dropna()
    return bool(index.is_monotonic_increasing or index.is_monotonic_decreasing)


def check_century(days: np.ndarray, cite: Cite) -> None:
    """Refuses two-digit years where the next year, such as 37 after 36, has landed in another century."""
    leaps = np.abs(np.diff(days.astype("M8[Y]"))) >= np.timedelta64(90, "Y")
    if leaps.any() and not is_sorted(days):
        row = int(leaps.argmax()) + 1
        raise IngestError(
            f"{cite(row)} would be {days[row]}, a century from the row before; two-digit years need the "
            "rows in time order and no --time-format, or else write them with four digits"
        )


def _last_short_year() -> int:
    return datetime.date.today().year + 10


def _days(fields: Fields, order: Order | None) -> np.ndarray:
    year, month, day, swap = fields.year, fields.month, fields.day, fields.unordered
    if order == MONTH_FIRST:
        month, day = np.where(swap, day, month), np.where(swap, month, day)
    elif order == YEAR_FIRST:
        year, day = np.where(swap, day, year), np.where(swap, year, day)
    last, today = _last_short_year(), np.datetime64(datetime.date.today())
    days = _calendar(np.where(fields.short_year, last - (last - year) % 100, year), month, day, fields.valid)
    if fields.short_year.all() and (days > today).any() and not is_sorted(days):
        # Years that landed in the future belong a century earlier, if that puts the rows in order.
        years = np.unwrap(year, period=100)
        longer = _calendar(years + (last - years.max()) // 100 * 100, month, day, fields.valid)
        return longer if is_sorted(longer) and np.ptp(years) < 100 else days
    return days


def _calendar(year: np.ndarray, month: np.ndarray, day: np.ndarray, valid: np.ndarray) -> np.ndarray:
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    exists = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    days[~(valid & exists & (year >= FIRST_YEAR) & (year <= LAST_YEAR))] = np.datetime64("NaT", "D")
    return days


def _settle(readings: dict[Order, np.ndarray], cite: Cite) -> tuple[Order, str]:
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
    spaced = _by_spacing(distinct)
    ordered = [order for order, days in distinct.items() if len(days) >= 3 and is_sorted(days)]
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
    """Whether year first would put the rows a year apart (29/01/24, 30/01/24) or in the future."""
    soon = np.datetime64(datetime.date.today()) + np.timedelta64(2 * 366, "D")
    if not any((days < soon).all() for order, days in readings.items() if order != YEAR_FIRST):
        return False
    steps = np.diff(np.unique(year_first.view(np.int64)))
    return bool((year_first >= soon).any() or (len(steps) and np.median(steps) >= 365))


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
