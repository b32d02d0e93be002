"""A job's value as msgpack that a stock decoder reads (schemas/values.md).

NumPy and pandas are imported only when a value needs them, so a client without them reads plain data.
"""

import base64
import datetime
import decimal
import functools
import math
import re
import struct
import sys
from collections.abc import Iterable
from typing import Any

import msgpack

from .advice import ANYTHING_PLAIN
from .text import shorten, valid_utf8

EXT_TABLE, EXT_NDARRAY, EXT_PAIRS, EXT_INTEGER, EXT_ARROW = 1, 2, 3, 4, 5
EXT_UNDEFINED = 0  # how msgpackr sends JavaScript's `undefined` in a job
MAX_DEPTH = 64
MAX_DIGITS = 100_000  # converting between an integer and its text takes quadratic time
_MAX_BITS = int(MAX_DIGITS * math.log2(10))
_MAX_EXT_BYTES = 2**32 - 1
_SHARE_FROM = 4096  # bytes; a smaller piece is cheaper to copy than to hand on
_SCALARS = frozenset({type(None), bool, int, float, str, bytes})
_INTEGER = re.compile(rb"-?[0-9]{1,%d}" % MAX_DIGITS)

Piece = bytes | bytearray | memoryview


class Unsendable(TypeError):
    """The value cannot be sent. The message joins the `place` in it, the `problem` there and the `advice`."""

    def __init__(self, place: str, problem: str, advice: str | None = None) -> None:
        self.place, self.problem = valid_utf8(place), valid_utf8(problem)
        self.advice = valid_utf8(advice or ANYTHING_PLAIN)
        super().__init__(f"{self.place} {self.problem}; {self.advice}")


class _Refusal(Exception):
    """Becomes an Unsendable. Each container adds its step to the path as the exception passes through it."""

    def __init__(self, problem: str | None, advice: str | None = None, formless: bool = False) -> None:
        self.problem, self.advice = problem, advice  # no problem means that the value is nested too deeply
        self.formless = formless  # the object's type has no plain form
        self.steps: list[tuple[object, str]] = []  # (container, step into it), innermost first

    def explained(self) -> Unsendable:
        path, seen = "result", set()
        problem, advice = self.problem, self.advice
        if problem is None:
            problem, advice = f"is nested over {MAX_DEPTH} levels deep", "return something flatter"
        for container, step in reversed(self.steps):
            if id(container) in seen:
                problem, advice = f"is a {type(container).__name__} that contains itself", "break the cycle"
                break
            seen.add(id(container))
            path += step
        return Unsendable(shorten(path, 200), problem, advice)


