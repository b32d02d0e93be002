"""Zones and frequencies in a form that means the same to every version of pandas."""

import datetime as dt
import functools
import re
from typing import Any

import numpy as np
import pandas as pd

from .container import LayoutError, require

PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
HAS_UNITS = PANDAS >= (2, 0)  # pandas 1 knows only nanoseconds
_ZONE_NAME = re.compile(r"(?!dateutil/)[A-Za-z][\w+-]*(/[\w+-]+){0,2}", re.ASCII)
_FIXED_ZONE = re.compile(r"[+-]\d\d:\d\d", re.ASCII)


def zone_name(zone: dt.tzinfo) -> str:
    """Give an IANA name, or an offset such as `+05:30`."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name:
        return str(name)
    _, folder, name = str(getattr(zone, "_filename", "")).rpartition("zoneinfo/")  # dateutil
    if folder:
        return name
    offset = zone.utcoffset(None)
    if offset is None or offset.seconds % 60:
        raise LayoutError(
            f"has the time zone {zone!r}, which has no name", "use tz_convert with an IANA name"
        )
    return dt.datetime(2000, 1, 1, tzinfo=dt.timezone(offset)).isoformat()[-6:] if offset else "UTC"


@functools.lru_cache(maxsize=256)
def zone_named(name: str) -> dt.tzinfo:
    if _FIXED_ZONE.fullmatch(name):
        return pd.Timestamp(f"2000-01-01T00:00{name}").tz
    # pandas would open "dateutil/<any path>" as a file.
    require(_ZONE_NAME.fullmatch(name), "a time zone's name is malformed")
    return pd.DatetimeTZDtype(tz=name).tz


def offset_parts(offset: Any) -> list[Any]:
    """Describe a frequency by class, since its text changed between versions (`M`, `ME`)."""
    options = {name: option for name, option in sorted(offset.kwds.items()) if name != "calendar"}
    if "holidays" in options:
        options["holidays"] = [str(day) for day in offset.calendar.holidays]
        workdays = offset.calendar.weekmask  # a calendar that was passed in overrides the options
        if (np.busdaycalendar(options["weekmask"]).weekmask != workdays).any():
            options["weekmask"] = "".join(str(int(works)) for works in workdays)
    return [type(offset).__name__, offset.n, offset.normalize, options]


def offset_from(name: str, n: int, normalize: bool, options: dict[str, Any]) -> Any:
    require(name in pd.offsets.__all__, "a frequency is unknown")
    return getattr(pd.offsets, name)(n=n, normalize=normalize, **options)


def in_supported_unit(values: np.ndarray) -> np.ndarray:
    """Give datetime64 or timedelta64 values in a unit that this pandas can hold."""
    unit = np.datetime_data(values.dtype)
    require(unit in (("s", 1), ("ms", 1), ("us", 1), ("ns", 1)), "a time unit is unknown")
    if HAS_UNITS or unit[0] == "ns":
        return values
    converted = values.astype(f"{values.dtype.kind}8[ns]")
    if not np.array_equal(converted.astype(values.dtype).view("i8"), values.view("i8")):
        raise LayoutError(
            f"the frame holds times outside the years 1677 to 2262, which pandas {pd.__version__} cannot"
        )
    return converted
