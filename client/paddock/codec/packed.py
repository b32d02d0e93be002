"""A msgpack map whose values stay packed, so that a job or a reply can be passed on byte for byte."""

import msgpack

Fields = dict[str, bytes]


def split(packed: bytes) -> Fields:
    """Leaves out the fields that are nil. Raises ValueError unless `packed` is one map with text for keys."""
    unpacker = msgpack.Unpacker(max_buffer_size=len(packed) or 1)
    unpacker.feed(packed)
    fields = {}
    try:
        for _ in range(unpacker.read_map_header()):
            name, start = unpacker.unpack(), unpacker.tell()
            if not isinstance(name, str):
                raise ValueError("a key is not text")
            unpacker.skip()
            fields[name] = packed[start : unpacker.tell()]
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise ValueError(f"not a msgpack map: {str(error) or type(error).__name__}") from None
    return {name: value for name, value in fields.items() if value != b"\xc0"}


def join(fields: Fields) -> bytes:
    pairs = (piece for name, value in fields.items() for piece in (msgpack.packb(name), value))
    return b"".join((msgpack.Packer().pack_map_header(len(fields)), *pairs))
