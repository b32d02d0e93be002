"""One column or index of any pandas dtype, to and from a layout's buffers."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from . import arrays, objects, strings, times
from .container import LayoutError, Reader, Spec, Writer, require
from .text import valid_utf8

NUMPY_KINDS = "biufcMm"
_MASKED = {
    "b": pd.arrays.BooleanArray,
    "i": pd.arrays.IntegerArray,
    "u": pd.arrays.IntegerArray,
    "f": pd.arrays.FloatingArray,
}
_MASKED_TYPES = tuple(_MASKED.values())


def write_label(label: Any) -> str | bytes | None:
    if label is None:
        return None
    return valid_utf8(label) if isinstance(label, str) else objects.dumps([label])


def read_label(stored: str | bytes | None) -> Any:
    if stored is None or isinstance(stored, str):
        return stored
    (label,) = objects.loads(stored)
    hash(label)
    return label


def _write_freq(freq: Any) -> bytes | None:
    known = freq is not None and type(freq).__name__ in pd.offsets.__all__
    try:
        return objects.dumps(times.offset_parts(freq)) if known else None
    except ValueError:  # An option such as a dateutil weekday cannot be stored. Only the frequency is lost.
        return None


@functools.lru_cache(maxsize=64)
def _read_freq(stored: bytes) -> Any:
    """None for a frequency that only another version of pandas has. An index's times do not need it."""
    name, n, normalize, options = objects.loads(stored)
    try:
        return times.offset_from(name, n, normalize, options)
    except (LayoutError, TypeError):
        return None


@functools.lru_cache(maxsize=256)
def _zoned_dtype(dtype: np.dtype, zone: str) -> pd.DatetimeTZDtype:
    return pd.DatetimeTZDtype(np.datetime_data(dtype)[0], times.zone_named(zone))


def write_column(values: Any, writer: Writer) -> Spec:
    """Store a 1-D ndarray or pandas array."""
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        if dtype.kind in NUMPY_KINDS:
            return arrays.write_raw(np.asarray(values), writer)
    elif isinstance(dtype, pd.StringDtype):
        return strings.write(values, writer)
    elif isinstance(dtype, pd.DatetimeTZDtype):
        return {
            **arrays.write_raw(values._ndarray, writer),
            "type": "zoned",
            "zone": times.zone_name(dtype.tz),
        }
    elif isinstance(dtype, pd.CategoricalDtype):
        return {
            **arrays.write_raw(values.codes, writer),
            "type": "category",
            "categories": _write_categories(dtype.categories, writer),
            "ordered": bool(dtype.ordered),
        }
    elif isinstance(values, _MASKED_TYPES):
        mask = values.isna()
        data = values.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)) if mask.any() else values._data
        return {**arrays.write_raw(data, writer), "type": "masked", "mask": writer.add(mask)}
    elif isinstance(dtype, pd.PeriodDtype):
        return {**arrays.write_raw(values.asi8, writer), "type": "period", "freq": _write_freq(values.freq)}
    elif isinstance(dtype, pd.IntervalDtype):
        left, right = (write_column(side._values, writer) for side in (values.left, values.right))
        return {"type": "interval", "left": left, "right": right, "closed": values.closed}
    elif isinstance(dtype, pd.SparseDtype):
        dense = write_column(np.asarray(values, dtype.subtype if dtype.subtype.kind == "f" else None), writer)
        return {"type": "sparse", "values": dense, "fill": write_label(dtype.fill_value)}
    elif hasattr(dtype, "pyarrow_dtype"):
        return {"type": "arrow", "values": write_column(_without_arrow(values), writer), "dtype": dtype.name}
    return arrays.write_objects(np.asarray(values, dtype=object), writer)


def _write_categories(categories: pd.Index, writer: Writer) -> Spec:
    return write_index(categories.to_flat_index(), writer)


def _without_arrow(values: Any) -> Any:
    """Give an Arrow-backed column in the nearest dtype that a reader without pyarrow has too."""
    chunks = values.__arrow_array__()
    dtype = values.dtype.numpy_dtype
    if dtype.kind in _MASKED and dtype != np.float16:
        return _MASKED[dtype.kind](values.to_numpy(dtype, na_value=dtype.type(0)), values.isna())
    if str(chunks.type).startswith(("timestamp", "duration")):
        return chunks.to_pandas()._values
    return objects.as_array(chunks.to_pylist())


def _read_numpy(spec: Spec, reader: Reader) -> np.ndarray:
    values = arrays.read_raw(spec, reader, NUMPY_KINDS)
    return times.in_supported_unit(values) if values.dtype.kind in "Mm" else values


def _read_zoned(spec: Spec, reader: Reader) -> Any:
    values = times.in_supported_unit(arrays.read_raw(spec, reader, "M"))
    return pd.arrays.DatetimeArray._simple_new(values, dtype=_zoned_dtype(values.dtype, spec["zone"]))


