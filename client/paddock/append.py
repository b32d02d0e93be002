"""Adds rows to a named frame. schemas/keys.md says how the versions of a frame share their rows."""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

import msgpack

from . import frames
from ._redis.link import Link
from .codec.digest import id_of
from .errors import Error, NotFound

_MOST_LOST_UPLOADS = 3


class Appended(NamedTuple):
    id: str
    version: int
    added: int  # rows, with those that replace others
    replaced: int
    for_old_worker: bool  # The whole frame was stored, because a worker cannot read additions.


class _Version(NamedTuple):
    pieces: list[frames.Piece]
    id: str
    summary: bytes
    replaced: int


def _as_pandas(table: Any) -> Any:
    from .codec import layout

    frames.check_table(table)
    return table if hasattr(table, "iloc") else layout.decode(b"".join(frames.encode(table)[0]))


def _encode(plan: Any, summary: dict[str, Any], replace: bool, whole: bool) -> _Version:
    from .codec import additions, layout

    addition = plan.addition(replace)
    if whole:
        return _Version(*frames.encode(plan.whole(addition)), plan.replaced)
    try:
        pieces = [b"".join(additions.encode(addition))]
    except layout.LayoutError as error:
        raise ValueError(f"the frame {error}") from None
    return _Version([*pieces], id_of(pieces[0]), msgpack.packb(plan.summary(summary)), plan.replaced)


async def _next_version(link: Link, base: dict[str, Any], rows: Any, replace: bool, whole: bool) -> _Version:
    from .append_plan import Append

    plan = await link.runtime.compute(Append, rows, base["id"], await frames.read_stored(link, base))
    while older := plan.wanted(whole):
        stored = await frames.read_stored(link, await frames.stat(link, older, ""))
        await link.runtime.compute(plan.add_older, stored)
    return await link.runtime.compute(_encode, plan, base["summary"], replace, whole)


async def append(
    link: Link,
    name: str,
    table: Any,
    progress: Callable[[int, int], None],
    *,
    replace: bool,
    whole: bool,
    replace_option: str = "replace=True",
) -> Appended:
    from .append_plan import Misfit, Overlap

    rows = await link.runtime.compute(_as_pandas, table)
    lost_uploads = 0
    # A turn is repeated when someone else's version has come first, so all appends together make progress.
    while lost_uploads < _MOST_LOST_UPLOADS:
        try:
            base = await frames.stat(link, name, "")
        except NotFound as error:
            raise NotFound(f"{error}; put its first rows, and append the later ones") from None
        if not len(rows):
            return Appended(base["id"], base["version"], 0, 0, False)
        for_old_worker = not whole and not await link.query("offered", "append")
        as_whole = whole or for_old_worker
        try:
            new = await _next_version(link, base, rows, replace, as_whole)
        except Misfit as error:
            advice = f"; {replace_option} replaces the rows with the same times" * isinstance(error, Overlap)
            raise ValueError(f"cannot append to {name}: {error}{advice}") from None
        upload = secrets.token_hex(16)
        count = await frames.send_chunks(link, upload, new.pieces, new.id, progress)
        stored = (new.id, upload, count, sum(map(len, new.pieces)), new.summary)
        answer = await link.query("frame_append", name, base["id"], int(not as_whole), *stored)
        if isinstance(answer, int):
            return Appended(new.id, answer, len(rows), new.replaced, for_old_worker)
        await link.script("chunk_expire", upload, count, 0)
        lost_uploads += answer == "missing"
    raise Error(frames.LOSING_CHUNKS)
