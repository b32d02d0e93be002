"""Content ids, and the digest by which a worker tells two jobs with one id apart (schemas/digest.c)."""

import hashlib
import struct
from typing import Any

import msgpack

_LEFT_OUT = ("id", "v", "live")


class _Map(tuple[tuple[Any, Any], ...]):
    """A map's pairs. A dict would not do, since a key may be a list or another map."""


def id_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _canonical(value: Any, packer: msgpack.Packer) -> bytes:
    if isinstance(value, _Map):
        pairs = [_canonical(key, packer) + _canonical(item, packer) for key, item in value]
        pairs.sort(key=lambda pair: (len(pair), pair))
        return packer.pack_map_header(len(pairs)) + b"".join(pairs)
    if isinstance(value, msgpack.ExtType):
        # A worker hashes an extension as it was sent, and `values.pack` always sends the 32-bit form.
        return struct.pack(">BIb", 0xC9, len(value.data), value.code) + value.data
    if isinstance(value, list):
        return packer.pack_array_header(len(value)) + b"".join(_canonical(item, packer) for item in value)
    return packer.pack(value)


def digests(message: bytes) -> str:
    """The two digests that a worker may give a message, with a space between them.

    A valid job gets the first, which ignores how it was packed. Any other gets the second, of its bytes.
    """
    fields = msgpack.unpackb(message, object_pairs_hook=_Map, strict_map_key=False)
    job = _Map((name, value) for name, value in fields if value is not None and name not in _LEFT_OUT)
    forms = (_canonical(job, msgpack.Packer()), message)
    return " ".join(map(id_of, forms))
