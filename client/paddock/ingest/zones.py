"""Places wall-clock times in their zone."""

import datetime

import numpy as np
import pandas as pd

from .options import is_zone
from .report import Cite, IngestError, quoted
from .stamps import Fields

Placed = tuple[pd.DatetimeIndex, list[str]]  # the times, and remarks on their zone

# Hours east of UTC. CST, IST and BST each name several zones, so they need --tz.
ABBREVIATIONS = {"Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "PST": -8, "PDT": -7, "CET": 1}
ABBREVIATIONS |= {"CEST": 2, "EET": 2, "EEST": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9}
ABBREVIATIONS |= {"AEST": 10, "AEDT": 11}

# Tried in turn where offsets change. In UTC, a European daily bar would fall on the day before.
MARKET_ZONES = """America/New_York America/Chicago America/Denver America/Los_Angeles Europe/London
    Europe/Berlin Europe/Athens Australia/Sydney Pacific/Auckland America/Toronto America/Sao_Paulo
    America/Mexico_City America/Santiago Europe/Zurich Europe/Moscow Europe/Istanbul Asia/Jerusalem
    Africa/Cairo"""


def place(wall: pd.DatetimeIndex, fields: Fields, tz: str | None, cite: Cite) -> Placed:
    """Applies the offsets and zone names that the rows carry."""
    offset = fields.offset.astype(float)
    for name, blocks in fields.zones.items():
        rows = np.sort(np.concatenate(blocks))
        offset[rows] = _named_offsets(name, wall[rows], tz, cite(int(rows[0])))
    bare = np.isnan(offset) & wall.notna()
    if np.isnan(offset).all():
        return localize(wall, tz), []
    if bare.any():
        if not tz:
            row = int(bare.argmax())
            raise IngestError(f"{cite(row)} has no UTC offset, though others do; give its zone with --tz")
        offset[bare] = _offsets(localize(wall[bare], tz))
    instants = (wall - np.nan_to_num(offset).astype("m8[m]")).tz_localize("UTC")
    if tz:
        return instants.tz_convert(tz), []
    return _in_own_zone(instants, offset, [name for name in fields.zones if "/" in name])


def localize(wall: pd.DatetimeIndex, tz: str | None) -> pd.DatetimeIndex:
    """Gives times in `tz`, if there is one. The rows' order tells apart the hour that autumn repeats."""
    if not tz or wall.tz:
        return wall.tz_convert(tz) if tz else wall
    step = -1 if len(wall) > 1 and wall[0] > wall[-1] else 1
    try:
        return wall[::step].tz_localize(tz, ambiguous="infer")[::step]
    except Exception:  # pandas raises ValueError or one of pytz's own errors, by version
        unplaced = wall.tz_localize(tz, ambiguous="NaT", nonexistent="NaT").isna() & wall.notna()
        raise IngestError(
            f"{wall[unplaced.argmax()]} is skipped or repeated by daylight saving in {tz}; "
            "check --tz, or leave it out to keep the times as written"
        ) from None


def _offsets(times: pd.DatetimeIndex) -> np.ndarray:
    return (times.tz_localize(None).to_numpy() - times.tz_convert(None).to_numpy()) / np.timedelta64(1, "m")


def _named_offsets(name: str, wall: pd.DatetimeIndex, tz: str | None, cell: str) -> np.ndarray | int:
    if name in ABBREVIATIONS:
        return ABBREVIATIONS[name] * 60
    zone = name if "/" in name and is_zone(name) else tz
    if not zone:
        raise IngestError(f"{cell} names the zone {quoted(name)}, which is not one zone; give it with --tz")
    return _offsets(localize(wall, zone))


def _in_own_zone(instants: pd.DatetimeIndex, offset: np.ndarray, named: list[str]) -> Placed:
    known = instants.notna()
    offsets = pd.unique(offset[known])
    if len(offsets) == 1 and not named:
        return instants.tz_convert(datetime.timezone(datetime.timedelta(minutes=offsets[0]))), []
    for zone in filter(is_zone, named + MARKET_ZONES.split()):
        if (_offsets(instants[known].tz_convert(zone)) == offset[known]).all():
            return instants.tz_convert(zone), [f"offsets that match {zone} (--tz overrides)"]
    return instants, ["offsets that vary, so converted to UTC (--tz overrides)"]
