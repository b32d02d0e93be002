"""Times written as a count: of seconds or finer since 1970, or of a spreadsheet's days."""

from collections.abc import Callable
from decimal import Decimal

import numpy as np
import pandas as pd

from .report import IngestError

NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
UNITS = (*NANOS, "excel")
_YEAR = 365.25 * 86400
_NAT = np.iinfo(np.int64).min


def parse(
    cells: np.ndarray, unit: str | None, cite: Callable[[int], str]
) -> tuple[pd.DatetimeIndex, list[str]]:
    """`cells` are plain numbers, or empty. Returns times with no zone, and the UNITS that they were in."""
    present = cells != ""
    values = np.where(present, cells, "nan").astype(float)
    largest = np.nanmax(np.abs(values), initial=0)
    # Stata and SAS count days from 1960, and others from 1970: only a spreadsheet gets this high.
    if unit == "excel" or (unit is None and 30_000 <= largest < 60_000 and np.nanmin(values) > 60):
        millis = np.round((values - 25_569) * 86_400_000)
        times = pd.to_datetime(np.where(np.abs(millis) < 9e12, millis, np.nan), unit="ms")
        return pd.DatetimeIndex(times.to_numpy("M8[ns]")), ["excel"]
    if unit is None and largest < 1e8:
        raise _unclear(cite(int(present.argmax())))
    scale = np.full(len(cells), NANOS[unit]) if unit else _scales(values, cite)
    present &= np.abs(values) * scale < 9.2e18
    nanos = np.full(len(cells), _NAT)
    nanos[present] = _exact(cells[present], scale[present])
    units = [name for name, size in NANOS.items() if (scale[present] == size).any()]
    return pd.DatetimeIndex(nanos.view("M8[ns]")), units


def _unclear(cell: str) -> IngestError:
    return IngestError(
        f"{cell} is not clearly a time; give --time-format (codes such as %d%m%Y, or one of "
        f"{', '.join(UNITS)}), or name another column with --time-column"
    )


def _scales(values: np.ndarray, cite: Callable[[int], str]) -> np.ndarray:
    """Vendors change unit within a file. Size gives each row's, except around 1970, where all are small."""
    size = np.nan_to_num(np.abs(values), nan=np.nanmax(np.abs(values)))
    scale = np.array(list(NANOS.values()))[np.searchsorted([1e10, 1e13, 1e16], size)]
    years = 1970 + values * scale / 1e9 / _YEAR
    odd = (years < 1980) | (years > 2100)
    if not odd.any():
        return scale
    years = np.sort(1970 + values[~np.isnan(values)] * scale.min() / 1e9 / _YEAR)
    if years[0] < 1800 or years[-1] > 2100 or np.diff(years).max(initial=0) > 9:
        raise _unclear(cite(int(odd.argmax())))
    return np.full(len(values), scale.min())


def _exact(cells: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """A float holds only 16 of an epoch's 19 digits."""
    try:
        return cells.astype(np.int64) * scale
    except ValueError:
        return np.array([int(Decimal(cell) * size) for cell, size in zip(cells, scale.tolist(), strict=True)])
