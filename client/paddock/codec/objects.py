"""Labels and the contents of object columns, as msgpack that keeps their types.

Nil, booleans, numbers, text and bytes stand for themselves. All else is an array that starts with a tag.
"""

import datetime as dt
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import msgpack
import numpy as np
import pandas as pd

from . import plain, times
from .container import LayoutError, require
from .text import valid_utf8

MAX_DEPTH = 32
_AS_THEY_ARE = frozenset({type(None), bool, float, bytes})


def _zone_of(value: dt.datetime) -> str | None:
    return None if value.tzinfo is None else times.zone_name(value.tzinfo)


def _count_and_unit(value: np.datetime64 | np.timedelta64) -> list[Any]:
    return [int(value.astype("i8")), np.datetime_data(value.dtype)[0]]


def _timestamp(count: int, unit: str, zone: str | None) -> pd.Timestamp:
    stamp = pd.Timestamp(np.datetime64(count, unit))  # type: ignore[call-overload]
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(times.zone_named(zone))


def _datetime(text: str, zone: str | None) -> dt.datetime:
    value = dt.datetime.fromisoformat(text)
    return value if zone is None else value.astimezone(times.zone_named(zone))


def _array_parts(value: np.ndarray) -> list[Any]:
    fits_in_bytes = value.dtype.kind in "biufcMm"
    items = value.tobytes() if fits_in_bytes else value.reshape(-1).tolist()
    return [value.dtype.str if fits_in_bytes else None, list(value.shape), items]


def _array(dtype: str | None, shape: list[int], items: Any) -> np.ndarray:
    if dtype is None:
        return as_array(items).reshape(shape)
    require(np.dtype(dtype).kind in "biufcMm", "an array in a cell has a forbidden dtype")
    return np.frombuffer(items, dtype).reshape(shape).copy()


def _integer(value: int) -> bytes:
    return value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)


# tag: (type, its parts, the value made from those parts)
_FORMS: dict[str, tuple[type, Callable[[Any], Iterable[Any]], Callable[..., Any]]] = {
    "list": (list, iter, lambda *items: list(items)),
    "tuple": (tuple, iter, lambda *items: items),
    "set": (set, plain.simplify, lambda *items: set(items)),
    "frozenset": (frozenset, plain.simplify, lambda *items: frozenset(items)),
    "dict": (
        dict,
        lambda value: [part for pair in value.items() for part in pair],
        lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    ),
    "int": (int, lambda value: [_integer(value)], lambda data: int.from_bytes(data, "little", signed=True)),
    "complex": (complex, lambda value: [value.real, value.imag], complex),
    "decimal": (Decimal, lambda value: [str(value)], Decimal),
    "fraction": (Fraction, Fraction.as_integer_ratio, lambda top, bottom: Fraction(top, int(bottom))),
    "na": (type(pd.NA), lambda value: [], lambda: pd.NA),
    "nat": (type(pd.NaT), lambda value: [], lambda: pd.NaT),
    "date": (dt.date, lambda value: [value.isoformat()], dt.date.fromisoformat),
    "time": (dt.time, lambda value: [value.isoformat()], dt.time.fromisoformat),
    "datetime": (dt.datetime, lambda value: [value.isoformat(), _zone_of(value)], _datetime),
    "timedelta": (dt.timedelta, lambda value: [value.days, value.seconds, value.microseconds], dt.timedelta),
    "datetime64": (np.datetime64, _count_and_unit, np.datetime64),
    "timedelta64": (np.timedelta64, _count_and_unit, np.timedelta64),
    "timestamp": (pd.Timestamp, lambda value: [*_count_and_unit(value.asm8), _zone_of(value)], _timestamp),
    "duration": (
        pd.Timedelta,
        lambda value: _count_and_unit(value.asm8),
        lambda count, unit: pd.Timedelta(np.timedelta64(count, unit)),
    ),
    "period": (
        pd.Period,
        lambda value: [value.ordinal, *times.offset_parts(value.freq)],
        lambda ordinal, *freq: pd.Period(ordinal=ordinal, freq=times.offset_from(*freq)),
    ),
    "interval": (pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval),
    "ndarray": (np.ndarray, _array_parts, _array),
}
_TAG_OF_TYPE = {kind: tag for tag, (kind, _, _) in _FORMS.items()}


def _tagged(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind in _AS_THEY_ARE or (kind is int and -(2**63) <= value < 2**64):
        return value
    if kind is str:
        return valid_utf8(value)
    if depth > MAX_DEPTH:
        raise LayoutError(f"holds an item that contains itself or is nested over {MAX_DEPTH} levels deep")
    tag = _TAG_OF_TYPE.get(kind)
    if tag is not None:
        return [tag, *[_tagged(part, depth + 1) for part in _FORMS[tag][1](value)]]
    if isinstance(value, pd.DataFrame | pd.Series):
        raise LayoutError(f"holds a {kind.__name__} as an item", "use pd.concat, or return a dict of them")
    try:
        return _tagged(tuple(value) if isinstance(value, tuple) else plain.simplify(value), depth + 1)
    except plain.NoPlainForm as error:
        raise LayoutError(f"holds an item that {error.problem}", error.advice) from None


def _untagged(item: Any, depth: int) -> Any:
    if type(item) is not list:
        require(type(item) in _AS_THEY_ARE or type(item) in (int, str), "an object has no tag")
        return item
    require(depth <= MAX_DEPTH, "an object is nested too deeply")
    return _FORMS[item[0]][2](*[_untagged(part, depth + 1) for part in item[1:]])


def dumps(items: Iterable[Any]) -> bytes:
    return msgpack.packb([_tagged(item, 0) for item in items])


def loads(data: bytes | memoryview) -> list[Any]:
    items = msgpack.unpackb(data)
    require(type(items) is list, "objects are not in an array")
    return [item if type(item) is str else _untagged(item, 0) for item in items]


def as_array(items: list[Any]) -> np.ndarray:
    """A 1-D object array, even where the items are sequences of one length."""
    return np.fromiter(items, object, len(items))
