"""DataFrames, Series and ndarrays in forms that other languages read (schemas/values.md)."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd

from .container import LayoutError, Piece
from .fitting import index_of, levels_of
from .text import shorten

_KEY = b"paddock"  # in an Arrow schema's metadata
_INSTEAD = 'or ask for tables="plain"'


def _items(values: Any) -> list[Any]:
    """Not tolist() alone, which makes NumPy's times bare numbers."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "Mm":
        return values.tolist()
    return [_items(row) for row in values] if values.ndim > 1 else list(values)


def to_plain(table: Any) -> dict[str, Any]:
    """The cells are still Python's objects, which are then sent as in any other value."""
    if isinstance(table, np.ndarray):
        return {"index": None, "columns": None, "data": _items(table) if table.ndim else table[()]}
    if table.ndim == 1:
        labels, columns = [table.name], [table.tolist()]
    else:
        labels, columns = table.columns.tolist(), [column.tolist() for _, column in table.items()]
    rows = list(zip(*columns, strict=True)) if columns else [()] * len(table)
    return {"index": table.index.tolist(), "columns": labels, "data": rows}


def _as_frame(table: Any) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Also gives what it takes to turn the DataFrame back."""
    if isinstance(table, pd.DataFrame):
        return table, {"kind": "DataFrame"}
    if isinstance(table, pd.Series):
        named = table.name is not None
        return table.to_frame(table.name if named else "value"), {"kind": "Series", "named": named}
    facts = {"kind": "ndarray", "shape": table.shape, "records": bool(table.dtype.names)}
    table = np.asarray(table)
    if table.dtype.names:
        return pd.DataFrame({name: _items(table.ravel()[name]) for name in table.dtype.names}), facts
    if table.ndim < 2:
        return pd.DataFrame({"value": table.ravel()}), facts
    return pd.DataFrame(table.reshape(len(table), math.prod(table.shape[1:]))), facts


def _as_text(label: Any) -> Any:
    return None if label is None else str(label)


def _is_pandas_own(dtype: Any) -> bool:
    if isinstance(dtype, pd.CategoricalDtype):
        return _is_pandas_own(dtype.categories.dtype)
    return isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype | pd.SparseDtype)


def _portable_values(values: Any) -> Any:
    """Arrow would hold periods and intervals as extensions that only pandas understands."""
    if not _is_pandas_own(values.dtype):
        return values
    if isinstance(values.dtype, pd.SparseDtype):
        return np.asarray(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.array.rename_categories(str)
    return np.where(values.isna(), np.array(None), np.asarray(values.astype(str), object))


def _portable(frame: pd.DataFrame) -> pd.DataFrame:
    """Leaves only what every reader of Arrow can use, and what pyarrow can turn back into labels."""
    frame = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if _is_pandas_own(dtype):
            frame.isetitem(position, _portable_values(frame.iloc[:, position]))
    rows = [pd.Index(_portable_values(level)) for level in levels_of(frame.index)]
    labels = [
        level if level.dtype == np.int64 else pd.Index([str(label) for label in level])
        for level in levels_of(frame.columns)
    ]
    frame.index = index_of(rows, [_as_text(name) for name in frame.index.names])
    frame.columns = index_of(labels, [_as_text(name) for name in frame.columns.names])
    return frame


def _unfit_part(frame: pd.DataFrame, refusals: tuple[type[Exception], ...], error: Exception) -> str:
    import pyarrow as pa

    part = "an index"
    for label, column in frame.items():
        try:
            pa.array(column, from_pandas=True)
        except refusals as own_error:
            part, error = f"a column {shorten(repr(label), 60)}", own_error
            break
    return f"has {part} that Arrow cannot hold ({shorten(str(error), 200)})"


def to_arrow(table: Any) -> Piece:
    """An Arrow IPC stream."""
    try:
        import pyarrow as pa
    except ImportError:
        problem = "cannot be sent as Arrow, because this worker has no pyarrow"
        raise LayoutError(problem, f"install it there, {_INSTEAD}") from None
    frame, facts = _as_frame(table)
    frame = _portable(frame)
    if not frame.columns.is_unique:
        label = shorten(repr(frame.columns[frame.columns.duplicated()][0]), 60)
        raise LayoutError(f"has two columns {label}, which Arrow's readers mix up", f"rename one, {_INSTEAD}")
    # Any other RangeIndex becomes a column, since only pandas reads one from the metadata.
    numbered = frame.index.names == [None] and frame.index.equals(pd.RangeIndex(len(frame)))
    refusals = (pa.ArrowException, TypeError, ValueError, OverflowError)
    try:
        converted = pa.Table.from_pandas(frame, preserve_index=None if numbered else True, nthreads=1)
    except MemoryError:
        raise
    except refusals as error:
        problem = _unfit_part(frame, refusals, error)
        raise LayoutError(problem, f"give it one type, such as with .astype(str), {_INSTEAD}") from None
    converted = converted.replace_schema_metadata({**converted.schema.metadata, _KEY: json.dumps(facts)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(
        sink, converted.schema, options=pa.ipc.IpcWriteOptions(use_threads=False)
    ) as writer:
        writer.write_table(converted)
    return memoryview(sink.getvalue()).cast("B")


def _from_frame(frame: pd.DataFrame, facts: dict[str, Any]) -> Any:
    if facts.get("kind") == "Series":
        return frame.iloc[:, 0].rename(frame.columns[0] if facts["named"] else None)
    if facts.get("kind") == "ndarray":
        values = np.asarray(frame.to_records(index=False)) if facts["records"] else frame.to_numpy(copy=True)
        return values.reshape(facts["shape"])
    return frame


def from_arrow(data: Piece) -> Any:
    """Reads a stream that a hostile job may have written. Raises ImportError where pyarrow is absent."""
    import pyarrow as pa

    if hasattr(pa, "PyExtensionType") and not hasattr(pa.PyExtensionType, "set_auto_load"):
        raise ImportError("before version 14.0.1, pyarrow unpickles what a stream tells it to")
    try:
        table = pa.ipc.open_stream(data).read_all()
        table.validate(full=True)
        facts = json.loads((table.schema.metadata or {}).get(_KEY, b"{}"))
        return _from_frame(table.to_pandas(use_threads=False).copy(), facts)  # The copy is writable.
    except MemoryError:
        raise
    except Exception as error:  # pyarrow and pandas refuse forged metadata with errors of every kind.
        raise ValueError(f"broken value: an Arrow stream: {shorten(str(error), 200)}") from error
