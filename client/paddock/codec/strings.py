"""pandas' string dtypes, stored as Arrow stores them so that pyarrow can use the buffers in place."""

import functools
import itertools
from typing import Any

import numpy as np
import pandas as pd

from . import objects, times
from .container import Reader, Spec, Writer, require
from .text import valid_utf8

_OFFSET = np.dtype("<i8")
_BYTE = np.dtype("u1")


@functools.cache
def _dtype(missing: str) -> Any:
    """Give this pandas' dtype for strings whose missing value is `nan` or `na`; None if that is `object`."""
    require(missing in ("nan", "na"), "a string column's missing value is unknown")
    if missing == "na":
        return pd.StringDtype()
    return pd.StringDtype(na_value=np.nan) if times.PANDAS >= (3, 0) else None


def write(values: Any, writer: Writer) -> Spec:
    absent = np.asarray(values.isna())
    any_absent = bool(absent.any())
    if hasattr(values, "__arrow_array__") and values.dtype.storage != "python" and len(values):
        offsets, text = _arrow_buffers(values.__arrow_array__(), any_absent)
    else:
        encoded = [valid_utf8(item).encode() for item in values.to_numpy(object, na_value="")]
        offsets = np.fromiter(itertools.accumulate(map(len, encoded), initial=0), _OFFSET, len(encoded) + 1)
        text = np.frombuffer(b"".join(encoded), _BYTE)
    return {
        "type": "string",
        "missing": "na" if values.dtype.na_value is pd.NA else "nan",
        "offsets": writer.add(offsets),
        "data": writer.add(text),
        "valid": writer.add(np.packbits(~absent, bitorder="little")) if any_absent else None,
    }


def _arrow_buffers(chunks: Any, any_absent: bool) -> tuple[np.ndarray, np.ndarray]:
    if chunks.type != "large_string":
        chunks = chunks.cast("large_string")
    if any_absent:
        chunks = chunks.fill_null("")  # a null may still have text behind it
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    _, offset_buffer, text_buffer = array.buffers()
    offsets = np.frombuffer(offset_buffer, _OFFSET, len(array) + 1, array.offset * _OFFSET.itemsize)
    # A slice shares its parent's buffers, whose other rows must stay out.
    text = np.frombuffer(text_buffer or b"", _BYTE)[offsets[0] : offsets[-1]]
    return (offsets - offsets[0] if offsets[0] else offsets), text


def read(spec: Spec, reader: Reader) -> Any:
    dtype = _dtype(spec["missing"])
    offsets = reader.array(spec["offsets"], _OFFSET)
    text = reader.take(spec["data"])
    valid = None if spec["valid"] is None else reader.take(spec["valid"])
    count = len(offsets) - 1
    require(count >= 0 and (valid is None or len(valid) == (count + 7) // 8), "a string column is cut short")
    if not reader.trusted:
        in_order = offsets[0] == 0 and offsets[-1] == len(text) and (offsets[:-1] <= offsets[1:]).all()
        require(in_order, "a string column's offsets are out of order")
    # Before 2.2, pandas wants 32-bit offsets, so it cannot use the buffers in place.
    if dtype is not None and dtype.storage == "pyarrow" and times.PANDAS >= (2, 2):
        import pyarrow as pa

        buffers = [None if part is None else pa.py_buffer(part) for part in (valid, offsets, text)]
        array = pa.Array.from_buffers(pa.large_string(), count, buffers)
        if not reader.trusted:
            array.validate(full=True)
        return dtype.__from_arrow__(pa.chunked_array([array]))
    data = bytes(text)
    items = objects.as_array(
        [data[start:end].decode() for start, end in itertools.pairwise(offsets.tolist())]
    )
    if valid is not None:
        items[np.unpackbits(np.frombuffer(valid, _BYTE), count=count, bitorder="little") == 0] = np.nan
    return items if dtype is None else pd.array(items, dtype=dtype)
