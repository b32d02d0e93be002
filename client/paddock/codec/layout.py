"""DataFrames, Series and ndarrays as bytes that open without a copy (schemas/frame.md)."""

from typing import Any

import numpy as np
import pandas as pd

from . import arrays, columns, plain, timeaxis, times
from .container import LayoutError, Piece, Reader, Spec, Writer, read_header, require
from .text import shorten, valid_utf8

try:
    from pandas.api.internals import create_dataframe_from_blocks
except ImportError:  # before pandas 3
    from pandas.core.internals import BlockManager, make_block

    def create_dataframe_from_blocks(blocks: list[Any], index: pd.Index, columns: pd.Index) -> pd.DataFrame:
        manager = BlockManager(
            [make_block(values, places, ndim=2) for values, places in blocks], [columns, index]
        )
        if times.PANDAS < (2, 1):
            return pd.DataFrame(manager)
        return pd.DataFrame._from_mgr(manager, manager.axes)


__all__ = ["LayoutError", "decode", "encode", "summary"]

SUMMARY_COLUMNS = 200
_SUMMARY_WIDTH = 200  # characters of one name
_PLACE = np.dtype("<i8")


def encode(obj: Any) -> list[Piece]:
    """Give byte buffers to join or write in order. They share memory with the object.

    It is a DataFrame, Series or ndarray, or a table that offers Arrow's stream interface.
    """
    writer = Writer()
    body: Spec
    if plain.speaks_arrow(obj):
        try:
            obj = plain.simplify(obj)
        except plain.NoPlainForm as error:
            raise LayoutError(error.problem, error.advice) from None
    if isinstance(obj, np.ma.MaskedArray):
        obj = np.asarray(plain.simplify(obj))
    if isinstance(obj, np.ndarray):
        body = {"kind": "ndarray", "values": arrays.write_ndarray(np.asarray(obj), writer)}
    elif isinstance(obj, pd.Series):
        body = {
            "kind": "Series",
            "index": columns.write_index(obj.index, writer),
            "name": columns.write_label(obj.name),
            "values": columns.write_column(obj._values, writer),
        }
    elif isinstance(obj, pd.DataFrame):
        body = {
            "kind": "DataFrame",
            "index": columns.write_index(obj.index, writer),
            "columns": columns.write_index(obj.columns, writer),
            "blocks": _write_blocks(obj, writer),
        }
    else:
        raise LayoutError(
            f"a frame must be a DataFrame, Series, ndarray or Arrow table, not {type(obj).__name__}"
        )
    return writer.finish({"summary": {"kind": body["kind"], **_describe(obj)}, **body})


def decode(buffer: Any, *, trusted: bool = False) -> pd.DataFrame | pd.Series | np.ndarray:
    """Open a layout. The result is writable, and shares the buffer's memory if that is writable.

    `trusted` is for cells, where a forgery can harm nothing but the cell. It skips the checks that read
    data pages (codes, string offsets, UTF-8), and shares even a read-only buffer.
    """
    view = memoryview(buffer).cast("B")
    header, start = read_header(view)
    data = memoryview(bytearray(view[start:])) if view.readonly and not trusted else view[start:]
    try:
        return _read(header, Reader(data, header["buffers"], trusted))
    except (LayoutError, MemoryError):
        raise
    except Exception as error:  # NumPy and pandas refuse a forged header with errors of every kind
        raise LayoutError(
            f"broken frame layout: {type(error).__name__}: {shorten(str(error), 200)}"
        ) from error


def summary(buffer: Any) -> dict[str, Any]:
    """Describe a layout. Only its header need be there."""
    described = read_header(memoryview(buffer).cast("B"))[0].get("summary")
    if not isinstance(described, dict):
        raise LayoutError("broken frame layout: the summary is missing")
    return described


def _write_blocks(frame: pd.DataFrame, writer: Writer) -> list[Spec]:
    """One block per NumPy dtype, however pandas has split them, so that equal frames give equal bytes."""
    groups: dict[Any, list[tuple[np.ndarray, Any]]] = {}
    for block in frame._mgr.blocks:
        places, values = block.mgr_locs.as_array, block.values
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in columns.NUMPY_KINDS:
            values = arrays.little_endian(np.asarray(values))
            if len(places):
                groups.setdefault(values.dtype.str, []).append((places, values))
        else:
            for row, place in enumerate(places.tolist()):
                groups[place] = [(places[row : row + 1], values[row] if values.ndim == 2 else values)]
    specs = []
    for key in sorted(groups, key=lambda key: min(places.min() for places, _ in groups[key])):
        if isinstance(key, str):
            specs.append(_write_numpy_block(key, groups[key], writer))
            continue
        try:
            specs.append({**columns.write_column(groups[key][0][1], writer), "place": key})
        except LayoutError as error:
            raise LayoutError(
                f"has a column {_name(frame.columns[key])!r} that {error.problem}", error.advice
            ) from None
    return specs


