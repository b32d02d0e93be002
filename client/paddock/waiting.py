"""Waiting for replies.

A wait for particular jobs reads their result keys, and never pops a reply that may be someone else's. So it
can be cut short at any point, and any number of waiters can share an iteration. queue/waiter.c follows the
same rules for the command line.
"""

import math
import time
import warnings
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Any

import msgpack

from . import identity
from . import jobs as outgoing
from ._redis.link import Link
from ._redis.mailbox import Mailbox, block_seconds
from .codec.replies import Joiner, unpack
from .errors import Error, NotFound, NoWorker, NoWorkerWarning, RedisRefused, Timeout
from .jobs import Job, Ledger
from .live import OnOutput, Reader
from .reply import Reply

_MAYBE_UNREAD, _PENDING, _ID_TAKEN, _GONE = range(4)  # what await.lua answers for a job with no reply
_LOOK_AT_ONCE = 200
_WARN_AFTER_S = 3
_FULL_POLL_S = 0.05


def deadline_of(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout


class _Clock:
    """Ends a wait that has run out of time, or has seen no worker for too long."""

    def __init__(self, link: Link, timeout: float | None) -> None:
        self._link = link
        self._timeout = timeout
        self._alone_since: float | None = None
        self._warned = False
        self.deadline = deadline_of(timeout)

    def saw_workers(self, count: int) -> None:
        self._alone_since = None if count else self._alone_since or time.monotonic()

    def check(self) -> None:
        now = time.monotonic()
        if self._alone_since is None:
            if now >= self.deadline:
                raise Timeout(
                    f"no reply within {self._timeout:g} s; the work goes on, and can be waited for again"
                )
            return
        alone_s = now - self._alone_since
        message = (
            f"no worker is alive on queue '{self._link.queue}' at {self._link.endpoint.description}; "
            "jobs stay queued until one starts (`paddock worker`)"
        )
        if now >= self.deadline or alone_s >= max(self._link.patience, _WARN_AFTER_S):
            raise NoWorker(message)
        if alone_s >= _WARN_AFTER_S and not self._warned:
            self._warned = True
            warnings.warn(message, NoWorkerWarning, stacklevel=1)


def _next_full_look(jobs: int) -> float:
    """When to look at every job again, in case a hint was lost. Many jobs are looked at less often."""
    return time.monotonic() + min(max(1, jobs / 500), 60)


def _reply_suffix(run: str, iteration: int | None) -> str:
    return "" if iteration is None else f"reply:{run}:{iteration}"


def _note_answer(job: Job, reply: Reply) -> None:
    job.answered, job.message, reply.params = True, b"", job.params


def _was_cancelled(state: bytes | int) -> bool:
    return isinstance(state, bytes) and unpack(state)["status"] == "cancelled"


class Receiver:
    def __init__(self, link: Link) -> None:
        self.ledger = Ledger()
        self._link = link
        self._mailbox: Mailbox | None = None

    async def fetch(self, job: Job) -> Reply | None:
        found, _ = await self._look([job], "", _Clock(self._link, None))
        return self._hand_over(found[0][1]) if found else None

    async def resume(self, jobs: Sequence[Job], deadline: float) -> list[Job]:
        """Gives the jobs that must be sent. One that Redis has already takes the id that it has there.

        A sweep's point that was cancelled is sent again.
        """
        unsent = [job for job in jobs if not job.digests]
        named = [job for job in jobs if job.digests]
        used: set[str] = set()
        while named:
            group, named, epoch = named[:_LOOK_AT_ONCE], named[_LOOK_AT_ONCE:], self._link.epoch
            asked = [(job, id) for job in group for id in (job.id, *job.old_ids)]
            questions = [(f"{job.run}:{id}", job.digests, "") for job, id in asked]
            states: list[bytes | int] = []
            while len(states) < len(questions):
                states += (await self._ask("", questions[len(states) :], deadline))[1]
            found: set[Job] = set()
            renamed: list[Job] = []
            for (job, id), state in zip(asked, states, strict=True):
                if job in found or id in used or not (isinstance(state, bytes) or state == _PENDING):
                    continue
                if not (job.old_ids and _was_cancelled(state)):
                    job.rename(id)
                    job.epoch = epoch
                    found.add(job)
                    used.add(id)
                elif id == job.id:
                    job.rename(identity.id_after_cancel(id))
                    found.add(job)
                    renamed.append(job)
            named = renamed + named
            unsent += [job for job in group if job not in found]
        return unsent

    async def wait_for_one(self, job: Job, timeout: float | None, on_output: OnOutput | None) -> Reply:
        reader = None if on_output is None else Reader(self._link, job, on_output)
        return (await self.wait([job], timeout, lambda done: None, reader))[0]

    async def wait(
        self,
        jobs: Sequence[Job],
        timeout: float | None,
        progress: Callable[[int], None],
        reader: Reader | None = None,
    ) -> list[Reply]:
        replies: dict[Job, Reply] = {}
        clock = _Clock(self._link, timeout)
        try:
            await self._gather(jobs, replies, clock, progress, reader)
            if reader:
                await reader.finish(replies[jobs[0]], clock.deadline)
        except Error as error:
            error.jobs = [job for job in jobs if job not in replies]
            error.replies = [replies[job] for job in jobs if job in replies]
            raise
        return [replies[job] for job in jobs]

    async def _gather(
        self,
        jobs: Sequence[Job],
        replies: dict[Job, Reply],
        clock: _Clock,
        progress: Callable[[int], None],
        reader: Reader | None,
    ) -> None:
        if not self._mailbox or self._mailbox.owner != self._link.runtime.owner():
            self._mailbox = Mailbox(self._link)
        mailbox = self._mailbox
        by_name: dict[str, list[Job]] = {}
        for job in dict.fromkeys(jobs):
            by_name.setdefault(job.name, []).append(job)
        total = sum(map(len, by_name.values()))
        waiter = mailbox.join(by_name)
        try:
            news: set[str] = set()
            full_look_at, epoch = 0.0, self._link.epoch
            while True:
                if time.monotonic() >= min(full_look_at, clock.deadline) or epoch != self._link.epoch:
                    news, full_look_at, epoch = (
                        set(by_name),
                        _next_full_look(total - len(replies)),
                        self._link.epoch,
                    )
                due = [job for name in news for job in by_name[name] if job not in replies]
                found, gone = await self._look(due, mailbox.name, clock)
                if found:
                    replies.update((job, self._hand_over(reply)) for job, reply in found)
                    progress(len(replies))
                if gone:
                    raise self._forget(gone[0])
                if len(replies) == total:
                    return
                if reader:  # new text is hinted at as a job's end is
                    await reader.read(clock.deadline)
                clock.check()
                news = await mailbox.news(waiter, min(full_look_at, clock.deadline), clock.deadline)
        finally:
            mailbox.leave(waiter)

    async def _ask(
        self, mailbox: str, questions: Sequence[tuple[str, str, str]], deadline: float
    ) -> tuple[int, list[bytes | int]]:
        """Calls await.lua, which counts the live workers, and may answer only the first questions."""
        words = (word for question in questions for word in question)
        return await self._link.script("await", mailbox, *words, deadline=deadline)

    async def _look(
        self, jobs: list[Job], mailbox: str, clock: _Clock
    ) -> tuple[list[tuple[Job, Reply]], list[Job]]:
        """Gives the replies that have come, and the jobs that will get none.

        A job that Redis does not know after a lost connection is sent again.
        """
        found, gone, lost = [], [], []
        done = 0
        while batch := jobs[done : done + _LOOK_AT_ONCE]:
            # Read before asking, since another thread may send these jobs or receive their replies meanwhile.
            before = [(job.epoch, job.answered) for job in batch]
            questions = [(job.name, job.digests, _reply_suffix(job.run, job.iteration)) for job in batch]
            workers, states = await self._ask(mailbox, questions, clock.deadline)
            clock.saw_workers(workers)
            done += len(states)
            for job, (epoch, answered), state in zip(batch, before, states, strict=False):
                if isinstance(state, bytes):
                    found.append((job, await self.read(state)))
                elif state == _PENDING or answered != job.answered:
                    continue
                elif answered:
                    gone.append(job)
                elif state == _ID_TAKEN:
                    if refusal := await self._take_refusal(job, clock.deadline):
                        found.append((job, await self.read(refusal)))
                elif job.message and epoch != self._link.epoch:
                    lost.append(job)
                elif state == _GONE:
                    gone.append(job)
        await outgoing.send(self._link, lost, clock.deadline)
        for job, reply in found:
            _note_answer(job, reply)
        return found, gone

    async def _take_refusal(self, job: Job, deadline: float) -> bytes | None:
        """The `invalid` reply of a job whose id a different job has. None while the job may be unread."""
        who = msgpack.packb({"id": job.id, "run": job.run, "iteration": job.iteration})
        meta = msgpack.packb(msgpack.unpackb(job.message).get("meta"))
        suffix = _reply_suffix(job.run, job.iteration)
        return await self._link.script("refusal", job.name, job.digests, suffix, who, meta, deadline=deadline)

    def _forget(self, job: Job) -> NotFound:
        """Stops expecting a job that is gone, and gives the error to raise for it."""
        self.ledger.remove(job.run, job.iteration, job.id)
        return NotFound(
            f"Redis has no job {job.id} in run {job.run}: its reply has expired, or it was deleted"
            + ("" if job.iteration is not None else " or never sent")
        )

    async def read(self, packed: bytes) -> Reply:
        fields = unpack(packed)
        if keys := fields.pop("more", None):
            fields |= await self._read_more(keys)
        return Reply(fields)

    async def _read_more(self, keys: list[str]) -> dict[str, Any]:
        """The parts are left to expire, so that the reply can be fetched again."""
        joiner = None
        for key in keys:
            part = await self._link.call("GET", key)
            if part is None:
                return {"value": ValueError("its larger parts have expired, or another reader deleted them")}
            joiner = joiner or Joiner(len(part) * len(keys))
            joiner.add(part)
        assert joiner
        return await self._link.runtime.compute(joiner.fields)

    def _hand_over(self, reply: Reply) -> Reply:
        """Removes the reply's job from the ledger. Any sooner, an abandoned iterator would drop it."""
        if job := self.ledger.remove(reply.run, reply.iteration, reply.id):
            _note_answer(job, reply)
        return reply

    async def iterate(
        self, run: str, iteration: int, count: int | None, timeout: float | None
    ) -> AsyncGenerator[Reply, None]:
        seen: set[tuple[Any, ...]] = set()
        backlog: list[Reply] = []
        while count is None or len(seen) < count:
            if not backlog:
                backlog = await self._next_replies(
                    run, iteration, count is not None, _Clock(self._link, timeout)
                )
            if not backlog:
                return
            reply = self._hand_over(backlog.pop())
            # After a failover one job may be answered twice.
            if (identity := (reply.id, reply.replay, reply.status == "invalid")) not in seen:
                seen.add(identity)
                yield reply

    async def _next_replies(self, run: str, iteration: int, expected: bool, clock: _Clock) -> list[Reply]:
        key = self._link.key(_reply_suffix(run, iteration))
        full_look_at = _next_full_look(0)
        try:
            while True:
                if packed := await self._link.call("LINDEX", key, 0, deadline=clock.deadline):
                    if reply := await self._take(key, packed):
                        return [reply]
                    continue
                if not expected and not self.ledger.expects(run, iteration):
                    return []
                if time.monotonic() >= min(full_look_at, clock.deadline):
                    # Another reader may have popped our jobs' replies, or a failover lost the jobs.
                    own = self.ledger.jobs(run, iteration)
                    found, gone = await self._look(own, "", clock)
                    if found:
                        return [reply for _, reply in found]
                    if gone:
                        raise self._forget(gone[0])
                    clock.saw_workers(await self.live_workers())
                    clock.check()
                    full_look_at = _next_full_look(len(own))
                await self._await_any(key, min(full_look_at, clock.deadline), clock.deadline)
        except Error as error:
            error.jobs = self.ledger.jobs(run, iteration)
            raise

    async def live_workers(self) -> int:
        return (await self._ask("", [], math.inf))[0]

    async def _take(self, key: str, packed: bytes) -> Reply | None:
        """Reads a reply, and only then removes it from the list. None if another reader was quicker."""
        try:
            reply = await self.read(packed)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            await self._link.call("LREM", key, 1, packed)
            raise Error(f"removed something that is no reply from {key}: {packed[:60]!r}") from error
        epoch = self._link.epoch
        removed = await self._link.call("LREM", key, 1, packed)
        return reply if removed or epoch != self._link.epoch else None  # a first try may have removed it

    async def _await_any(self, key: str, until: float, deadline: float) -> None:
        """Waits until the list has a reply. BLMOVE from its head to its head blocks, and removes nothing."""
        try:
            command = ("BLMOVE", key, key, "LEFT", "LEFT", block_seconds(until))
            await self._link.call(*command, blocks=True, deadline=deadline)
        except RedisRefused as error:
            if error.code != "OOM":
                raise
            await self._link.runtime.sleep(_FULL_POLL_S)
