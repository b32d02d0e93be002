"""What the objects that research code ordinarily returns become as plain data (schemas/values.md)."""

import array
import dataclasses
import datetime as dt
import enum
import functools
import io
import numbers
import pathlib
import types
import uuid
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence, Set
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from .advice import Advised, comes_from, instead_of
from .text import shorten

TABLES = (pd.DataFrame, pd.Series, np.ndarray)


class NoPlainForm(Advised, TypeError):
    """The object cannot be turned into plain data."""


def is_chart(value: object) -> bool:
    """A figure, a part of one, or the list or grid of them that a plotting call gives back."""
    if isinstance(value, np.ndarray):
        return value.dtype == object and value.size > 0 and all(map(_is_chart_part, value.flat))
    if isinstance(value, list | tuple) and value:
        return all(_is_chart_part(item) or (type(item) is np.ndarray and is_chart(item)) for item in value)
    return _is_chart_part(value)


def _is_chart_part(value: object) -> bool:
    kind = type(value)
    if kind.__module__ == "builtins":
        return False
    return comes_from(value, "matplotlib.", "seaborn.") or (
        kind.__name__.endswith("Display") and comes_from(value, "sklearn.")
    )


def speaks_arrow(value: object) -> bool:
    """Whether it is another library's table, such as polars', that offers Arrow's stream interface."""
    return hasattr(type(value), "__arrow_c_stream__") and not isinstance(value, TABLES)


def _from_arrow(value: Any) -> pd.DataFrame | pd.Series:
    kind = f"{type(value).__module__.partition('.')[0]} {type(value).__name__}"
    try:
        import pyarrow as pa
    except ImportError:
        raise NoPlainForm(f"is a {kind}, which needs pyarrow", "install it, or use a pandas table") from None
    try:
        if len(getattr(value, "shape", ())) == 1 or isinstance(value, pa.ChunkedArray):
            return (
                pa.chunked_array(value).to_pandas(date_as_object=False).rename(getattr(value, "name", None))
            )
        return pa.RecordBatchReader.from_stream(value).read_all().to_pandas(date_as_object=False)
    except pa.ArrowException as error:
        problem = f"is a {kind} that pandas cannot hold ({shorten(str(error), 200)})"
        raise NoPlainForm(problem, "cast its columns to numbers, text or times") from None


def _unmask(value: np.ma.MaskedArray) -> Any:
    if value.ndim == 0 or value.dtype.names:
        return value.tolist()
    if not value.mask.any():
        return np.asarray(value)
    if value.dtype.kind in "fc":
        return np.asarray(value.filled(np.nan))
    return np.where(value.mask, np.array(None), np.asarray(value).astype(object))


