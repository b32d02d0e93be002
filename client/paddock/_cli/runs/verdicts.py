"""Runs recorded jobs again, and compares how they end.

They go to a run of their own, which is removed afterwards. Each gets the very frames that it had, also
those that another job made, so a difference shows in the job that causes it.
"""

import contextlib
import math
import re
import secrets
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any

import msgpack

from ... import files, frames, history, jobs
from ..._redis.link import Link
from ...codec import layout, packed
from ...codec.digest import id_of
from ...errors import Error, NotFound
from ...history import JobRecord
from ...reply import Reply
from ...waiting import Receiver
from . import difference
from .difference import Difference
from .source import QueueSource, Source

SAME, DIFFERENT, UNKNOWN, SKIPPED = "same", "different", "unknown", "skipped"

_AT_ONCE = 256
# These say how a job is delivered or checked, and have no effect on its value.
_LEFT_OUT = ("ttl_s", "priority", "live", "check", "score", "meta", "after")
_NEVER_ENDED = ("invalid", "cancelled", "failed")
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")


@dataclass
class Verdict:
    job: JobRecord
    verdict: str
    reason: str | None = None
    difference: Difference | None = None
    changes: list[dict[str, Any]] = field(default_factory=list)


class _CannotRun(Exception):
    pass


class Rerun:
    def __init__(self, source: Source, link: Link) -> None:
        self._source, self._link = source, link
        self._receiver = Receiver(link)
        self._run = f"rerun-{secrets.token_hex(8)}"
        self._sent: dict[str, jobs.Job] = {}  # by the entry of the record
        self._stored: dict[str, str] = {}  # the id here, by the recorded one
        self._offers: list[dict[str, Any]] = []

    async def verdicts(self, wanted: list[JobRecord]) -> AsyncGenerator[Verdict, None]:
        self._offers = [worker["offer"] or {} for worker in (await self._link.query("status", 0))["workers"]]
        try:
            for start in range(0, len(wanted), _AT_ONCE):
                group = wanted[start : start + _AT_ONCE]
                early = [await self._send(job) for job in group]
                for job, verdict in zip(group, early, strict=True):
                    yield verdict or await self._judge(job)
        finally:
            if self._sent:
                with contextlib.suppress(Error):  # what is left expires
                    await jobs.cancel(self._link, self._run, "")
                    await history.remove(self._link, self._run)

    async def _send(self, job: JobRecord) -> Verdict | None:
        """Gives a verdict at once for a job that is not sent."""
        if job.status in _NEVER_ENDED:
            return Verdict(job, SKIPPED, f"it was {job.status}, so its code never came to an end")
        try:
            sent = jobs.Job(str(len(self._sent)), self._run, 0)
            sent.message = await self._message(job, sent.id)
        except (_CannotRun, NotFound) as error:
            return Verdict(job, UNKNOWN, str(error))
        self._sent[job.entry] = sent
        await jobs.send(self._link, [sent], math.inf)
        return None

    async def _message(self, job: JobRecord, id: str) -> bytes:
        if job.message is None:
            raise _CannotRun(job.lacks or "its code was not recorded")
        fields = {name: value for name, value in job.message.items() if name not in _LEFT_OUT}
        changed: dict[str, Any] = {
            "run": self._run,
            "iteration": 0,
            "id": id,
            "dead_letter": "none",
            "seed": job.seed,
            "policy": job.policy,
            "limits": self._limits(job),
            "frames": {name: w | {"ref": await self._frame(w["ref"])} for name, w in job.frames.items()},
        }
        if job.files:
            changed["files"] = {path: await self._file(content) for path, content in job.files.items()}
        if job.sent("after"):
            if job.parent not in self._sent:
                raise _CannotRun(f"its checkpoint, {job.sent('after')}, cannot be run again")
            changed["after"] = self._sent[job.parent].id
        if job.kept:
            # Keeping the frame again would make the queue name this run as its maker.
            fields.pop("keep", None)
            fields.pop("tables", None)
        return packed.join(fields | {name: msgpack.packb(value) for name, value in changed.items()})

    def _limits(self, job: JobRecord) -> dict[str, float]:
        """The job's own, but no more than a worker here allows. A verdict lists any that it lowers."""
        allowed = [offer[job.policy]["limits"] for offer in self._offers if job.policy in offer]
        if self._offers and not allowed:
            raise _CannotRun(
                f"no worker has its policy, {job.policy}; give a worker the file with --policies"
            )
        lowered = (
            {name: min(value, most.get(name, value)) for name, value in job.limits.items()}
            for most in allowed
        )
        return max(lowered, key=lambda limits: math.prod(limits.values()), default=job.limits)

    async def _frame(self, id: str) -> str:
        if isinstance(self._source, QueueSource):
            return id
        if id not in self._stored:
            content = await self._source.frame(id)
            await self._store(id, content, msgpack.packb(layout.summary(content)))
        return self._stored[id]

    async def _file(self, content: Any) -> Any:
        id = history.stored_id(content)
        if id and not isinstance(self._source, QueueSource) and id not in self._stored:
            data = await self._source.file(id)
            await self._store(id, data, files.summary(data))
        return content

    async def _store(self, id: str, content: bytes, summary: bytes) -> None:
        here = id_of(content)
        self._stored[id] = await frames.store(self._link, "", [content], here, summary, lambda *_: None)

    async def _judge(self, job: JobRecord) -> Verdict:
        sent = self._sent[job.entry]
        now = await self._receiver.wait_for_one(sent, None, None)
        if now.status in _NEVER_ENDED and job.parent and not await self._ended_ok(job.parent):
            return Verdict(job, UNKNOWN, f"its checkpoint, {job.sent('after')}, did not end ok this time")
        if now.status in _NEVER_ENDED:
            return Verdict(job, UNKNOWN, f"it ended {_ending(now)}")
        job = await self._source.complete(job)
        was = job.read()
        changes = difference.changes(was.provenance, now.provenance or {}) if was.provenance else []
        try:
            found = await self._compare(job, was, now)
        except (_CannotRun, NotFound) as error:
            return Verdict(job, UNKNOWN, str(error), changes=changes)
        if found:
            return Verdict(job, DIFFERENT, None, found, changes)
        return Verdict(job, SAME, _caveat(was, now) if job.reply else None, None, changes)

    async def _ended_ok(self, entry: str) -> bool:
        reply = await self._receiver.fetch(self._sent[entry])
        return bool(reply and reply.ok)

    async def _compare(self, job: JobRecord, was: Reply, now: Reply) -> Difference | None:
        if was.status != now.status:
            return Difference("the status", _ending(was), _ending(now))
        if not was.ok:
            if job.reply is None:
                raise _CannotRun("its reply has expired")
            return None if _fault(was) == _fault(now) else Difference("the error", _ending(was), _ending(now))
        if job.kept:
            return difference.first(layout.decode(await self._source.frame(job.kept)), now.value)
        if job.reply is not None and not isinstance(was.fields.get("value"), ValueError):
            return difference.first(was.value, now.value)
        if not job.value_hash:
            raise _CannotRun("its value is no longer stored, so there is nothing to compare with")
        found = await self._value_hash(now)
        return None if found == job.value_hash else Difference("the value's hash", job.value_hash, found)

    async def _value_hash(self, reply: Reply) -> str:
        stored = await self._link.call("GET", self._link.key(f"result:{reply.run}:{reply.id}"))
        fields = await history.join_more(self._link, packed.split(stored))
        return id_of(fields.get("value", msgpack.packb(None)))


def _caveat(was: Reply, now: Reply) -> str | None:
    """A script may print its result, so a bare "same" would say too much."""
    found = was.ok and difference.first(was.stdout, now.stdout, "stdout")
    return f"but it printed something else: {found}" if found else None


def _ending(reply: Reply) -> str:
    return f"{reply.status} ({reply.error.type}: {reply.error.message})" if reply.error else reply.status


def _fault(reply: Reply) -> object:
    """Where and how soon a limit or a crash strikes is a matter of chance, as are objects' addresses."""
    if reply.status in ("limit", "crashed"):
        return [event.rule for event in reply.events if event.layer == "resource"]
    return reply.error and (reply.error.type, reply.error.line, _ADDRESS.sub("", reply.error.message))
