"""Jobs on their way out. docs/protocol.md describes the fields."""

import contextlib
import difflib
import operator
import re
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

import msgpack

from . import identity
from ._redis.link import Link
from .codec import values
from .codec.digest import digests
from .files import FileContent
from .records import Record, ReplyData

_NAME = re.compile(r"[A-Za-z0-9._-]{1,128}")
_MOST_BYTES = 8 << 20
_PUSH_BYTES, _PUSH_JOBS = 1 << 20, 500  # in one LPUSH
_STOP_PATIENCE_S, _STOP_POLL_S = 1, 0.005
_LEDGER_BYTES, _LEDGER_OVERHEAD = 64 << 20, 600


class JobOptions(TypedDict, total=False):
    """A job's fields, besides its code. None means absent."""

    run: str | None
    iteration: int | None
    id: str | None
    # Each frame is a name, an id, a DataFrame or Series, or a window with one of those as its "ref".
    frames: Mapping[str, Any] | None
    # Each file is text, bytes, a pathlib.Path to read, or {"frame": VARIABLE}.
    files: Mapping[str, FileContent] | None
    params: Mapping[str, Any] | None
    policy: str | None
    limits: Mapping[str, float] | None
    priority: Literal["high", "normal", "low"] | None
    seed: int | None
    keep: str | None
    tables: Literal["native", "arrow", "plain"] | None
    check: Sequence[str] | None
    score: str | None
    dead_letter: Literal["faults", "all", "none"] | None
    ttl_s: int | None
    meta: Mapping[str, Any] | None
    live: bool | None
    checkpoint: bool | None
    after: "str | Job | ReplyData | None"  # a checkpoint's id, or its job or reply


@dataclass(eq=False)
class Job:
    """A job that was sent. `Client.wait` gives its reply."""

    id: str
    run: str
    iteration: int | None = None
    params: dict[str, Any] = field(default_factory=dict, repr=False)
    message: bytes = field(default=b"", repr=False)  # to send again; empty once it has been answered
    digests: str = field(default="", repr=False)  # those that count as this job, if the caller chose its id
    answered: bool = field(default=False, repr=False)
    epoch: int = field(default=0, repr=False)  # the link's, when Redis last took it
    old_ids: tuple[str, ...] = field(default=(), repr=False)  # those that version 0.1.0 gave this point

    @property
    def name(self) -> str:
        return f"{self.run}:{self.id}"

    def rename(self, id: str) -> None:
        old, new = (msgpack.packb("id") + msgpack.packb(each) for each in (self.id, id))
        # The first match is the right one, since the id precedes all of the user's data.
        self.id, self.message = id, self.message.replace(old, new, 1)


class Cancelled(Record):
    """What a cancel did."""

    cancelled: int  # waiting or running jobs, which now have their reply
    unread: int  # messages that no worker has read yet; any that match are cancelled when one does
    ended: bool  # the one job that was named had ended already


def check_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        given = f"a {type(name).__name__}" if hasattr(name, "shape") else f"{name!r:.150}"
        raise ValueError(f"{what} must be 1 to 128 of A-Z a-z 0-9 . _ -, not {given}")
    return name