def _write_numpy_block(dtype: str, parts: list[tuple[np.ndarray, np.ndarray]], writer: Writer) -> Spec:
    places = np.concatenate([places for places, _ in parts]).astype(_PLACE, copy=False)
    pieces = [values for _, values in parts]
    if len(places) > 1 and (places[1:] < places[:-1]).any():
        rows = [row for values in pieces for row in values]
        order = places.argsort()
        places, pieces = places[order], [rows[number] for number in order]
    return {"type": "numpy", "dtype": dtype, "places": places.tobytes(), "data": writer.add(*pieces)}


def _read(header: Spec, reader: Reader) -> pd.DataFrame | pd.Series | np.ndarray:
    kind = header["kind"]
    if kind == "ndarray":
        return arrays.read_ndarray(header["values"], reader)
    index = columns.read_index(header["index"], reader)
    if kind == "Series":
        values = columns.read_column(header["values"], reader)
        require(len(values) == len(index), "the values and the index differ in length")
        return pd.Series(values, index, values.dtype, columns.read_label(header["name"]), copy=False)
    require(kind == "DataFrame", "its kind is unknown")
    labels = columns.read_index(header["columns"], reader)
    blocks = [_read_block(spec, reader, len(index)) for spec in header["blocks"]]
    places = sorted(place for _, places in blocks for place in places.tolist())
    require(
        len(places) == len(labels) and places == list(range(len(places))), "blocks and columns do not match"
    )
    return create_dataframe_from_blocks(blocks, index=index, columns=labels)


def _read_block(spec: Spec, reader: Reader, rows: int) -> tuple[Any, np.ndarray]:
    values = columns.read_column(spec, reader)
    if "places" in spec:
        require(spec["type"] == "numpy" and spec["places"], "a block is malformed")
        places = np.frombuffer(spec["places"], _PLACE).copy()
    else:
        places = np.array([spec["place"]], _PLACE)
    require(len(values) == len(places) * rows, "a block and the index differ in length")
    return (values.reshape(len(places), rows) if isinstance(values, np.ndarray) else values), places


def _name(label: object) -> str:
    return shorten(valid_utf8(str(label)), _SUMMARY_WIDTH)


def _describe(obj: pd.DataFrame | pd.Series | np.ndarray) -> Spec:
    if isinstance(obj, np.ndarray):
        rows, count = (*obj.shape, 1, 1)[:2]
        pairs, index, stamps = [["", _name(obj.dtype)]], f"shape {obj.shape}", None
    else:
        rows, count = (*obj.shape, 1)[:2]
        pairs, index, stamps = _describe_columns(obj), _describe_index(obj.index), timeaxis.row_times(obj)
    return {"rows": rows, "column_count": count, "columns": pairs, "index": index, **describe_times(stamps)}


def _describe_columns(table: timeaxis.Table) -> list[list[str]]:
    if isinstance(table, pd.Series):
        return [["" if table.name is None else _name(table.name), _name(table.dtype)]]
    labels = table.columns if table.shape[1] <= SUMMARY_COLUMNS else table.columns[:SUMMARY_COLUMNS]
    pairs = [[_name(label), ""] for label in labels.tolist()]
    for block in table._mgr.blocks:
        places = block.mgr_locs.as_array
        dtype = _name(block.dtype)
        for place in places[places < SUMMARY_COLUMNS].tolist():
            pairs[place][1] = dtype
    return pairs


def _describe_index(index: pd.Index) -> str:
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    parts = (str(level.dtype) if level.name is None else f"{level.name}: {level.dtype}" for level in levels)
    return _name(", ".join(parts))


def describe_times(stamps: timeaxis.Times | None) -> Spec:
    zone = getattr(stamps, "tz", None)
    described: Spec = {"first": None, "last": None, "zone": zone and times.zone_name(zone)}
    if stamps is None:
        return described
    counts = stamps.asi8
    if len(counts) and counts.min() == timeaxis.NO_TIME:
        stamps = stamps.dropna()
        counts = stamps.asi8
    if len(counts):
        for key, position in (("first", counts.argmin()), ("last", counts.argmax())):
            described[key] = plain.simplify(stamps[position])
    return described