class _Output:
    def __init__(self, packer: msgpack.Packer, tables: str = "native") -> None:
        self._packer = packer
        self._tables = tables
        self._tail = bytearray()
        self.pieces: list[Piece] = [self._tail]

    def write(self, value: Any, depth: int) -> None:
        kind = type(value)
        if kind in _SCALARS:
            self._scalar(value)
        elif kind is dict or kind is list or kind is tuple:
            self._container(value, value, depth)
        else:
            self._other(value, depth)

    def _scalar(self, value: Any) -> None:
        if self._at_once(value):
            return
        if type(value) is str:
            self._tail += self._packer.pack(valid_utf8(value))
        elif value.bit_length() > _MAX_BITS:
            raise _Refusal(f"is an int of over {MAX_DIGITS:,} digits", "return its logarithm or a remainder")
        else:  # str() refuses long integers; Decimal does not
            self._extension(EXT_INTEGER, [str(decimal.Decimal(value)).encode()])

    def _at_once(self, value: Any) -> bool:
        """Let msgpack's C code write a scalar, or a container of scalars."""
        try:
            self._tail += self._packer.pack(value)
        except (OverflowError, UnicodeEncodeError):
            return False
        return True

    def _container(self, items: Any, original: object, depth: int) -> None:
        if depth >= MAX_DEPTH:
            raise _Refusal(None)
        if type(items) is dict:
            self._dict(items, original, depth)
        elif not (_SCALARS.issuperset(map(type, items)) and self._at_once(items)):
            self._tail += self._packer.pack_array_header(len(items))
            for position, item in enumerate(items):
                self._child(item, original, position, depth)

    def _child(self, item: Any, container: object, key: object, depth: int) -> None:
        try:
            self.write(item, depth + 1)
        except _Refusal as refusal:
            refusal.steps.append((container, f"[{shorten(repr(key), 40)}]"))
            raise

    def _dict(self, items: dict[Any, Any], original: object, depth: int) -> None:
        flat = {str}.issuperset(map(type, items)) and _SCALARS.issuperset(map(type, items.values()))
        if flat and self._at_once(items):
            return
        as_map = all(isinstance(key, str) for key in items)
        body = self if as_map else _Output(self._packer, self._tables)
        body._tail += (self._packer.pack_map_header if as_map else self._packer.pack_array_header)(len(items))
        seen = set()
        for key, item in items.items():
            packed = self._key(key, depth)
            if packed in seen:
                raise _Refusal(f"has two keys that are both sent as {shorten(repr(key), 60)}", "rename one")
            seen.add(packed)
            body._tail += packed if as_map else b"\x92" + packed
            body._child(item, original, key, depth)
        if not as_map:
            self._extension(EXT_PAIRS, body.pieces)

    def _key(self, key: object, depth: int) -> bytes:
        if isinstance(key, str):
            return self._packer.pack(valid_utf8(key))
        output = _Output(self._packer)
        try:
            output.write(key, depth + 1)
        except _Refusal as refusal:
            raise _Refusal(refusal.problem and f"has a key that {refusal.problem}", refusal.advice) from None
        return b"".join(output.pieces)

    def _other(self, value: Any, depth: int) -> None:
        layout, plain, _ = _pandas_modules()
        try:
            if isinstance(value, plain.TABLES) and not isinstance(value, plain.np.ma.MaskedArray):
                if plain.is_chart(value):
                    self._scalar(None)
                else:
                    self._table(value, depth)
                return
            simpler = plain.simplify(value)
        except (plain.NoPlainForm, layout.LayoutError) as error:
            raise _Refusal(error.problem, error.advice, isinstance(error, plain.NoPlainForm)) from None
        if type(simpler) in (dict, list, tuple):
            self._container(simpler, value, depth)
        else:
            self.write(simpler, depth)

    def _table(self, table: Any, depth: int) -> None:
        layout, _, tables = _pandas_modules()
        if self._tables == "plain":
            self._container(tables.to_plain(table), table, depth)
        elif self._tables == "arrow":
            self._extension(EXT_ARROW, [tables.to_arrow(table)])
        else:
            self._extension(EXT_TABLE if hasattr(table, "iloc") else EXT_NDARRAY, layout.encode(table))

    def _extension(self, code: int, pieces: list[Piece]) -> None:
        size = sum(map(len, pieces))
        if size > _MAX_EXT_BYTES:
            raise _Refusal("is larger than 4 GiB", "return a summary or a part of it")
        self._tail += struct.pack(">BIb", 0xC9, size, code)
        for piece in pieces:
            if len(piece) < _SHARE_FROM:
                self._tail += piece
            else:
                self._tail = bytearray()
                self.pieces += [piece, self._tail]


@functools.cache
def _pandas_modules() -> tuple[Any, Any, Any]:
    """The modules that import pandas. They load on first use, so that plain values need no pandas."""
    from . import layout, plain, tables

    return layout, plain, tables


def _is_of_a_library(value: Any) -> bool:
    package = str(type(value).__module__).partition(".")[0]
    return package != "__main__" and package not in sys.stdlib_module_names


def pack(value: Any, lenient: bool = False, tables: str = "native", with_native: bool = False) -> list[Piece]:
    """Give byte buffers that, joined, are one msgpack value. Large ones share the value's memory.

    `lenient` is for a last expression. If that is a library's own object, such as `model.fit()` gives, it is
    then sent as nil instead of being refused. `tables` is the job's field. `with_native` is for `keep`, which
    stores the native form, and gives an array of that and the form asked for.
    """
    if with_native:
        return [b"\x92", *pack(value, lenient), *pack(value, lenient, tables)]
    if "matplotlib" in sys.modules and type(value) in (list, tuple) and _pandas_modules()[1].is_chart(value):
        value = None  # a plotting call was the last expression
    output = _Output(msgpack.Packer(), tables)
    try:
        output.write(value, 0)
    except _Refusal as refusal:
        if lenient and refusal.formless and not refusal.steps and _is_of_a_library(value):
            return pack(None)
        raise refusal.explained() from None
    return [piece for piece in output.pieces if len(piece)]


def unpack(data: Piece) -> Any:
    """Read a value, a job's params or a whole reply. Raises ValueError where the bytes are broken."""
    try:
        return msgpack.unpackb(data, **unpacker_options())
    except (TypeError, OverflowError, RecursionError, msgpack.UnpackException) as error:
        raise ValueError(f"broken value: {str(error) or type(error).__name__}") from error