def check_iteration(iteration: Any) -> int:
    if isinstance(iteration, bool) or not hasattr(iteration, "__index__") or not 0 <= iteration < 2**63:
        raise ValueError(f"iteration must be an integer from 0 to 2**63 - 1, not {iteration!r:.150}")
    return operator.index(iteration)


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Gives those that are set. What is wrong with their values, the worker says in an `invalid` reply."""
    for name in options.keys() - JobOptions.__annotations__.keys():
        nearest = difflib.get_close_matches(name, JobOptions.__annotations__, 1, 0)[0]
        raise TypeError(f"a job has no field {name!r}; the nearest is {nearest!r}")
    fields = {name: value for name, value in options.items() if value is not None}
    if fields.get("checkpoint") is False:  # so that it is the same job as one that does not say so
        del fields["checkpoint"]
    if fields.get("tables") == "native":  # for the same reason
        del fields["tables"]
    if isinstance(after := fields.get("after"), Job | ReplyData):
        fields["after"] = after.id
        if fields.setdefault("run", after.run) != after.run:
            raise ValueError(
                f"after= names a job of run {after.run}, which only that run's jobs can continue"
            )
    return fields


@contextlib.contextmanager
def _explaining_unsendable() -> Iterator[None]:
    try:
        yield
    except values.Unsendable as error:
        place = "job" + error.place.removeprefix("result")
        raise TypeError(
            f"{place} {error.problem}; send numbers, strings, lists, dicts, arrays, Series or DataFrames"
        ) from None


def _message(job: Job, code: str, fields: Mapping[str, Any]) -> bytes:
    # The order is fixed, so that the same job is the same bytes however its arguments were written.
    message = {"v": 1, "run": job.run, "iteration": job.iteration, "id": job.id, "code": code}
    message |= {
        name: fields[name] for name in JobOptions.__annotations__ if name in fields and name not in message
    }
    with _explaining_unsendable():
        packed = b"".join(values.pack(message))
    if len(packed) > _MOST_BYTES:
        raise ValueError(f"the job is {len(packed):,} bytes, and the most is 8 MiB; send data as frames")
    return packed


def pack(code: str, fields: dict[str, Any], id_is_new: bool = False, in_long_form: bool = False) -> Job:
    """Refuses only what would leave the job with no reply that could be found."""
    job = Job(
        check_name("id", fields["id"] if "id" in fields else secrets.token_hex(12)),
        check_name("run", fields["run"]),
        check_iteration(fields.get("iteration", 0)),
        dict(fields["params"]) if isinstance(fields.get("params"), Mapping) else {},
    )
    job.message = _message(job, code, fields)
    if "id" in fields and not id_is_new:
        long_form = _message(job, code, identity.long_form(fields))
        job.digests = f"{digests(job.message)} {digests(long_form)}"
        if in_long_form:
            job.message = long_form
    return job


def pack_all(pairs: Iterable[tuple[str, Mapping[str, Any]]], fields: dict[str, Any]) -> list[Job]:
    """One job for each code and its params, which add to those in `fields`."""
    points = ((code, {**fields.get("params", {}), **params}) for code, params in pairs)
    if "id" not in fields:
        prefix = secrets.token_hex(10)
        return [
            pack(code, fields | {"id": f"{prefix}-{number}", "params": params}, id_is_new=True)
            for number, (code, params) in enumerate(points)
        ]
    prefix = check_name("id", fields["id"])
    ids, jobs = identity.PointIds(prefix), []
    for number, (code, params) in enumerate(points):
        with _explaining_unsendable():
            id = ids.next(params)
        job = pack(code, fields | {"id": id, "params": params}, in_long_form=True)
        # Version 0.1.0 numbered the points: this client from 0, and the command line from 1.
        job.old_ids = (f"{prefix}-{number}", f"{prefix}-{number + 1}")
        jobs.append(job)
    return jobs


async def send(link: Link, jobs: Sequence[Job], deadline: float) -> None:
    """Safe to repeat, since a worker drops a job whose id it knows."""
    group: list[Job] = []
    size = 0
    for job in jobs:
        group.append(job)
        size += len(job.message)
        if job is jobs[-1] or size >= _PUSH_BYTES or len(group) >= _PUSH_JOBS:
            epoch = link.epoch
            await link.call("LPUSH", link.key("in"), *(each.message for each in group), deadline=deadline)
            # Set any sooner, it would let another thread's wait conclude that Redis has dropped the job.
            for each in group:
                each.epoch = epoch
            group, size = [], 0


async def cancel(link: Link, run: str, id: str) -> Cancelled:
    step = await link.query("cancel", run, id, "", 1)
    report = Cancelled({name: step[name] for name in Cancelled.__annotations__})
    while step["resume"] is not None:
        step = await link.query("cancel", run, id, step["resume"], 1)
        report["cancelled"] += step["cancelled"]
    await _await_stops(link, step["stopping"])
    return report


async def _await_stops(link: Link, names: list[str]) -> None:
    """Returns once each job has its reply: from its worker, or from Redis if that is frozen or dead."""
    deadline, left = time.monotonic() + _STOP_PATIENCE_S, len(names)
    while left:
        await link.runtime.sleep(_STOP_POLL_S)
        left = await link.query("stopping", int(time.monotonic() >= deadline), *names)


class Ledger:
    """Submitted jobs whose replies this client has not seen.

    The oldest are forgotten past a size limit, so that a sender that reads no replies does not grow for ever.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sizes: OrderedDict[Job, int] = OrderedDict()
        self._iterations: dict[tuple[str, int | None], dict[str, Job]] = {}
        self._bytes = 0

    def add(self, job: Job) -> None:
        with self._lock:
            self._remove(job.run, job.iteration, job.id)
            self._iterations.setdefault((job.run, job.iteration), {})[job.id] = job
            self._sizes[job] = len(job.message) + _LEDGER_OVERHEAD
            self._bytes += self._sizes[job]
            while self._bytes > _LEDGER_BYTES:
                oldest = next(iter(self._sizes))
                self._remove(oldest.run, oldest.iteration, oldest.id)

    def remove(self, run: str, iteration: int | None, id: str) -> Job | None:
        with self._lock:
            return self._remove(run, iteration, id)

    def expects(self, run: str, iteration: int) -> bool:
        return (run, iteration) in self._iterations

    def jobs(self, run: str, iteration: int) -> list[Job]:
        with self._lock:
            return list(self._iterations.get((run, iteration), {}).values())

    def _remove(self, run: str, iteration: int | None, id: str) -> Job | None:
        jobs = self._iterations.get((run, iteration), {})
        if job := jobs.pop(id, None):
            self._bytes -= self._sizes.pop(job)
            if not jobs:
                del self._iterations[run, iteration]
        return job
