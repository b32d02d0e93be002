"""A value as short text for a prompt. Of a large list or pandas table, only the part shown is read."""

import dataclasses
import datetime as dt
import itertools
from collections import deque
from collections.abc import Collection, Iterable, Mapping, MappingView, Set, Sized
from typing import Any

import numpy as np
import pandas as pd

from . import plain
from .advice import comes_from, instead_of
from .text import printable, shorten

MAX_CHARACTERS = 2000
_CELL_WIDTH = 28
_MAX_DEPTH = 6
_ROOM_FOR_ADVICE = 400
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}"}
# Rows and columns to show, tried in turn until the table fits.
_TABLE_SIZES = ((20, 12), (10, 12), (10, 8), (6, 6), (4, 4), (2, 2))


def preview(value: Any) -> str:
    """Give at most 2,000 characters of valid UTF-8, with no control characters but newline and tab."""
    try:
        text = value[: MAX_CHARACTERS + 1] if isinstance(value, str) else _render(value, MAX_CHARACTERS, 0)
    except MemoryError:
        raise
    except Exception:  # a job's own classes can raise anything, and a failed preview must not lose the value
        text = f"<{type(value).__name__}>"
    return shorten(printable(text), MAX_CHARACTERS)


def _render(value: Any, room: int, depth: int) -> str:
    kind = type(value)
    if value is None or kind is bool or kind is float:
        return repr(value)
    if kind is np.float64 or kind is np.int64:
        return repr(value.item())
    if kind is int:
        return repr(value) if value.bit_length() <= 2000 else f"<int of {value.bit_length():,} bits>"
    if kind is str or kind is bytes or kind is bytearray:
        return shorten(repr(value[:room]), max(room, 8))
    if depth > _MAX_DEPTH:
        return "…"
    if kind is not dict and plain.is_chart(value):
        return "<chart>"
    if isinstance(value, pd.DataFrame | pd.Series):
        text = _table(value, room)
        return f"\n{text}\n" if depth else text
    if isinstance(value, np.ndarray):
        return _ndarray(value, room, depth)
    return _collection(value, room, depth) or _render_simplified(value, room, depth)


def _collection(value: Any, room: int, depth: int) -> str | None:
    kind = type(value)
    if kind is not list and isinstance(value, list) and comes_from(value, "statsmodels.iolib."):
        return None  # a table of a summary
    if isinstance(value, Mapping):
        pairs = ((_render(key, 60, _MAX_DEPTH - 1) + ": ", item) for key, item in value.items())
        return _listing("{}", pairs, len(value), room, depth)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        fields = ((f"{name}=", item) for name, item in zip(value._fields, value, strict=False))
        return kind.__name__ + _listing("()", fields, len(value), room, depth)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        named = plain.simplify(value)
        return kind.__name__ + _listing(
            "()", ((f"{name}=", named[name]) for name in named), len(named), room, depth
        )
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return _listing("[]", (("", item) for item in value[:room]), len(value), room, depth)
    if isinstance(value, list | tuple | Set | range | deque | MappingView) and isinstance(value, Collection):
        return _listing(_BRACKETS.get(kind, "[]"), (("", item) for item in value), len(value), room, depth)
    return None


def _render_simplified(value: Any, room: int, depth: int) -> str:
    if isinstance(value, dt.date | dt.timedelta | np.float32):
        return _cell(value)
    if hasattr(value, "nnz"):  # a sparse matrix, which may be vast when dense
        return f"<{type(value).__name__} of shape {value.shape}>"
    if plain.speaks_arrow(value) and not isinstance(value, Sized):  # a stream can be read only once
        return f"<{type(value).__name__}, sent as a DataFrame>"
    try:
        simpler = plain.simplify(value)
    except plain.NoPlainForm:
        advice = f": {instead_of(value)}" if room > _ROOM_FOR_ADVICE else ""
        return f"<{type(value).__name__}, not sent{advice}>"
    return (
        simpler[:room]
        if type(simpler) is str and not isinstance(value, str)
        else _render(simpler, room, depth)
    )


def _listing(brackets: str, items: Iterable[tuple[str, Any]], count: int, room: int, depth: int) -> str:
    parts: list[str] = []
    room -= 24  # for the count of what is left out
    for prefix, item in items:
        # No one item may crowd out the few that follow it.
        share = room // min(count - len(parts), 4)
        part = prefix + _render(item, max(share - len(prefix), 40), depth + 1)
        room -= len(part) + 2
        if room < 0 and parts:
            break
        parts.append(part)
    if len(parts) < count:
        parts.append(f"… {count - len(parts):,} more")
    return brackets[0] + ", ".join(parts).replace("\n, ", "\n").replace(": \n", ":\n") + brackets[1]


