"""The dead-letter queue. schemas/keys.md has the fields of a letter."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import msgpack

from ._redis.link import Link
from .errors import Error, NotFound
from .jobs import Job
from .records import Record
from .reply import Reply

_PAGE = 200
_LIMITS = ("memory_mb", "cpu_s", "wall_s", "output_mb")


class DeadLetter(Record):
    """A job that went wrong. Only `Client.dead_letter` fills in `message`, `reply` and `history`."""

    entry: int
    id: str
    run: str | None
    iteration: int | None
    status: str
    reason: str
    died_ms: int
    attempt: int
    replay: int
    size: int
    replayable: bool
    message: bytes | None
    reply: Reply | None
    history: list[dict[str, Any]] | None


async def find(
    link: Link,
    *,
    id: str | None = None,
    run: str | None = None,
    status: str | None = None,
    older_than: float | None = None,
    newer_than: float | None = None,
    below: int | None = None,
    limit: int | None = None,
) -> list[DeadLetter]:
    ages = [0 if seconds is None else max(round(seconds * 1000), 1) for seconds in (older_than, newer_than)]
    found: list[DeadLetter] = []
    while (room := _PAGE if limit is None else min(limit - len(found), _PAGE)) > 0:
        page = await link.query("dead_list", below or 0, room, id or "", run or "", status or "", *ages)
        found += map(DeadLetter, page["letters"])
        if not (below := page["next"]):
            break
    return found


async def resolve(link: Link, letter: DeadLetter | Job | Reply | str, run: str | None) -> int:
    """The entry of a letter. Of several with a job's id, the newest that can be replayed, else the newest."""
    if isinstance(letter, DeadLetter):
        return letter.entry
    id, run = (letter, run) if isinstance(letter, str) else (letter.id, letter.run)
    found = await find(link, id=id, run=run) if id else []
    if not found:
        raise NotFound(f"no dead letter in queue '{link.queue}' has the id {id!r:.150}")
    if len(runs := sorted({each.run or "" for each in found})) > 1:
        raise ValueError(
            f"the runs {', '.join(runs):.500} all have a dead letter {id!r}; choose one with run="
        )
    return next((each for each in found if each.replayable), found[0]).entry


async def show(link: Link, entry: int) -> tuple[DeadLetter, bytes]:
    """The letter with its message, and its packed reply."""
    fields = await link.query("dead_show", entry)
    if fields and fields["oversized"]:
        fields["message"] = await link.call("LINDEX", link.key(f"dead-message:{entry}"), 0)
    elif fields:
        fields["message"] = await link.call("HGET", link.key(f"dead:{entry}"), "message")
    if not fields or fields["message"] is None:
        raise NotFound("the dead letter has been replayed or purged")
    return DeadLetter(fields), msgpack.packb(fields["reply"])


async def replay(link: Link, entry: int, limits: Mapping[str, float] | None) -> Job:
    for name, value in (limits or {}).items():
        if name not in _LIMITS:
            raise ValueError(f"there is no limit {name!r:.150}; the limits are {', '.join(_LIMITS)}")
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
            raise ValueError(f"the limit {name} must be a positive number, not {value!r:.150}")
    answer = await link.query("dead_replay", entry, msgpack.packb(dict(limits)) if limits else "")
    if "refused" in answer:
        raise Error(f"cannot replay the dead letter: {answer['refused']}")
    return Job(answer["id"], answer["run"], answer["iteration"])


async def purge(link: Link, letters: Iterable[DeadLetter]) -> int:
    entries = [letter.entry for letter in letters]
    purged = 0
    for start in range(0, len(entries), _PAGE):
        purged += await link.query("dead_purge", *entries[start : start + _PAGE])
    return purged
