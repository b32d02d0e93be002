"""Finds where two values first differ, and what changed between two provenances."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...codec.text import shorten

_SHOWN = 80  # characters of one value
# The rest of a provenance is either the job itself, or says nothing of how its value came about.
_COMPARED = ("versions", "policy_hash", "limits")


@dataclass(frozen=True)
class Difference:
    where: str
    was: str
    now: str

    def __str__(self) -> str:
        return f"{self.where} was {self.was}, and is now {self.now}"


def _show(value: Any) -> str:
    if hasattr(value, "iloc") or isinstance(value, np.ndarray):
        return f"a {type(value).__name__} of shape {value.shape}"
    if isinstance(value, np.generic) and value.dtype.kind not in "Mm":
        value = value.item()
    if isinstance(value, int) and value.bit_length() > 2000:  # repr would meet Python's limit on digits
        return f"an int of {value.bit_length():,} bits"
    return shorten(str(value) if isinstance(value, pd.Timestamp | np.generic) else repr(value), _SHOWN)


def first(was: Any, now: Any, where: str = "value") -> Difference | None:
    """Numbers must be exactly equal. NaN equals NaN, and the order of a dict's keys does not count."""
    return next(_differences(was, now, where), None)


def _differences(was: Any, now: Any, where: str) -> Iterator[Difference]:
    if type(was) is not type(now):
        yield Difference(where, *(f"{_show(each)} ({type(each).__name__})" for each in (was, now)))
    elif isinstance(was, dict):
        for key in {**was, **now}:
            place = f"{where}[{_show(key)}]"
            if key in was and key in now:
                yield from _differences(was[key], now[key], place)
            else:
                yield Difference(
                    place, *(_show(each[key]) if key in each else "absent" for each in (was, now))
                )
    elif type(was) in (list, tuple):
        for position, pair in enumerate(zip(was, now, strict=False)):
            yield from _differences(*pair, f"{where}[{position}]")
        yield from _differences(len(was), len(now), f"len({where})")
    elif isinstance(was, np.ndarray):
        yield from _in_arrays(was, now, where)
    elif isinstance(was, pd.Series):
        yield from _differences(was.name, now.name, f"{where}.name")
        yield from _in_tables(was.to_frame(0), now.to_frame(0), where, is_series=True)
    elif isinstance(was, pd.DataFrame):
        yield from _in_tables(was, now, where, is_series=False)
    elif isinstance(was, str | bytes) and was != now and max(len(was), len(now)) > _SHOWN:
        pairs = enumerate(zip(was, now, strict=False))
        start = next((place for place, (old, new) in pairs if old != new), min(len(was), len(now)))
        yield Difference(f"{where}[{start}:]", _show(was[start:]), _show(now[start:]))
    elif was is not now and not _are_missing(was, now) and was != now:
        yield Difference(where, _show(was), _show(now))


def _are_missing(*values: Any) -> bool:
    return all(pd.isna(each) is True for each in values)


def _as_array(column: Any) -> np.ndarray:
    """NumPy would make floats of integers that have gaps, and lose digits."""
    if column.dtype.kind == "M" and not isinstance(column, np.ndarray):
        return pd.DatetimeIndex(column).values
    return np.asarray(column, None if isinstance(column.dtype, np.dtype) else object)


def _first_unequal(was: Any, now: Any) -> int | None:
    """The first position at which two columns differ, among those that both have."""
    count = min(len(was), len(now))
    was, now = (_as_array(getattr(each, "iloc", each)[:count]) for each in (was, now))
    kinds = {was.dtype.kind, now.dtype.kind}
    if kinds <= set("biufc") or kinds in ({"M"}, {"m"}):
        unequal = (was != now) & ~(pd.isna(was) & pd.isna(now))
        return int(unequal.argmax()) if unequal.any() else None
    pairs = enumerate(zip(was.tolist(), now.tolist(), strict=True))
    return next((position for position, (old, new) in pairs if first(old, new)), None)


def _in_types(was: Any, now: Any, where: str) -> Iterator[Difference]:
    """Versions of pandas choose other units for the same times, and other types for the same text."""

    def family(dtype: Any) -> Any:
        if dtype.kind in "Mm":
            return dtype.kind, str(getattr(dtype, "tz", None))
        return "text" if dtype.name in ("object", "str", "string") else dtype.name

    if family(was) != family(now):
        yield Difference(where, str(was), str(now))


def _in_arrays(was: np.ndarray, now: np.ndarray, where: str) -> Iterator[Difference]:
    if was.shape != now.shape:
        yield Difference(f"{where}.shape", str(was.shape), str(now.shape))
    elif (position := _first_unequal(was.ravel(), now.ravel())) is not None:
        place = ", ".join(map(str, np.unravel_index(position, was.shape))) or "()"
        yield Difference(f"{where}[{place}]", _show(was.flat[position]), _show(now.flat[position]))
    yield from _in_types(was.dtype, now.dtype, f"{where}.dtype")


def _in_labels(was: pd.Index, now: pd.Index, where: str) -> Iterator[Difference]:
    if isinstance(was, pd.RangeIndex) and isinstance(now, pd.RangeIndex):
        # Two labels settle a range, and a forged one may claim any number.
        position = _first_unequal(was[:2], now[:2])
    elif was.equals(now):
        position = None
    else:
        position = _first_unequal(was, now)
    if position is not None:
        yield Difference(f"{where}[{position}]", _show(was[position]), _show(now[position]))


def _in_tables(was: pd.DataFrame, now: pd.DataFrame, where: str, is_series: bool) -> Iterator[Difference]:
    columns = f"{where}.columns"
    yield from _in_labels(was.columns, now.columns, columns)
    yield from _differences(was.shape[1], now.shape[1], f"len({columns})")
    yield from _in_labels(was.index, now.index, f"{where}.index")
    places = range(min(was.shape[1], now.shape[1]))
    rows = ((_first_unequal(was.iloc[:, place], now.iloc[:, place]), place) for place in places)
    if cell := min(((row, place) for row, place in rows if row is not None), default=None):
        labels = [was.index[cell[0]]] if is_series else [was.index[cell[0]], was.columns[cell[1]]]
        place = f"{where}.loc[{', '.join(map(_show, labels))}]"
        yield Difference(place, _show(was.iloc[cell]), _show(now.iloc[cell]))
    yield from _differences(len(was), len(now), f"len({where})")
    yield from _differences(list(was.index.names), list(now.index.names), f"{where}.index.names")
    yield from _in_types(was.index.dtype, now.index.dtype, f"{where}.index.dtype")
    for label, old, new in zip(was.columns, was.dtypes, now.dtypes, strict=False):
        yield from _in_types(old, new, f"{where}.dtype" if is_series else f"{where}[{_show(label)}].dtype")


def changes(was: dict[str, Any], now: dict[str, Any]) -> list[dict[str, Any]]:
    """`{name, was, now}` for each version, policy or limit that differs. Nil is for one that is absent."""

    def flat(provenance: dict[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for field in _COMPARED:
            value = provenance.get(field)
            found |= value if isinstance(value, dict) else {field: value}
        return found

    old, new = flat(was), flat(now)
    names = (name for name in {**old, **new} if old.get(name) != new.get(name))
    return [{"name": name, "was": old.get(name), "now": new.get(name)} for name in names]
