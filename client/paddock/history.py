"""The record of a queue's runs: reading it, making it last, and removing it. docs/runs.md describes it."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterable
from typing import Any

from . import jobs
from ._redis.link import Link
from .codec import packed, values
from .codec.packed import Fields
from .codec.replies import unpack
from .errors import Error, NotFound
from .records import Record
from .reply import Reply

STATUSES = ("ok", "error", "rejected", "denied", "limit", "crashed", "invalid", "failed", "cancelled")
_PAGE = 200
_MOST_TTL_S = 2**31 - 1
_ONLY_A_REPLY = "version 0.1.0 ended it and stored only its reply, without its code, params and files"
_BROKEN = "its message was broken, so it has no code or params"
_PARTS_GONE = "its larger parts have expired, or a reader deleted them"


class StillPending(Error):
    """A run cannot be removed while it has jobs that wait or run."""


class RunInfo(Record):
    run: str
    jobs: int
    bytes: int  # of its replies and records
    frame_bytes: int  # of the frames and files that it keeps alive, which names and other runs may share
    first_ms: int
    last_ms: int


@dataclasses.dataclass(frozen=True)
class JobRecord:
    """All that is known of an ended job. Its message and reply stay packed, field by field."""

    run: str
    id: str
    iteration: int
    status: str
    entry: str  # tells it from other jobs that have had its id
    ended_ms: int | None
    is_current: bool  # False once its reply has expired, where a later job still needs it
    message: Fields | None
    reply: Fields | None
    seed: int | None
    policy: str | None
    limits: dict[str, float]
    frames: dict[str, dict[str, Any]]  # each window, with the id of the version that it used as `ref`
    files: dict[str, Any]
    parent: str | None  # the entry of its checkpoint
    makers: list[str]  # the entries of the jobs of its run that kept its frames
    kept: str | None
    value_hash: str | None
    lacks: str | None

    def sent(self, name: str) -> Any:
        return _field(self.message, name)

    @property
    def code(self) -> str | None:
        return _of_type(self.sent("code"), str)

    @property
    def provenance(self) -> dict[str, Any]:
        return _field(self.reply, "provenance") or {}

    @property
    def needs(self) -> list[str]:
        return [*filter(None, [self.parent]), *self.makers]

    def read(self) -> "PastJob":
        return PastJob(self)


class PastJob(Reply):
    """A reply, with what its job was sent with. `lacks` says why any of that is missing."""

    def __init__(self, record: JobRecord) -> None:
        fields = unpack(packed.join(record.reply or {}))
        if fields.pop("more", None):
            fields["value"] = ValueError(_PARTS_GONE)
        who = {"id": record.id, "run": record.run, "iteration": record.iteration, "status": record.status}
        super().__init__({"value": None} | fields | who, _of_type(record.sent("params"), dict))
        self.code = record.code
        self.frames, self.files = record.frames, record.files
        self.seed, self.policy, self.limits = record.seed, record.policy, record.limits
        self.after: str | None = _of_type(record.sent("after"), str)
        self.checkpoint = record.sent("checkpoint") is True
        self.ended_ms, self.lacks = record.ended_ms, record.lacks


def _field(fields: Fields | None, name: str) -> Any:
    """None also for a field that cannot be read, as an `invalid` job may have."""
    with contextlib.suppress(ValueError):
        return values.unpack(fields[name]) if fields and name in fields else None
    return None


def _of_type(value: Any, wanted: type) -> Any:
    return value if isinstance(value, wanted) else None


def stored_id(file: Any) -> str | None:
    """The id of one of a job's `files`, if that is in the frame store."""
    return file.get("ref") if isinstance(file, dict) else None


def _present(message: Fields | None, name: str) -> dict[str, Any]:
    found = _of_type(_field(message, name), dict) or {}
    return {key: value for key, value in found.items() if value is not None}


def _windows(frames: dict[str, Any], ids: Iterable[str | None]) -> dict[str, dict[str, Any]]:
    return {
        variable: values.to_jsonable(frame if isinstance(frame, dict) else {}) | {"ref": id}
        for (variable, frame), id in zip(frames.items(), ids, strict=False)
        if id
    }


def _record(found: dict[str, Any], texts: dict[bytes, bytes]) -> JobRecord:
    """`texts` lets the points of a sweep share one copy of their code."""
    message = None
    with contextlib.suppress(ValueError):
        fields = packed.split(found["message"] or b"")
        message = {name: texts.setdefault(value, value) for name, value in fields.items()}
    reply = found["reply"] and packed.split(found["reply"])
    provenance = _field(reply, "provenance") or {}
    frames, ids = _present(message, "frames"), found["frame_ids"]
    if not found["recorded"]:
        frames = provenance.get("frames", {})
        ids = [stored_id(frame) or frame for frame in frames.values()]
    # An invalid job's fields may be of any shape, and it had no limits and no files.
    sound = None if found["status"] == "invalid" else message
    policy = found["policy"] or provenance.get("policy") or _field(sound, "policy")
    return JobRecord(
        run=found["run"],
        id=found["id"],
        iteration=found["iteration"],
        status=found["status"],
        entry=found["entry"],
        ended_ms=found["ended_ms"],
        is_current=found["current"],
        message=message,
        reply=reply,
        seed=provenance.get("seed", found["seed"]),
        policy=policy or ("research" if sound else None),
        limits=provenance.get("limits") or _present(sound, "limits") | (found["limits"] or {}),
        frames=_windows(frames, ids),
        files=_present(sound, "files"),
        parent=found["parent"],
        makers=[
            maker["entry"]
            for maker in found["makers"]
            if maker and maker["run"] == found["run"] and maker["entry"]
        ],
        kept=found["kept"],
        value_hash=found["value_hash"],
        lacks=None if message else _BROKEN if found["recorded"] else _ONLY_A_REPLY,
    )


