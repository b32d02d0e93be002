"""The digest by which a worker tells a job from another with the same id, as schemas/digest.c computes it."""

import hashlib
import struct
from typing import Any

import msgpack


def _canonical(value: Any, packer: msgpack.Packer) -> bytes:
    if isinstance(value, dict):
        pairs: list[bytes] = [packer.pack(key) + _canonical(item, packer) for key, item in value.items()]
        pairs.sort(key=lambda pair: (len(pair), pair))
        return packer.pack_map_header(len(pairs)) + b"".join(pairs)
    if isinstance(
        value, msgpack.ExtType
    ):  # it counts as it was sent, and glue.values always sends the long form
        return struct.pack(">BIb", 0xC9, len(value.data), value.code) + value.data
    if isinstance(value, list):
        return packer.pack_array_header(len(value)) + b"".join(_canonical(item, packer) for item in value)
    return packer.pack(value)


def digests(message: bytes) -> str:
    """Both that a message may get: that of its meaning if it is a valid job, else that of its bytes."""
    job = {name: value for name, value in msgpack.unpackb(message).items() if name not in ("id", "v")}
    forms = (_canonical(job, msgpack.Packer()), message)
    return " ".join(f"sha256:{hashlib.sha256(form).hexdigest()}" for form in forms)
