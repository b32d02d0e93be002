"""NumPy arrays of any shape and dtype, to and from a layout's buffers."""

import datetime as dt
import functools
import math
import re
from typing import Any

import numpy as np

from . import objects
from .container import LayoutError, Reader, Spec, Writer, require
from .text import valid_utf8

_SIMPLE_DTYPE = re.compile(r"[<|][biufcMmSUV]\d{1,9}(\[\d{0,9}[A-Za-z]{1,2}\])?", re.ASCII)
_MAX_RECORD_DEPTH = 6  # keeps the header within its 32 levels
_DICTIONARY_FROM = 64  # items


@functools.lru_cache(maxsize=256)
def dtype_named(name: str) -> np.dtype:
    require(_SIMPLE_DTYPE.fullmatch(name), "a dtype is unknown")
    return np.dtype(name)


def little_endian(values: np.ndarray) -> np.ndarray:
    return values.astype(values.dtype.newbyteorder("<")) if values.dtype.byteorder == ">" else values


def write_raw(values: np.ndarray, writer: Writer) -> Spec:
    values = little_endian(values)
    return {"type": "numpy", "dtype": values.dtype.str, "data": writer.add(values)}


def read_raw(spec: Spec, reader: Reader, kinds: str) -> np.ndarray:
    dtype = dtype_named(spec["dtype"])
    require(dtype.kind in kinds, "a dtype is out of place")
    return reader.array(spec["data"], dtype)


def write_objects(values: np.ndarray, writer: Writer) -> Spec:
    """Store repeating symbols and dates once each: opening them then builds few objects."""
    items = values.tolist()
    kinds = set(map(type, items)) if len(items) >= _DICTIONARY_FROM else set()
    if kinds and kinds <= {str, dt.date, type(None), float} and kinds & {str, dt.date}:
        if float in kinds:  # each NaN would be a key of its own, and -0.0 would pass for 0.0
            items = [math.nan if item != item else item for item in items]
        numbers = {item: number for number, item in enumerate(dict.fromkeys(items))}
        if 2 * len(numbers) <= len(items) and 0.0 not in numbers:
            codes = np.fromiter(map(numbers.__getitem__, items), np.min_scalar_type(len(numbers)), len(items))
            data = writer.add(objects.dumps(numbers))
            return {"type": "object", "data": data, "codes": write_raw(codes, writer)}
    return {"type": "object", "data": writer.add(objects.dumps(items))}


def read_objects(spec: Spec, reader: Reader) -> np.ndarray:
    values = objects.as_array(objects.loads(reader.take(spec["data"])))
    return values.take(read_raw(spec["codes"], reader, "u")) if "codes" in spec else values


def write_ndarray(values: np.ndarray, writer: Writer, depth: int = 0) -> Spec:
    spec: Spec
    if values.dtype.names:
        if depth >= _MAX_RECORD_DEPTH:
            raise LayoutError(f"has records nested over {_MAX_RECORD_DEPTH} levels deep")
        # Field by field: the padding between fields is stray memory, and a field may hold objects.
        fields = [
            [valid_utf8(name), write_ndarray(values[name], writer, depth + 1)] for name in values.dtype.names
        ]
        spec = {"type": "records", "fields": fields}
    elif values.dtype.kind in "biufcMmSUV" and values.dtype.itemsize:
        spec = write_raw(values, writer)
    else:
        spec = write_objects(values.astype(object, copy=False).reshape(-1), writer)
    return {**spec, "shape": values.shape}


def read_ndarray(spec: Spec, reader: Reader, depth: int = 0) -> np.ndarray:
    shape = tuple(spec["shape"])
    require(all(type(length) is int and length >= 0 for length in shape), "a shape is malformed")
    if spec["type"] == "records":
        require(depth < _MAX_RECORD_DEPTH, "records are nested too deeply")
        return _records(
            [(name, read_ndarray(field, reader, depth + 1)) for name, field in spec["fields"]], shape
        )
    if spec["type"] == "object":
        return read_objects(spec, reader).reshape(shape)
    require(spec["type"] == "numpy", "an array's type is unknown")
    values = read_raw(spec, reader, "biufcMmSUV")
    if values.dtype.kind == "U" and not reader.trusted:
        require(values.view("<u4").max(initial=0) <= 0x10FFFF, "text is not Unicode")
    return values.reshape(shape)


def _records(fields: list[tuple[str, np.ndarray]], shape: tuple[int, ...]) -> np.ndarray:
    require(
        fields and all(field.shape[: len(shape)] == shape for _, field in fields), "fields differ in shape"
    )
    dtype: list[Any] = [(name, field.dtype, field.shape[len(shape) :]) for name, field in fields]
    records = np.zeros(shape, dtype)
    for name, field in fields:
        if field.size:
            records[name] = field
    return records
