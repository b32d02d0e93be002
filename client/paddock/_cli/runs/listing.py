"""`paddock runs ls`, `show`, `extend` and `rm`. These import pandas only for a value that holds a table."""

import json
import textwrap
from typing import Any

from ... import dead, history, jobs
from ..._redis.link import Link
from ...codec import values
from ...codec.text import counted, printable, shorten
from ...errors import NotFound
from ...history import PastJob
from ...records import Lookahead, Placebo
from . import output
from .plan import Plan

_PAGE_FOR_PERSON = 50


def _page_size(plan: Plan) -> int | None:
    return plan.count or (None if plan.json else _PAGE_FOR_PERSON)


async def _cursor_after(link: Link, run: str) -> str:
    found, _ = await history.runs(link, run, "", None)
    for each in found:
        if each.run == run:
            return history.cursor(each)
    raise history.no_such_run(link, run)


async def ls(plan: Plan, link: Link) -> None:
    after = await _cursor_after(link, plan.after) if plan.after else ""
    runs, has_more = await history.runs(link, "".join(plan.words), after, _page_size(plan))
    if plan.json:
        for run in runs:
            output.print_json(dict(run))
    elif runs:
        rows = [
            [
                run.run,
                f"{run.jobs:,}",
                output.size(run.bytes),
                output.size(run.frame_bytes),
                output.moment(run.last_ms),
            ]
            for run in runs
        ]
        output.print_table([["RUN", "JOBS", "RECORD", "FRAMES", "LAST JOB"], *rows])
    else:
        print("No run matches." if plan.words or after else f"Queue {link.queue} has no runs.")
    if has_more:
        output.say(f"there are more; --after {runs[-1].run} shows the next page")


def _described(job: PastJob, is_recorded: bool) -> dict[str, Any]:
    reply = dict.fromkeys(("value", "error", "meta", "kept", "lookahead", "provenance")) | job.fields
    lacks = job.lacks
    if isinstance(reply["value"], ValueError):
        lacks = "; ".join(filter(None, [lacks, f"its value cannot be read: {reply['value']}"]))
        reply["value"] = None
    who = {name: reply[name] for name in ("id", "run", "iteration", "status")}
    sent = ("frames", "files", "seed", "policy", "limits", "after", "checkpoint", "ended_ms")
    params = job.params if is_recorded else None
    return (
        who
        | {"code": job.code, "params": params}
        | {name: getattr(job, name) for name in sent}
        | {"lacks": lacks}
        | reply
    )


def _compact(value: Any) -> str:
    return json.dumps(values.to_jsonable(value), ensure_ascii=False)


def _outcome(job: PastJob) -> str:
    return f"{job.error.type}: {job.error.message}" if job.error else job.preview


def _verdict(check: Lookahead | Placebo | None) -> str | None:
    return ": ".join(filter(None, [check.verdict, check.reason])) if check else None


def _status(job: PastJob) -> str:
    return f"{job.status}, leak" if job.leaks else job.status


def _print_whole(job: PastJob) -> None:
    print(f"Job {job.id}, iteration {job.iteration}: {_status(job)}")
    files = {
        path: each if isinstance(each, dict) else output.size(len(each)) for path, each in job.files.items()
    }
    facts = {
        "ended": job.ended_ms and output.moment(job.ended_ms),
        "after": job.after,
        "policy": job.policy,
        "seed": job.seed,
        "params": job.params,
        "frames": job.frames,
        "files": files,
        "limits": job.limits,
        "meta": job.meta,
        "kept": job.kept,
        "look-ahead": _verdict(job.lookahead),
        "placebo": _verdict(job.placebo),
        "versions": (job.provenance or {}).get("versions"),
        "artifacts": list(job.artifacts),
        "lacks": job.lacks,
    }
    shown = {name: fact for name, fact in facts.items() if fact not in (None, {}, [])}
    output.print_table(
        [[f"  {name}", fact if isinstance(fact, str) else _compact(fact)] for name, fact in shown.items()]
    )
    texts = {
        "Code": job.code,
        "Stdout": job.stdout,
        "Stderr": job.stderr,
        "Error" if job.error else "Value": _outcome(job),
    }
    for title, text in texts.items():
        if text:
            print(f"{title}:\n{textwrap.indent(printable(text).rstrip(), '    ')}")


def _row(job: PastJob) -> list[Any]:
    params = shorten(_compact(job.params), 40) if job.params else "-"
    outcome = shorten(" ".join(_outcome(job).split()), 60)
    ended = output.moment(job.ended_ms)
    return [job.iteration, job.id, job.after or "-", _status(job), ended, params, outcome]


async def show(plan: Plan, link: Link) -> None:
    run, ids = jobs.check_name("a run", plan.words[0]), plan.words[1:]
    records, left = await history.select(
        link, run, plan.status, plan.iteration, ids, plan.after, _page_size(plan)
    )
    if not records and not (await link.query("run_jobs", run, "", 1, 0, 1))["jobs"]:
        raise history.no_such_run(link, run)
    rows = []
    for record in records:
        job = (await history.with_whole_reply(link, record)).read()
        if plan.json:
            output.print_json(_described(job, record.message is not None))
        elif ids:
            _print_whole(job)
        else:
            rows.append(_row(job))
    if rows:
        output.print_table(
            [["ITERATION", "ID", "AFTER", "STATUS", "ENDED", "PARAMS", "VALUE OR ERROR"], *rows]
        )
        print(f"\n`paddock runs show {run} ID` shows a job's code and all else.")
        for lacks in dict.fromkeys(filter(None, (record.lacks for record in records))):
            count = sum(record.lacks == lacks for record in records)
            print(f"For {counted(count, 'job')} above: {lacks}.")
    elif not records and not plan.json:
        print("No job matches.")
    if left:
        output.say(f"{left:,} more; --after {records[-1].id} shows the next page")


async def extend(plan: Plan, link: Link) -> None:
    run = plan.words[0]
    assert plan.ttl_s
    count = await history.extend(link, run, plan.ttl_s)
    if plan.json:
        output.print_json({"run": run, "jobs": count, "ttl_s": plan.ttl_s})
    else:
        print(f"The {counted(count, 'ended job')} of run {run} will last {plan.ttl_s:,} s or more.")


async def rm(plan: Plan, link: Link) -> None:
    missing = []
    for run in [jobs.check_name("a run", word) for word in plan.words]:
        letters = await dead.find(link, run=run, limit=1)
        if plan.force:
            await jobs.cancel(link, run, "")
        try:
            count = await history.remove(link, run)
        except history.StillPending as error:
            raise ValueError(f"{error}, or add --force") from None
        if not count and not letters:
            missing.append(run)
        elif plan.json:
            output.print_json({"run": run, "jobs": count})
        else:
            print(f"Removed run {run}, with {counted(count, 'job')}.")
    if missing:
        raise NotFound(f"queue '{link.queue}' has no run {', '.join(missing)}")
