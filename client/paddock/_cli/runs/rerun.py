"""`paddock rerun`: it finds the jobs and a worker, and prints each verdict."""

import collections
import contextlib
import dataclasses
import os
import tempfile
from pathlib import Path

from ... import jobs, private
from ..._redis.link import Link
from ...codec.text import counted
from ...errors import NoWorker
from ...waiting import Receiver
from . import archive, output, policies, source
from .plan import Plan
from .source import Source
from .verdicts import DIFFERENT, SAME, SKIPPED, UNKNOWN, Rerun, Verdict


def _print_verdict(verdict: Verdict, plan: Plan) -> None:
    job, difference = verdict.job, verdict.difference
    if plan.json:
        who = {"id": job.id, "run": job.run, "iteration": job.iteration, "status": job.status}
        found = {"reason": verdict.reason, "difference": difference and dataclasses.asdict(difference)}
        output.print_json(who | {"verdict": verdict.verdict} | found | {"changes": verdict.changes})
        return
    details = difference or verdict.reason or (None if job.status == "ok" else f"it ended {job.status} again")
    print(output.one_line(f"{job.id}: {verdict.verdict}" + (f": {details}" if details else "")), flush=True)
    if verdict.verdict == DIFFERENT:
        for change in verdict.changes:
            was, now = (change[side] or "absent" for side in ("was", "now"))
            print(output.one_line(f"  {change['name']} changed from {was} to {now}"))
        if not verdict.changes and job.provenance:
            print("  No version, policy or limit has changed.")


async def _await_worker(link: Link, wait_s: float) -> None:
    for _ in range(int(wait_s * 10) + 1):
        if await Receiver(link).live_workers():
            return
        await link.runtime.sleep(0.1)
    raise NoWorker(
        f"no worker is alive on queue '{link.queue}'; start one, "
        "or export the run and give rerun the .zip with no --redis"
    )


async def _compare(plan: Plan, found: Source, id: str | None, link: Link) -> bool:
    wanted = source.with_ancestors(found.jobs, id)
    await _await_worker(link, plan.wait_s)
    counts: collections.Counter[str] = collections.Counter()
    async with contextlib.aclosing(Rerun(found, link).verdicts(wanted)) as verdicts:
        async for verdict in verdicts:
            counts[verdict.verdict] += 1
            _print_verdict(verdict, plan)
    if not plan.json and len(wanted) != 1:
        parts = (f"{counts[kind]:,} {kind}" for kind in (SAME, DIFFERENT, UNKNOWN, SKIPPED) if counts[kind])
        print(", ".join([counted(len(wanted), "job"), *parts]) + ".")
    return counts[SAME] > 0 and not counts[DIFFERENT] and not counts[UNKNOWN]


async def _compare_privately(plan: Plan, opened: archive.Archive, id: str | None) -> bool:
    wanted = {job.policy for job in source.with_ancestors(opened.jobs, id)}
    archived = {name: document for name, document in opened.policies.items() if name in wanted}
    own = [name for name, policy in plan.policies.items() if policy["is_own"]]
    os.environ["PADDOCK_BINARY"] = plan.program
    with tempfile.TemporaryDirectory(prefix="paddock-policies-") as folder:
        written = policies.write_missing(archived, plan.policy_documents(), own, Path(folder))
        async with private.local_async(
            flags=[*plan.worker_flags, *(f"--policies={path}" for path in written)]
        ) as client:
            return await _compare(plan, opened, id, client._link)


async def rerun(plan: Plan, link: Link | None) -> bool:
    """Whether every value is the same."""
    if plan.run:
        assert link
        found = await source.from_queue(link, jobs.check_name("a run", plan.run))
        return await _compare(plan, found, "".join(plan.words) or None, link)
    path, id = plan.words[0], "".join(plan.words[1:]) or None
    try:
        with archive.open_archive(path) as opened:
            return await (_compare(plan, opened, id, link) if link else _compare_privately(plan, opened, id))
    except archive.Refused as error:
        raise ValueError(f"{path} is refused: {error}") from None
