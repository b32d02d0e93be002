"""Waiting for replies.

A wait for particular jobs reads their result keys, and never pops a reply that may be someone else's. So it
can be cut short at any point, and any number of waiters can share an iteration.
"""

import contextlib
import math
import time
import warnings
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Any

from . import jobs as outgoing
from ._redis.connection import says
from ._redis.link import Link
from ._redis.mailbox import Mailbox, block_seconds
from .codec.replies import Joiner, unpack
from .errors import Error, NotFound, NoWorker, NoWorkerWarning, RedisRefused, Timeout
from .jobs import Job, Ledger
from .reply import Reply

_UNKNOWN, _ID_TAKEN = 0, 2  # from await.lua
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


def _next_sweep(jobs: int) -> float:
    """When to look at every job again, in case a hint was lost. Many jobs are looked at less often."""
    return time.monotonic() + min(max(1, jobs / 500), 60)


def _reply_suffix(run: str, iteration: int | None) -> str:
    return "" if iteration is None else f"reply:{run}:{iteration}"


def _note_answer(job: Job, reply: Reply) -> None:
    job.answered, job.message, reply.params = True, b"", job.params


class Receiver:
    def __init__(self, link: Link) -> None:
        self.ledger = Ledger()
        self._link = link
        self._mailbox: Mailbox | None = None

    async def fetch(self, job: Job) -> Reply | None:
        with contextlib.suppress(NotFound):
            for _, reply in await self._look([job], "", _Clock(self._link, None)):
                return self._hand_over(reply)
        return None

    async def wait(
        self, jobs: Sequence[Job], timeout: float | None, progress: Callable[[int], None]
    ) -> list[Reply]:
        replies: dict[Job, Reply] = {}
        try:
            await self._gather(jobs, replies, _Clock(self._link, timeout), progress)
        except Error as error:
            error.jobs = [job for job in jobs if job not in replies]
            error.replies = [replies[job] for job in jobs if job in replies]
            raise
        return [replies[job] for job in jobs]

    async def _gather(
        self, jobs: Sequence[Job], replies: dict[Job, Reply], clock: _Clock, progress: Callable[[int], None]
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
            sweep_at, epoch = 0.0, self._link.epoch
            while True:
                if time.monotonic() >= min(sweep_at, clock.deadline) or epoch != self._link.epoch:
                    news, sweep_at, epoch = set(by_name), _next_sweep(total - len(replies)), self._link.epoch
                due = [job for name in news for job in by_name[name] if job not in replies]
                if found := await self._look(due, mailbox.name, clock):
                    replies.update((job, self._hand_over(reply)) for job, reply in found)
                    progress(len(replies))
                if len(replies) == total:
                    return
                clock.check()
                news = await mailbox.news(waiter, min(sweep_at, clock.deadline), clock.deadline)
        finally:
            mailbox.leave(waiter)

    async def _look(self, jobs: list[Job], mailbox: str, clock: _Clock) -> list[tuple[Job, Reply]]:
        """Gives the replies that have come, and sends again the jobs that Redis may have lost."""
        found, lost = [], []
        done = 0
        while batch := jobs[done : done + _LOOK_AT_ONCE]:
            words = [
                word
                for job in batch
                for word in (job.name, job.digests, _reply_suffix(job.run, job.iteration))
            ]
            workers, states = await self._link.script("await", mailbox, *words, deadline=clock.deadline)
            clock.saw_workers(workers)
            done += len(states)
            for job, state in zip(batch, states, strict=False):
                packed = await self._take_refusal(job) if state == _ID_TAKEN else state
                if isinstance(packed, bytes):
                    found.append((job, await self.read(packed)))
                elif state in (_UNKNOWN, _ID_TAKEN) and job.answered:
                    self.ledger.remove(job.run, job.iteration, job.id)
                    raise NotFound(f"the reply of job {job.id} has expired")
                elif state in (_UNKNOWN, _ID_TAKEN) and job.message and job.epoch != self._link.epoch:
                    lost.append(job)
        await outgoing.send(self._link, lost, clock.deadline)
        for job, reply in found:
            _note_answer(job, reply)
        return found

    async def _take_refusal(self, job: Job) -> bytes | None:
        """A job whose id another job has is answered on the reply key alone."""
        key = self._link.key(_reply_suffix(job.run, job.iteration))
        all_read = not await self._link.call("EXISTS", self._link.key("in"), self._link.key("triage"))
        owners = await self._link.call("GET", self._link.key(f"result:{job.name}"))
        start = 0
        while page := await self._link.call("LRANGE", key, start, start + 99):
            for packed in page:
                if job.id.encode() in packed and packed != owners:
                    fields = unpack(packed)
                    if (fields["id"], fields["status"]) == (job.id, "invalid"):
                        await self._link.call("LREM", key, 1, packed)
                        return packed
            start += len(page)
        if all_read:  # so someone else has popped it. Sent again, the job is refused again.
            job.epoch = 0
        return None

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
        """Only now does its job leave the ledger, so that an iterator that is abandoned drops nothing."""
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
        sweep_at = _next_sweep(0)
        try:
            while True:
                if packed := await self._link.call("LINDEX", key, 0, deadline=clock.deadline):
                    if reply := await self._take(key, packed):
                        return [reply]
                    continue
                if not expected and not self.ledger.expects(run, iteration):
                    return []
                if time.monotonic() >= min(sweep_at, clock.deadline):
                    # Another reader may have popped our jobs' replies, or a failover lost the jobs.
                    own = self.ledger.jobs(run, iteration)
                    if found := await self._look(own, "", clock):
                        return [reply for _, reply in found]
                    clock.saw_workers(await self.live_workers())
                    clock.check()
                    sweep_at = _next_sweep(len(own))
                await self._await_any(key, min(sweep_at, clock.deadline), clock.deadline)
        except Error as error:
            error.jobs = self.ledger.jobs(run, iteration)
            raise

    async def live_workers(self) -> int:
        return (await self._link.script("await", ""))[0]

    async def _take(self, key: str, packed: bytes) -> Reply | None:
        """A reply leaves the list only once it is in hand. None where another reader was quicker."""
        try:
            reply = await self.read(packed)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            await self._link.call("LREM", key, 1, packed)
            raise Error(f"removed something that is no reply from {key}: {packed[:60]!r}") from error
        epoch = self._link.epoch
        removed = await self._link.call("LREM", key, 1, packed)
        return reply if removed or epoch != self._link.epoch else None  # a first try may have removed it

    async def _await_any(self, key: str, until: float, deadline: float) -> None:
        """Moving a list's head to its own head waits for one, and takes nothing."""
        try:
            command = ("BLMOVE", key, key, "LEFT", "LEFT", block_seconds(until))
            await self._link.call(*command, blocks=True, deadline=deadline)
        except RedisRefused as error:
            if not says(error, "OOM"):
                raise
            await self._link.runtime.sleep(_FULL_POLL_S)
