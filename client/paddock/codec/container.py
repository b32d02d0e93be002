"""The outside of a layout: its prefix, header and aligned buffers (schemas/frame.md)."""

import struct
from collections.abc import Iterable
from typing import Any

import msgpack
import numpy as np

from .advice import Advised

MAGIC = b"PDKF"
VERSION = 1
ALIGNMENT = 64
MAX_HEADER_BYTES = 64 << 20
_COLUMN_PIECE_BYTES = 16 << 10
_PREFIX = struct.Struct("<4sII")

Piece = bytes | bytearray | memoryview
Spec = dict[str, Any]


class LayoutError(Advised, ValueError):
    """The bytes are not a valid layout, or the object cannot be stored as one."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise LayoutError(f"broken frame layout: {problem}")


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Writer:
    """Collects buffers, by reference where their memory is contiguous."""

    def __init__(self) -> None:
        self._pieces: list[Piece] = []
        self._extents: list[tuple[int, int]] = []
        self._size = 0

    def add(self, *parts: bytes | np.ndarray) -> int:
        """Append one buffer, made of the parts in order, and give its number."""
        start = _aligned(self._size)
        if start > self._size:
            self._pieces.append(bytes(start - self._size))
        self._size = start
        for part in parts:
            for piece in [part] if isinstance(part, bytes) else _pieces_of(part):
                self._pieces.append(piece)
                self._size += len(piece)
        self._extents.append((start, self._size - start))
        return len(self._extents) - 1

    def finish(self, header: Spec) -> list[Piece]:
        packed = msgpack.packb({**header, "buffers": self._extents})
        if len(packed) > MAX_HEADER_BYTES:
            raise LayoutError(f"its header would pass {MAX_HEADER_BYTES >> 20} MiB", "use fewer columns")
        head = _PREFIX.pack(MAGIC, VERSION, len(packed)) + packed
        return [head.ljust(_aligned(len(head)), b"\0"), *self._pieces]


def _pieces_of(array: np.ndarray) -> list[Piece]:
    if not array.nbytes:
        return []
    # A slice of a frame's rows is not contiguous as a block, but each of its columns is.
    by_column = array.ndim == 2 and not array.flags.c_contiguous and array[0].nbytes >= _COLUMN_PIECE_BYTES
    parts = array if by_column else [array]
    return [np.ascontiguousarray(part).reshape(-1).view(np.uint8).data for part in parts]


def read_header(view: memoryview) -> tuple[Spec, int]:
    """Give the header and the offset at which the buffers start."""
    if len(view) < _PREFIX.size or view[:4] != MAGIC:
        raise LayoutError("not a paddock frame: it does not start with PDKF")
    _, version, length = _PREFIX.unpack_from(view)
    if version != VERSION:
        raise LayoutError(f"frame layout version {version} is unknown; this paddock reads version {VERSION}")
    require(length <= MAX_HEADER_BYTES, "the header is too long")
    end = _PREFIX.size + length
    require(_aligned(end) <= len(view), "the header is cut short")
    try:
        header = msgpack.unpackb(view[_PREFIX.size : end])
    except (ValueError, msgpack.UnpackException) as error:
        raise LayoutError("broken frame layout: the header is not msgpack") from error
    require(isinstance(header, dict), "the header is not a map")
    return header, _aligned(end)


class Reader:
    """Hands out each buffer only once, so that a small forged layout cannot expand into a huge object."""

    def __init__(self, data: memoryview, extents: Iterable[tuple[int, int]], trusted: bool) -> None:
        self.trusted = trusted
        self._unread: dict[int, memoryview] = {}
        end = 0
        for number, (offset, length) in enumerate(extents):
            require(offset >= end and length >= 0 and offset % ALIGNMENT == 0, "a buffer is misplaced")
            end = offset + length
            require(end <= len(data), "the data is cut short")
            self._unread[number] = data[offset:end]

    def take(self, number: int) -> memoryview:
        require(number in self._unread, "a buffer is missing or used twice")
        return self._unread.pop(number)

    def array(self, number: int, dtype: np.dtype) -> np.ndarray:
        # frombuffer refuses dtypes that hold objects, and lengths that are no multiple of the item's.
        return np.frombuffer(self.take(number), dtype)