def _sorted_if_possible(items: Set[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return list(items)


def _datetime64_text(value: np.datetime64) -> str | None:
    if np.isnat(value):
        return None
    whole_seconds = value.astype("M8[s]")
    return str(whole_seconds if value.dtype > whole_seconds.dtype and value == whole_seconds else value)


def _duration_text(value: Any) -> str | None:
    """Not Timedelta.isoformat(), which overflows past 292 years and writes -1 hour as P-1DT23H."""
    if isinstance(value, np.timedelta64):
        unit, count = np.datetime_data(value.dtype)[0], int(value.astype("i8"))
        if np.isnat(value):
            return None
        if unit in ("Y", "M"):
            return f"{'-' * (count < 0)}P{abs(count)}{unit}"
        total = count * int(np.timedelta64(1, unit).astype("m8[ns]").astype("i8"))  # type: ignore[call-overload]
    else:
        microseconds = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
        total = microseconds * 1000 + getattr(value, "nanoseconds", 0)
    seconds, fraction = divmod(abs(total), 10**9)
    whole = f"P{seconds // 86_400}DT{seconds // 3600 % 24}H{seconds // 60 % 60}M{seconds % 60}"
    return "-" * (total < 0) + whole + f".{fraction:09}".rstrip(".0") + "S"


def _contents(buffer: io.BytesIO | io.StringIO) -> bytes | str:
    if buffer.closed:
        raise NoPlainForm(f"is a closed {type(buffer).__name__}", "take .getvalue() before it is closed")
    return buffer.getvalue()


@functools.lru_cache(256)
def _drained(iterator: Iterator[Any]) -> list[Any]:
    """Remembered, since the preview reads a value again after it has been packed."""
    return list(iterator)


# The first match wins: an IntEnum is an int, a timedelta64 an integer, and a str a Sequence.
_RULES: list[tuple[Any, Callable[[Any], Any]]] = [
    (enum.Enum, lambda value: value.value if issubclass(type(value), int | float | str) else value.name),
    (np.bool_, bool),
    ((type(pd.NaT), type(pd.NA)), lambda value: None),
    ((dt.timedelta, np.timedelta64), _duration_text),
    ((Decimal, Fraction), str),
    (numbers.Integral, int),
    (numbers.Real, float),
    (numbers.Complex, lambda value: {"real": float(value.real), "imag": float(value.imag)}),
    (str, str.__str__),
    ((bytes, bytearray, memoryview), bytes),
    ((dt.date, dt.time), lambda value: value.isoformat()),
    (np.datetime64, _datetime64_text),
    (np.void, lambda value: value.tolist()),
    (np.ma.MaskedArray, _unmask),
    ((pd.Period, pd.Interval, dt.tzinfo, pathlib.PurePath, uuid.UUID), str),
    ((np.dtype, pd.api.extensions.ExtensionDtype), str),
    (pd.offsets.BaseOffset, lambda value: value.freqstr),
    ((pd.Index, pd.api.extensions.ExtensionArray, array.array), lambda value: value.tolist()),
    (np.poly1d, lambda value: value.coeffs),
    (Mapping, lambda value: dict(value.items())),
    ((Sequence, MappingView), list),
    ((zip, map, filter, enumerate, reversed, type(reversed([]))), _drained),
    (Set, _sorted_if_possible),
    (types.SimpleNamespace, vars),
    ((io.BytesIO, io.StringIO), _contents),
    (BaseException, lambda error: f"{type(error).__name__}: {error}"),
    (type, lambda kind: kind.__name__),
]
_rule_of_type: dict[type, Callable[[Any], Any]] = {np.float64: float, np.int64: int}


def simplify(value: Any) -> Any:
    """Take one step towards plain data or a table. What the result holds may need further steps."""
    rule = _rule_of_type.get(type(value))
    if rule is None:
        rule = _rule_of_type[type(value)] = _rule_for(value)
    return rule(value)


def _rule_for(value: Any) -> Callable[[Any], Any]:
    if _is_chart_part(value):  # charts come back as artifacts
        return lambda chart: None
    if comes_from(value, "statsmodels.iolib."):  # a summary, or one of its tables, which is also a list
        return str
    if speaks_arrow(value):
        return _from_arrow
    return next((rule for kinds, rule in _RULES if isinstance(value, kinds)), _simplify_by_shape)


def _simplify_by_shape(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if comes_from(value, "scipy."):
        if hasattr(value, "todense"):
            return np.asarray(value.todense())
        if type(value).__name__.endswith("Result"):
            return _public_data(value)
    if comes_from(value, "statsmodels.") and type(value).__name__ in _STATSMODELS:
        return _STATSMODELS[type(value).__name__](value)
    if comes_from(value, "pandas.io.formats.style"):
        return value.data
    raise NoPlainForm(f"has type {type(value).__name__}, which cannot be sent", instead_of(value))


def _public_data(value: object) -> dict[str, Any]:
    return {name: item for name, item in vars(value).items() if name[0] != "_" and not callable(item)}


def _fields(*names: str) -> Callable[[Any], dict[str, Any]]:
    return lambda value: {name: getattr(value, name) for name in names if hasattr(value, name)}


# The results of statsmodels that are only a record of numbers. A fitted model is not one of them.
_STATSMODELS: dict[str, Callable[[Any], Any]] = {
    "ContrastResults": _fields("statistic", "pvalue", "effect", "sd", "df_num", "df_denom"),
    "DecomposeResult": _fields("observed", "trend", "seasonal", "resid"),
    "JohansenTestResult": _fields(
        "trace_stat", "trace_stat_crit_vals", "max_eig_stat", "max_eig_stat_crit_vals", "eig", "evec"
    ),
    "PredictionResults": lambda value: value.summary_frame(),
    "PredictionResultsWrapper": lambda value: value.summary_frame(),
    "TukeyHSDResults": str,
    "Holder": _public_data,
    "HolderTuple": _public_data,
}
