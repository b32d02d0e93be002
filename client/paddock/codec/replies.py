"""Decodes a reply, and joins the parts of a large one.

Each copy of a large table costs more in page faults than in copying. So the parts go straight into one
buffer, and a value that is a single table or array then uses that buffer as it is.
"""

import contextlib
import mmap
import re
from typing import Any

import msgpack

from . import values

# A map of up to 15 fields, of which the first is the value: an ext 32 of type 1 or 2.
_LEADING_TABLE = re.compile(rb"([\x81-\x8f])\xa5value\xc9(.{4})([\x01\x02])", re.DOTALL)
_PADDING = 64 - 13  # before those 13 bytes, so that the table's buffers are aligned


def unpack(packed: bytes | memoryview) -> dict[str, Any]:
    """A reply, or its `more`. A value that cannot be read must not take the other fields with it."""
    try:
        return values.unpack(packed)
    except ValueError as error:
        return msgpack.unpackb(packed, strict_map_key=False, unicode_errors="replace") | {"value": error}


class Joiner:
    """Takes parts in order, of up to `room` bytes in all. A worker makes none longer than the first."""

    def __init__(self, room: int) -> None:
        self._buffer = mmap.mmap(-1, _PADDING + room, access=mmap.ACCESS_COPY)
        with contextlib.suppress(AttributeError, OSError):  # only Linux has huge pages for the asking
            self._buffer.madvise(mmap.MADV_HUGEPAGE)
        self._buffer.seek(_PADDING)

    def add(self, part: bytes) -> None:
        self._buffer.write(part)

    def fields(self) -> dict[str, Any]:
        packed = memoryview(self._buffer)[_PADDING : self._buffer.tell()]
        if head := _LEADING_TABLE.match(packed):
            end = head.end() + int.from_bytes(head[2])
            with contextlib.suppress(ImportError, ValueError):  # `unpack` deals with both
                value = values.open_table(packed[head.end() : end])
                return unpack(bytes([head[1][0] - 1]) + packed[end:]) | {"value": value}
        return unpack(packed)
