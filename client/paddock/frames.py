"""The frame store, as queue/frames.c uses it. pandas is imported only to encode or decode a frame."""

import contextlib
import hashlib
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgpack

from ._redis.link import Link
from .errors import Error, NotFound, RedisRefused
from .records import Record

_CHUNK_BYTES = (1 << 20) - 64  # as in queue/upload.h, which says why
_UPLOAD_S = 600  # the life of a broken upload's chunks
_UNNAMED_S = 3600  # how long a frame with no name waits for a worker to read the job that uses it
LOSING_CHUNKS = "Redis keeps losing the frame's chunks; is its maxmemory-policy noeviction?"

Piece = bytes | bytearray | memoryview


class FrameInfo(Record):
    name: str | None
    id: str
    size: int
    version: int
    created_ms: int
    summary: dict[str, Any]
    made_by: dict[str, Any] | None


def check_table(value: object) -> None:
    if not hasattr(value, "iloc") and not hasattr(value, "__arrow_c_stream__"):
        raise TypeError(
            "a frame must be a pandas DataFrame or Series, or a table with Arrow's stream interface, "
            f"not {type(value).__name__}"
        )


def encode(table: Any) -> tuple[list[Piece], str, bytes]:
    """The layout's pieces, its id and its packed summary."""
    from .codec import layout

    try:
        pieces = layout.encode(table)
    except layout.LayoutError as error:
        raise ValueError(f"the frame {error}") from None
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return pieces, f"sha256:{digest.hexdigest()}", msgpack.packb(layout.summary(pieces[0]))


def _chunks(pieces: list[Piece]) -> Iterator[bytes]:
    parts: list[memoryview] = []
    room = _CHUNK_BYTES
    for piece in pieces:
        view = memoryview(piece)
        while view:
            parts.append(view[:room])
            view, room = view[room:], room - len(parts[-1])
            if not room:
                yield b"".join(parts)
                parts, room = [], _CHUNK_BYTES
    if parts:
        yield b"".join(parts)


async def put(link: Link, name: str, table: Any, progress: Callable[[int, int], None]) -> str:
    """Uploads the frame unless Redis has it. One with no name expires unless a job uses it."""
    check_table(table)
    pieces, id, summary = await link.runtime.compute(encode, table)
    return await store(link, name, pieces, id, summary, progress)


async def store(
    link: Link, name: str, pieces: list[Piece], id: str, summary: bytes, progress: Callable[[int, int], None]
) -> str:
    """The same for any bytes, such as a job's file. `id` is their hash."""
    head = (id, name, 0 if name else _UNNAMED_S)
    if await link.query("frame_put", *head):
        return id
    for _ in range(3):  # a failover or a restart may lose chunks
        upload = secrets.token_hex(16)
        count = await send_chunks(link, upload, pieces, id, progress)
        if await link.query("frame_put", *head, upload, count, sum(map(len, pieces)), summary):
            return id
        await link.script("chunk_expire", upload, count, 0)
    raise Error(LOSING_CHUNKS)


async def send_chunks(
    link: Link, upload: str, pieces: list[Piece], id: str, progress: Callable[[int, int], None]
) -> int:
    size, digest = sum(map(len, pieces)), hashlib.sha256()
    count, renewed = 0, time.monotonic()
    try:
        for chunk in _chunks(pieces):
            digest.update(chunk)
            await link.call("SET", link.key(f"chunk:{upload}:{count}"), chunk, "EX", _UPLOAD_S)
            count += 1
            progress(min(count * _CHUNK_BYTES, size), size)
            if time.monotonic() - renewed > _UPLOAD_S / 4:
                await link.script("chunk_expire", upload, count, _UPLOAD_S)
                renewed = time.monotonic()
        # The pieces share the caller's memory. Stored under the wrong id, they would spoil it for everyone.
        if f"sha256:{digest.hexdigest()}" != id:
            raise ValueError("the frame was changed while it was being uploaded")
    except (RedisRefused, ValueError):
        with contextlib.suppress(Error):  # a full Redis should not stay full of half a frame
            await link.script("chunk_expire", upload, count, 0)
        raise
    return count


async def stat(link: Link, ref: str, run: str) -> dict[str, Any]:
    found = await link.query("frame_stat", ref, run)
    if not found:
        raise NotFound(f"there is no frame {ref!r:.150} in queue '{link.queue}'")
    return found


async def info(link: Link, ref: str, run: str) -> FrameInfo:
    found = await stat(link, ref, run)
    del found["upload"], found["chunks"]
    found["size"] = found.pop("total_size")
    return FrameInfo(found)


async def infos(link: Link) -> list[FrameInfo]:
    found = []
    for name in sorted(await link.query("frame_list")):
        with contextlib.suppress(NotFound):  # removed meanwhile
            found.append(await info(link, name, ""))
    return found


async def read_stored(
    link: Link, found: dict[str, Any], on_chunk: Callable[[bytes], object] = len
) -> bytearray:
    """The bytes that hash to a frame's id. `found` is what `stat` gave."""
    content, digest, ref = bytearray(), hashlib.sha256(), found["name"] or found["id"]
    for index in range(found["chunks"]):
        chunk = await link.call("GET", link.key(f"chunk:{found['upload']}:{index}"))
        if chunk is None:
            raise NotFound(f"the frame {ref!r} was removed while it was being read")
        content += chunk
        digest.update(chunk)
        on_chunk(chunk)
    if f"sha256:{digest.hexdigest()}" != found["id"]:
        raise Error(f"the bytes of frame {ref!r} in Redis do not match its id")
    return content


async def get(link: Link, ref: str, run: str, progress: Callable[[int, int], None]) -> Any:
    from .codec import additions

    found, done = await stat(link, ref, run), 0

    def count(chunk: bytes) -> None:
        nonlocal done
        done += len(chunk)
        progress(done, found["total_size"])

    stored = [await read_stored(link, found, count)]
    while additions.is_addition(stored[-1]):
        stored.append(await read_stored(link, await stat(link, additions.base_of(stored[-1]), ""), count))
    return await link.runtime.compute(additions.open_frame, *stored)


async def remove(link: Link, name: str) -> None:
    epoch = link.epoch
    removed = await link.query("frame_remove", name)
    # After a lost connection the script ran twice, and the first run may have removed the name.
    if not removed and epoch == link.epoch:
        raise NotFound(f"there is no frame {name!r:.150} in queue '{link.queue}'")
    while await link.query("frame_collect"):
        pass


async def by_reference(link: Link, frames: Any) -> Any:
    """A job's `frames`, with each DataFrame or Series stored, and replaced by its id."""
    if not isinstance(frames, Mapping):
        raise TypeError(f"frames must map variable names to frames, and is a {type(frames).__name__}")
    ids: dict[int, str] = {}

    async def reference(frame: Any) -> Any:
        if isinstance(frame, str):
            return frame
        if id(frame) not in ids:
            ids[id(frame)] = await put(link, "", frame, lambda done, total: None)
        return ids[id(frame)]

    found = {}
    for variable, frame in frames.items():
        if isinstance(frame, Mapping):
            found[variable] = {**frame, "ref": await reference(frame["ref"])} if "ref" in frame else frame
        else:
            found[variable] = await reference(frame)
    return found
