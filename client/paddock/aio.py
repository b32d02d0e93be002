"""The client for asyncio. The blocking `Client` runs these same methods."""

from __future__ import annotations

import itertools
import os
import secrets
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, Self, Unpack

from . import append, dead, files, frames, history, jobs
from ._redis import endpoint
from ._redis.link import Link
from ._runtime import Asyncio, Runtime
from .batch import Meter, Progress, Replies
from .dead import DeadLetter
from .errors import Error
from .frames import FrameInfo
from .history import RunInfo
from .jobs import Cancelled, Job, JobOptions
from .live import OnOutput, is_offered
from .reply import Reply
from .session import AsyncSession
from .waiting import Receiver, deadline_of

PATIENCE_S = 60
_MOST_JOBS = 1_000_000  # in one `map` or `sweep`


class AsyncClient:
    """One queue.

    Tasks may share it. `await` it, or enter it with `async with`, to check that Redis is there.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        queue: str | None = None,
        run: str | None = None,
        patience: float | None = PATIENCE_S,
        _runtime: Runtime | None = None,
        _stop: Callable[[], object] | None = None,
    ) -> None:
        url = os.environ.get("PADDOCK_REDIS") if url is None else url
        if url is None:
            raise ValueError("give a Redis URL or set PADDOCK_REDIS; paddock.local() needs neither")
        self.queue = jobs.check_name(
            "queue", os.environ.get("PADDOCK_QUEUE") or "default" if queue is None else queue
        )
        self.run_name = jobs.check_name("run", f"py-{secrets.token_hex(4)}" if run is None else run)
        self._link = Link(_runtime or Asyncio(), endpoint.parse(url), self.queue, patience)
        self._receiver = Receiver(self._link)
        self._stop = _stop

    @property
    def url(self) -> str:
        """Where Redis is, without the secrets."""
        return self._link.endpoint.description

    async def workers(self) -> int:
        """How many workers are alive on the queue."""
        return await self._receiver.live_workers()

    async def close(self) -> None:
        """Closes the connections, and stops what `local` started. Jobs on a shared queue go on."""
        await self._link.close()
        if self._stop:
            self._link.patience = 0
            await self._link.runtime.compute(self._stop)

    async def __aenter__(self) -> Self:
        await self._link.call("EXISTS", self._link.key("in"))
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def __repr__(self) -> str:
        return f"<paddock client of queue {self.queue} at {self.url}>"

    # Jobs

    async def run(
        self,
        code: str,
        *,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
        **options: Unpack[JobOptions],
    ) -> Reply:
        """Runs one job and gives its reply, whatever its status. `on_output` gets what it prints."""
        if on_output is not None and not callable(on_output):
            raise TypeError(f"on_output must be a function, and is a {type(on_output).__name__}")
        if on_output is not None and options.get("live") is None and await is_offered(self._link):
            options["live"] = True
        job = jobs.pack(code, await self._fields(options))
        await self._send([job], timeout)
        return await self.wait(job, timeout=timeout, on_output=on_output)

    async def submit(self, code: str, **options: Unpack[JobOptions]) -> Job:
        """Sends a job without waiting. `wait` or `replies` gives its reply."""
        job = jobs.pack(code, await self._fields(options))
        await self._send([job], None)
        self._receiver.ledger.add(job)
        return job

    async def wait(
        self,
        job: Job | str,
        *,
        run: str | None = None,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
    ) -> Reply:
        """Waits for the reply of a job, or of the job with this id.

        It can be asked for again until it expires, and then raises `NotFound`. `on_output` gets the job's
        text from its start: as it is printed if the job is `live`, and otherwise at its end.
        """
        return await self._receiver.wait_for_one(self._job(job, run), timeout, on_output)

    async def wait_all(
        self, jobs: Iterable[Job], *, timeout: float | None = None, progress: Progress = None
    ) -> Replies:
        """Waits for the replies of many jobs."""
        wanted = [self._job(job, None) for job in jobs]
        with Meter(progress, "jobs") as meter:
            meter(0, len(wanted))
            return Replies(await self._receiver.wait(wanted, timeout, lambda done: meter(done, len(wanted))))

    async def result(self, job: Job | str, *, run: str | None = None) -> Reply | None:
        """A job's latest reply, without waiting. None where it has not come, or has expired."""
        return await self._receiver.fetch(self._job(job, run))

    async def map(
        self,
        code: str | Iterable[str],
        each: Iterable[Mapping[str, Any]] | None = None,
        *,
        timeout: float | None = None,
        progress: Progress = None,
        **options: Unpack[JobOptions],
    ) -> Replies:
        """Runs one code with `each` set of params, or each of many codes; the replies keep that order.

        With an `id`, each job's id follows from that and its params, so a job that has run is not run again.
        """
        if isinstance(code, str) and each is None or isinstance(each, Mapping):
            raise TypeError("map takes one code and a list of params, or a list of codes")
        pairs: Iterable[tuple[str, Mapping[str, Any]]]
        if isinstance(code, str):
            pairs = ((code, params) for params in each or ())
        else:
            pairs = ((text, {}) for text in code) if each is None else zip(code, each, strict=True)
        pairs = list(itertools.islice(pairs, _MOST_JOBS + 1))
        if len(pairs) > _MOST_JOBS:
            raise ValueError(f"a map or a sweep holds at most {_MOST_JOBS:,} jobs")
        fields = await self._fields(options)
        batch = await self._link.runtime.compute(jobs.pack_all, pairs, fields)
        await self._send(batch, timeout)
        return await self.wait_all(batch, timeout=timeout, progress=progress)

    async def sweep(
        self,
        code: str,
        grid: Mapping[str, Iterable[Any]],
        *,
        timeout: float | None = None,
        progress: Progress = None,
        **options: Unpack[JobOptions],
    ) -> Replies:
        """Runs one job for each combination of the grid's values, which it gets in `params`."""
        for name, axis in grid.items():
            if isinstance(axis, str | bytes) or not isinstance(axis, Iterable):
                raise TypeError(f"grid[{name!r}] must be a list of values, and is a {type(axis).__name__}")
        points = (dict(zip(grid, point, strict=True)) for point in itertools.product(*grid.values()))
        return await self.map(code, points, timeout=timeout, progress=progress, **options)

    def replies(
        self,
        run: str | None = None,
        iteration: int = 0,
        *,
        count: int | None = None,
        timeout: float | None = None,
    ) -> AsyncGenerator[Reply, None]:
        """Takes an iteration's replies as they come, waiting up to `timeout` for each.

        It ends after `count` of them. With no count, it ends once none is waiting and every job that this
        client submitted to the iteration has been answered.
        """
        return self._receiver.iterate(self._run(run), jobs.check_iteration(iteration), count, timeout)

    async def cancel(self, job: Job | str | None = None, *, run: str | None = None) -> Cancelled:
        """Ends a job, or with only `run` all of that run's, as `cancelled`."""
        if job is None and run is None:
            raise TypeError("cancel needs a job, an id or run=")
        target = Job("", self._run(run)) if job is None else self._job(job, run)
        return await jobs.cancel(self._link, target.run, target.id)

    def session(self, **options: Unpack[JobOptions]) -> AsyncSession:
        """Starts a line of steps that build on one another.

        Its `frames`, `files` and `policy` are bound once, and its other fields go to every step.
        """
        return AsyncSession(self.run, self.run_name, self._link.runtime, options)

    # Runs

    async def history(
        self,
        run: str | None = None,
        *,
        status: str | None = None,
        iteration: int | None = None,
        after: Job | Reply | str | None = None,
        limit: int | None = None,
    ) -> Replies:
        """The replies of a run's ended jobs, each with its `code` and `params`.

        They come by iteration, and then as they were sent. `after` is a page's last job.
        """
        last = after.id if isinstance(after, Job | Reply) else after
        records, _ = await history.select(self._link, self._run(run), status, iteration, (), last, limit)
        whole = [await history.with_whole_reply(self._link, record) for record in records]
        return Replies(await self._link.runtime.compute(lambda: [record.read() for record in whole]))

    async def runs(
        self, containing: str = "", *, after: RunInfo | None = None, limit: int | None = 100
    ) -> list[RunInfo]:
        """Lists the runs that have ended jobs, the latest first. `after` is a page's last run."""
        return (await history.runs(self._link, containing, history.cursor(after) if after else "", limit))[0]

    async def extend_run(self, run: str | None = None, *, ttl_s: int) -> int:
        """Makes a run's ended jobs last at least this long from now, and gives how many there are."""
        return await history.extend(self._link, self._run(run), ttl_s)

    async def remove_run(self, run: str) -> int:
        """Frees all that a run's ended jobs hold, and gives their count. No job of it may be pending."""
        return await history.remove(self._link, run)

    # Frames

    async def put_frame(self, name: str, frame: Any, *, progress: Progress = None) -> str:
        """Stores a DataFrame, a Series or an Arrow table under a name, and gives its id."""
        with Meter(progress, "MB", 10**6) as meter:
            return await frames.put(self._link, jobs.check_name("a frame's name", name), frame, meter)

    async def append_frame(
        self, name: str, rows: Any, *, replace: bool = False, whole: bool = False, progress: Progress = None
    ) -> str:
        """Makes a new version of a named frame with these rows added, and gives its id.

        Rows that overlap the frame's times raise ValueError, unless they are to `replace` those that have
        the same times and symbols. Only the new rows are sent, unless the version is to be stored `whole`.
        """
        jobs.check_name("a frame's name", name)
        with Meter(progress, "MB", 10**6) as meter:
            done = await append.append(self._link, name, rows, meter, replace=replace, whole=whole)
        return done.id

    async def get_frame(self, ref: str, *, run: str | None = None, progress: Progress = None) -> Any:
        """The DataFrame or Series with this name or id. Names that the run's jobs kept come first."""
        with Meter(progress, "MB", 10**6) as meter:
            return await frames.get(self._link, ref, self._run(run), meter)

    async def frame_info(self, ref: str, *, run: str | None = None) -> FrameInfo:
        """Describes a frame without fetching it."""
        return await frames.info(self._link, ref, self._run(run))

    async def list_frames(self) -> list[FrameInfo]:
        """Describes the queue's named frames."""
        return await frames.infos(self._link)

    async def remove_frame(self, name: str) -> None:
        """Forgets a name. Jobs and dead letters keep the version that they use."""
        await frames.remove(self._link, name)

    # Dead letters

    async def dead_letters(
        self,
        *,
        run: str | None = None,
        status: str | None = None,
        older_than: float | None = None,
        newer_than: float | None = None,
        after: DeadLetter | None = None,
        limit: int | None = 100,
    ) -> list[DeadLetter]:
        """Lists those of every run, or of one, newest first.

        Ages are seconds; `after` is a page's last letter.
        """
        return await dead.find(
            self._link,
            run=run,
            status=status,
            older_than=older_than,
            newer_than=newer_than,
            below=after.entry if after else None,
            limit=limit,
        )

    async def dead_letter(
        self, letter: DeadLetter | Job | Reply | str, *, run: str | None = None
    ) -> DeadLetter:
        """A whole letter: the message as it was sent, the reply, and the history of attempts."""
        found, reply = await dead.show(self._link, await dead.resolve(self._link, letter, run))
        found["reply"] = await self._receiver.read(reply)
        return found

    async def replay(
        self,
        letter: DeadLetter | Job | Reply | str,
        *,
        run: str | None = None,
        limits: Mapping[str, float] | None = None,
    ) -> Job:
        """Runs a dead letter again, with the same frames and seed. `wait` gives the new reply."""
        return await dead.replay(self._link, await dead.resolve(self._link, letter, run), limits)

    async def purge(self, letters: Iterable[DeadLetter]) -> int:
        """Deletes dead letters, and gives how many were still there."""
        return await dead.purge(self._link, letters)

    def _run(self, run: str | None) -> str:
        return self.run_name if run is None else jobs.check_name("run", run)

    def _job(self, job: Job | str, run: str | None) -> Job:
        return job if isinstance(job, Job) else Job(jobs.check_name("id", job), self._run(run))

    async def _fields(self, options: Mapping[str, Any]) -> dict[str, Any]:
        fields = {"run": self.run_name} | jobs.check_options(options)
        if "frames" in fields:
            fields["frames"] = await frames.by_reference(self._link, fields["frames"])
        if "files" in fields and (sent := await files.by_reference(self._link, fields.pop("files"))):
            fields["files"] = sent
        return fields

    async def _send(self, batch: Sequence[Job], timeout: float | None) -> None:
        try:
            deadline = deadline_of(timeout)
            await jobs.send(self._link, await self._receiver.resume(batch, deadline), deadline)
        except Error as error:
            # Any of them may have arrived. A later wait sends those that did not.
            for job in batch:
                job.epoch = 0
            error.jobs = batch
            raise


def connect_async(
    url: str | None = None,
    *,
    queue: str | None = None,
    run: str | None = None,
    patience: float | None = PATIENCE_S,
) -> AsyncClient:
    """As `connect`, for `await` or `async with`."""
    return AsyncClient(url, queue=queue, run=run, patience=patience)