def _read_codes(spec: Spec, reader: Reader, count: int) -> np.ndarray:
    codes = arrays.read_raw(spec, reader, "i")
    if not reader.trusted and len(codes):  # pandas follows codes without checking bounds
        require(codes.min() >= -1 and codes.max() < count, "a code is out of range")
    return codes


def _read_category(spec: Spec, reader: Reader) -> pd.Categorical:
    dtype = pd.CategoricalDtype(read_index(spec["categories"], reader), bool(spec["ordered"]))
    codes = _read_codes(spec, reader, len(dtype.categories))
    if times.PANDAS >= (2, 1):
        return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
    return pd.Categorical(codes, dtype=dtype, fastpath=True)


def _read_masked(spec: Spec, reader: Reader) -> Any:
    values = arrays.read_raw(spec, reader, "biuf")
    return _MASKED[values.dtype.kind](values, reader.array(spec["mask"], np.dtype(bool)))


def _read_period(spec: Spec, reader: Reader) -> Any:
    ordinals = reader.array(spec["data"], np.dtype("<i8"))
    freq = _read_freq(spec["freq"])
    require(freq is not None, "a period's frequency is unknown")
    return pd.arrays.PeriodArray(ordinals, dtype=pd.PeriodDtype(freq))


def _read_interval(spec: Spec, reader: Reader) -> Any:
    left, right = (read_column(spec[side], reader) for side in ("left", "right"))
    return pd.arrays.IntervalArray.from_arrays(left, right, spec["closed"])


def _read_sparse(spec: Spec, reader: Reader) -> Any:
    return pd.arrays.SparseArray(read_column(spec["values"], reader), fill_value=read_label(spec["fill"]))


def _read_arrow(spec: Spec, reader: Reader) -> Any:
    values = read_column(spec["values"], reader)
    name = spec["dtype"]
    require(name.endswith("[pyarrow]"), "an Arrow dtype is malformed")
    try:
        # To pandas, "string[pyarrow]" names its own string dtype.
        return pd.array(values, dtype=pd.ArrowDtype.construct_from_string(name.replace("string[", "utf8[")))
    except (ImportError, NameError, AttributeError, TypeError, NotImplementedError):
        return values  # no pyarrow here, or a nested type that pandas cannot name


_READERS: dict[str, Callable[[Spec, Reader], Any]] = {
    "numpy": _read_numpy,
    "object": arrays.read_objects,
    "string": strings.read,
    "zoned": _read_zoned,
    "category": _read_category,
    "masked": _read_masked,
    "period": _read_period,
    "interval": _read_interval,
    "sparse": _read_sparse,
    "arrow": _read_arrow,
}


def read_column(spec: Spec, reader: Reader) -> Any:
    return _READERS[spec["type"]](spec, reader)


def write_index(index: pd.Index, writer: Writer) -> Spec:
    if isinstance(index, pd.MultiIndex):
        return {
            "type": "multi",
            "levels": [write_index(level.to_flat_index(), writer) for level in index.levels],
            "codes": [arrays.write_raw(codes, writer) for codes in index.codes],
        }
    spec: Spec
    if isinstance(index, pd.RangeIndex):
        spec = {"type": "range", "range": [index.start, index.stop, index.step]}
    else:
        spec = write_column(index._values, writer)
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        spec["freq"] = _write_freq(index.freq)
    spec["name"] = write_label(index.name)
    return spec


def read_index(spec: Spec, reader: Reader) -> pd.Index:
    if spec["type"] == "multi":
        return _read_multi_index(spec, reader)
    name = read_label(spec["name"])
    if spec["type"] == "range":
        return pd.RangeIndex(*spec["range"], name=name)
    values = read_column(spec, reader)
    if spec["type"] == "string":  # most frames' columns, which need none of the constructor's inference
        return pd.Index._simple_new(values, name)
    if spec["type"] not in ("numpy", "zoned") or values.dtype.kind not in "Mm":
        return pd.Index(values, dtype=values.dtype, name=name, copy=False, tupleize_cols=False)
    # The public constructors would read every stamp to check it against the frequency.
    freq = spec["freq"] and _read_freq(spec["freq"])
    stamps = getattr(values, "_ndarray", values)
    if values.dtype.kind == "M":
        return pd.DatetimeIndex._simple_new(
            pd.arrays.DatetimeArray._simple_new(stamps, freq, values.dtype), name
        )
    return pd.TimedeltaIndex._simple_new(
        pd.arrays.TimedeltaArray._simple_new(stamps, freq, values.dtype), name
    )


def _read_multi_index(spec: Spec, reader: Reader) -> pd.MultiIndex:
    require(all(level["type"] != "multi" for level in spec["levels"]), "a MultiIndex is nested")
    levels = [read_index(level, reader) for level in spec["levels"]]
    codes = [_read_codes(part, reader, len(level)) for part, level in zip(spec["codes"], levels, strict=True)]
    require(len({len(part) for part in codes}) == 1, "a MultiIndex's levels differ in length")
    return pd.MultiIndex(levels, codes, names=[level.name for level in levels], verify_integrity=False)