def _cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return (
            "NaN" if value != value else f"{value:.2f}" if 1e4 <= abs(float(value)) < 1e13 else f"{value:.6g}"
        )
    if isinstance(value, dt.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, str):
        return shorten(value, _CELL_WIDTH).replace("\n", "\\n").replace("\t", "\\t")
    if isinstance(value, np.datetime64):
        return _cells(np.array([value]), [0])[0]
    if isinstance(value, np.void) and value.dtype.names:
        return shorten(f"({', '.join(_cell(value[name]) for name in value.dtype.names[:20])})", 200)
    if value is pd.NA or isinstance(value, dt.date | dt.timedelta):
        return str(value)
    return shorten(_render(value, 2 * _CELL_WIDTH, _MAX_DEPTH).replace("\n", " "), 2 * _CELL_WIDTH)


def _ends(count: int, most: int) -> list[int]:
    """All positions, or the first and last few."""
    return list(range(count)) if count <= most else [*range(most // 2), *range(count - most // 2, count)]


def _with_gap(shown: list[Any], count: int, gap: Any) -> list[Any]:
    half = len(shown) // 2
    return shown if len(shown) == count else [*shown[:half], gap, *shown[half:]]


def _cells(values: Any, positions: Any) -> list[str]:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "M":  # ten times faster than Timestamps
        stamps = np.asarray(values)[positions]
        unit: Any = next(
            (unit for unit in ("D", "s") if (stamps.astype(f"M8[{unit}]") == stamps).all()), "auto"
        )
        return [
            text[:10] + text[10:].replace("T", " ") for text in np.datetime_as_string(stamps, unit).tolist()
        ]
    whole = len(positions) == len(values)
    return [_cell(item) for item in (values if whole else values.take(positions)).tolist()]


def _labels(index: pd.Index, positions: list[int]) -> list[list[str]]:
    """One list of texts for each level."""
    if isinstance(index, pd.RangeIndex):
        return [[str(index.start + position * index.step) for position in positions]]
    if not isinstance(index, pd.MultiIndex):
        return [_cells(index._values, positions)]
    shown = index.take(positions)
    return [
        _cells(shown.get_level_values(level)._values, range(len(shown))) for level in range(index.nlevels)
    ]


def _table(table: pd.DataFrame | pd.Series, room: int) -> str:
    for most_rows, most_columns in _TABLE_SIZES:
        if most_rows < 20 or len(table) <= 20:
            text = _table_of_size(table, most_rows, most_columns)
            if len(text) <= room:
                return text
    return text.partition("\n")[0]


def _table_of_size(table: pd.DataFrame | pd.Series, most_rows: int, most_columns: int) -> str:
    count = len(table)
    rows = _ends(count, most_rows)
    if isinstance(table, pd.Series):
        title = f"Series: {count:,} rows, {table.dtype}"
        body = [
            [
                "" if table.name is None else _cell(table.name),
                *_with_gap(_cells(table._values, rows), count, "…"),
            ]
        ]
    else:
        width = table.shape[1]
        title = f"DataFrame: {count:,} rows × {width:,} columns"
        places = _ends(width, most_columns)
        heads = ["/".join(levels) for levels in zip(*_labels(table.columns, places), strict=True)]
        body = [
            [head, *_with_gap(_cells(table._get_column_array(place), rows), count, "…")]
            for head, place in zip(heads, places, strict=True)
        ]
        body = _with_gap(body, width, ["…"] * (len(rows) + 1 + (len(rows) < count)))
    index = [
        ["" if name is None else _cell(name), *_with_gap(labels, count, "…")]
        for name, labels in zip(table.index.names, _labels(table.index, rows), strict=True)
    ]
    padded = [_padded(column, str.ljust) for column in index] + [
        _padded(column, str.rjust) for column in body
    ]
    lines = ("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))
    return "\n".join(itertools.chain([title], filter(None, lines)))


def _padded(cells: list[str], justify: Any) -> list[str]:
    width = max(map(len, cells))
    return [justify(cell, width) for cell in cells]


def _ndarray(values: np.ndarray, room: int, depth: int) -> str:
    title = f"ndarray {values.shape} {values.dtype}"
    if values.size == 0 or depth >= _MAX_DEPTH:
        return title
    if isinstance(values, np.matrix):  # whose rows stay 2-D
        values = np.asarray(values)
    for most in (20, 10, 6, 4, 2):
        if np.prod(np.minimum(values.shape, most)) * 3 <= room:
            text = f"{title} {_nested(values, most)}"
            if len(text) <= room:
                return text
    return title


def _nested(values: np.ndarray, most: int) -> str:
    if values.ndim == 0:
        return _cell(values[()])
    items = [values[position] for position in _ends(len(values), most)]
    parts = [_nested(item, most) if values.ndim > 1 else _cell(item) for item in items]
    return "[" + (",\n " if values.ndim > 1 else ", ").join(_with_gap(parts, len(values), "…")) + "]"