def _in_order(records: list[JobRecord]) -> list[JobRecord]:
    """Moves a job up where an earlier one needs it. A chain may be too deep for recursion."""
    unplaced, placed = {record.entry: record for record in records}, []
    for record in records:
        path = [unplaced.pop(record.entry)] if record.entry in unplaced else []
        while path:
            if needed := next((entry for entry in path[-1].needs if entry in unplaced), None):
                path.append(unplaced.pop(needed))
            else:
                placed.append(path.pop())
    return placed


async def _adopt(link: Link) -> None:
    while await link.query("run_adopt"):
        pass


def no_such_run(link: Link, run: str) -> NotFound:
    return NotFound(
        f"queue '{link.queue}' has no ended job of run {run}; a record lasts as long as its reply"
    )


async def read_run(
    link: Link, run: str, *, with_replies: bool, with_ancestors: bool = False
) -> list[JobRecord]:
    """By iteration, and then in the order of admission. No job comes before one that it needs."""
    await _adopt(link)
    found: list[tuple[tuple[int, int], JobRecord]] = []
    texts: dict[bytes, bytes] = {}
    page: dict[str, Any] = {"last": "", "more": True}
    latest = 0
    while page["more"]:
        page = await link.query("run_jobs", run, page["last"], _PAGE, int(with_replies), int(with_ancestors))
        for each in page["jobs"]:
            # A job that was refused at admission has no place in that order, and stays where it ended.
            latest = max(latest, each["seq"] or 0)
            found.append(((each["iteration"], each["seq"] or latest), _record(each, texts)))
    return _in_order([record for _, record in sorted(found, key=lambda pair: pair[0])])


async def join_more(link: Link, reply: Fields) -> Fields:
    """Where some of a large reply's parts are gone, `more` stays."""
    parts = [await link.call("GET", key) for key in _field(reply, "more") or ()]
    if not parts or None in parts:
        return reply
    return {name: value for name, value in reply.items() if name != "more"} | packed.split(b"".join(parts))


async def with_whole_reply(link: Link, record: JobRecord) -> JobRecord:
    if record.reply is None and record.is_current:
        found = await link.query("run_job", record.run, record.id)
        record = _record(found, {}) if found else record
    return dataclasses.replace(record, reply=record.reply and await join_more(link, record.reply))


async def select(
    link: Link,
    run: str,
    status: str | None,
    iteration: int | None,
    ids: Collection[str],
    after: str | None,
    limit: int | None,
) -> tuple[list[JobRecord], int]:
    """Gives a page, and how many more jobs match. Its replies are yet to be made whole."""
    if status is not None and status not in STATUSES:
        raise ValueError(f"there is no status {status!r:.100}; the statuses are {', '.join(STATUSES)}")
    is_whole = (status, iteration, after, limit) == (None,) * 4 and not ids
    records = await read_run(link, run, with_replies=is_whole)
    known = [record.id for record in records]
    for id in {*ids, *filter(None, [after])}.difference(known):
        raise NotFound(f"run {run} has no ended job {id!r:.150}")
    chosen = [
        record
        for record in records[known.index(after) + 1 if after else 0 :]
        if status in (None, record.status)
        and iteration in (None, record.iteration)
        and (not ids or record.id in ids)
    ]
    return chosen[:limit], len(chosen) - len(chosen[:limit])


async def runs(link: Link, containing: str, after: str, limit: int | None) -> tuple[list[RunInfo], bool]:
    """Gives a page, and whether there are more. `after` is a `cursor`."""
    await _adopt(link)
    found: list[RunInfo] = []
    position: str | None = after
    while position is not None and (limit is None or len(found) <= limit):
        page = await link.query("run_list", position, _PAGE, containing)
        found += map(RunInfo, page["runs"])
        position = page["next"]
    return found[:limit], limit is not None and len(found) > limit


def cursor(run: RunInfo) -> str:
    return f"{run.last_ms} {run.run}"


async def _in_steps(link: Link, script: str, run: str, *arguments: Any) -> int:
    count, position = 0, ""
    while position is not None:
        step = await link.query(script, run, *arguments, position)
        if "pending" in step:
            raise StillPending(
                f"{step['pending']:,} of the jobs of run {run} still wait or run; cancel them first"
            )
        count, position = count + step["jobs"], step["next"]
    return count


async def extend(link: Link, run: str, ttl_s: int) -> int:
    if isinstance(ttl_s, bool) or not isinstance(ttl_s, int) or not 1 <= ttl_s <= _MOST_TTL_S:
        raise ValueError(f"a run's life must be 1 to {_MOST_TTL_S:,} whole seconds, not {ttl_s!r:.100}")
    if count := await _in_steps(link, "run_extend", jobs.check_name("run", run), ttl_s):
        return count
    raise no_such_run(link, run)


async def remove(link: Link, run: str) -> int:
    return await _in_steps(link, "run_remove", jobs.check_name("run", run))