def unpacker_options(depth: int = 0) -> dict[str, Any]:
    """What a msgpack unpacker needs to read values. `timestamp=3` makes a timestamp a datetime in UTC."""
    return {"ext_hook": functools.partial(ext_hook, depth=depth), "strict_map_key": False, "timestamp": 3}


def open_table(data: Piece) -> Any:
    """The body of a table's or an array's extension. Raises ImportError where pandas is absent."""
    return _pandas_modules()[0].decode(data)


def ext_hook(code: int, data: bytes, depth: int = 0) -> Any:
    """For msgpack's unpackers. An unknown type, or a table whose library is absent, stays an ExtType."""
    if code in (EXT_TABLE, EXT_NDARRAY, EXT_ARROW):
        try:
            return _pandas_modules()[2].from_arrow(data) if code == EXT_ARROW else open_table(data)
        except ImportError:
            return msgpack.ExtType(code, data)
    if code == EXT_PAIRS:
        return _dict_of_pairs(data, depth)
    if code == EXT_INTEGER:
        if not _INTEGER.fullmatch(data):
            raise ValueError(f"broken value: an integer is not decimal text of up to {MAX_DIGITS:,} digits")
        return int(decimal.Decimal(data.decode()))
    return None if (code, data) == (EXT_UNDEFINED, b"\0") else msgpack.ExtType(code, data)


def _dict_of_pairs(data: bytes, depth: int) -> dict[Any, Any]:
    if depth >= MAX_DEPTH:
        raise ValueError(f"broken value: nested over {MAX_DEPTH} levels deep")
    # unpackb keeps 40 KB on the C stack, which 64 nested calls would overflow in a small thread.
    unpacker = msgpack.Unpacker(max_buffer_size=len(data) or 1, **unpacker_options(depth + 1))
    unpacker.feed(data)
    try:
        pairs = unpacker.unpack()
        if type(pairs) is list and all(type(pair) is list and len(pair) == 2 for pair in pairs):
            return {_hashable(key): item for key, item in pairs}
    except (TypeError, OverflowError, RecursionError, msgpack.UnpackException) as error:
        raise ValueError(f"broken value: {str(error) or type(error).__name__}") from error
    raise ValueError("broken value: a dict is not an array of pairs")


def _hashable(key: Any) -> Any:
    if type(key) is dict:  # a frozen dataclass
        key = [list(pair) for pair in key.items()]
    return tuple(map(_hashable, key)) if type(key) is list else key


def to_jsonable(value: Any) -> Any:
    """Give what `json.dumps(..., allow_nan=False)` accepts. It loses types; schemas/values.md says how."""
    kind = type(value)
    if kind is float:
        return value if math.isfinite(value) else None
    if kind is int and value.bit_length() > 2000:  # json would meet Python's limit on digits
        return str(decimal.Decimal(value))
    if kind is bytes:
        return base64.b64encode(value).decode()
    if kind in _SCALARS:
        return valid_utf8(value) if kind is str else value
    if kind is dict:
        return _json_object(value)
    if kind is list or kind is tuple:
        return _json_array(value)
    if kind is datetime.datetime:
        return value.isoformat()
    if kind is msgpack.ExtType:
        return {"type": "extension", "code": value.code, "data": to_jsonable(value.data)}
    _, plain, _ = _pandas_modules()
    return _json_table(value) if isinstance(value, plain.TABLES) else to_jsonable(plain.simplify(value))


def _json_array(items: Iterable[Any]) -> list[Any]:
    return [to_jsonable(item) for item in items]


def _json_object(items: dict[Any, Any]) -> Any:
    keys = _json_array(items)
    names = [key if type(key) is str else str(key) for key in keys]
    contents = _json_array(items.values())
    if len(set(names)) < len(names):  # 1 and "1"
        return [list(pair) for pair in zip(keys, contents, strict=True)]
    return dict(zip(names, contents, strict=True))


def _json_table(table: Any) -> Any:
    if not hasattr(table, "iloc"):
        if table.size == 0:
            return []
        if table.dtype.kind in "Mm":  # tolist() would give bare nanoseconds
            return _json_array(table) if table.ndim else to_jsonable(table[()])
        return to_jsonable(table.tolist())
    if table.ndim == 1:
        head = {"type": "Series", "name": to_jsonable(table.name)}
        data = _json_array(table.tolist())
    else:
        head = {"type": "DataFrame", "columns": _json_array(table.columns)}
        data = [_json_array(row) for row in table.itertuples(index=False, name=None)]
    # A forged frame with no columns can claim any number of rows at no cost.
    index = _json_array(table.index) if data else []
    return {**head, "index_names": _json_array(table.index.names), "index": index, "data": data}
