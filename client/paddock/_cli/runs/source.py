"""Where the jobs of an export or a rerun come from: a queue or an archive."""

from dataclasses import dataclass
from typing import Any, Protocol

from ... import frames, history
from ..._redis.link import Link
from ...codec import additions, layout
from ...errors import NotFound
from ...history import JobRecord

PolicyDocument = dict[str, Any]  # as `paddock policy show --json` prints it


class Source(Protocol):
    run: str
    jobs: list[JobRecord]  # each after the jobs that it needs

    async def complete(self, job: JobRecord) -> JobRecord:
        """The same job with the whole of its reply."""

    async def frame(self, id: str) -> bytes:
        """A frame's layout. Raises NotFound where it is gone."""

    async def file(self, id: str) -> bytes:
        """A stored file's bytes. Raises NotFound where it is gone."""


@dataclass
class QueueSource:
    link: Link
    run: str
    jobs: list[JobRecord]

    async def complete(self, job: JobRecord) -> JobRecord:
        return await history.with_whole_reply(self.link, job)

    async def frame(self, id: str) -> bytes:
        stored = await self.file(id)
        if not additions.is_addition(stored):
            return stored
        # An appended version is stored as its new rows alone.
        return b"".join(layout.encode(await frames.get(self.link, id, "", lambda done, total: None)))

    async def file(self, id: str) -> bytes:
        return bytes(await frames.read_stored(self.link, await frames.stat(self.link, id, "")))


async def from_queue(link: Link, run: str) -> QueueSource:
    jobs = await history.read_run(link, run, with_replies=True, with_ancestors=True)
    if not jobs:
        raise history.no_such_run(link, run)
    return QueueSource(link, run, jobs)


def policy_hashes(jobs: list[JobRecord]) -> dict[str, str]:
    """By name. Of a policy that was edited during the run, it gives the last version."""
    provenances = (job.provenance for job in jobs)
    return {each["policy"]: each["policy_hash"] for each in provenances if "policy_hash" in each}


def with_ancestors(jobs: list[JobRecord], id: str | None) -> list[JobRecord]:
    """The job with this id, or else every job whose reply lives, with those that they need."""
    wanted = [job for job in jobs if job.is_current and id in (None, job.id)]
    wanted = wanted or [job for job in jobs if job.id == id][-1:]
    if id and not wanted:
        raise NotFound(f"the run has no ended job {id!r:.150}")
    needed = {job.entry for job in wanted}
    for job in reversed(jobs):
        if job.entry in needed:
            needed.update(job.needs)
    return [job for job in jobs if job.entry in needed]
