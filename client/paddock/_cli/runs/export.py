"""`paddock runs export`."""

import json
import os
from pathlib import Path

from ... import jobs
from ..._redis.link import Link
from ...codec.export import replacing
from ...codec.text import counted
from . import archive, notebook, output, source
from .plan import Plan
from .source import PolicyDocument, Source


async def _policies_of(found: Source, plan: Plan, link: Link) -> tuple[dict[str, PolicyDocument], list[str]]:
    """With a line for each that is known only by its hash."""
    local = {policy["hash"]: policy["json"] for policy in plan.policies.values()}
    documents, lacks = {}, []
    for name, hash in source.policy_hashes(found.jobs).items():
        if text := local.get(hash) or await link.call("HGET", link.key("policies"), hash):
            documents[name] = json.loads(text)
        else:
            lacks.append(f"the policy {name} is known only by its hash; --policies can give its file")
    return documents, lacks


async def export(plan: Plan, link: Link) -> None:
    run, path, *ids = plan.words
    kind = Path(path).suffix.lower()
    if kind not in (".zip", ".ipynb"):
        raise ValueError(f"{path}: end the name in .zip for an archive, or in .ipynb for a notebook")
    found = await source.from_queue(link, jobs.check_name("a run", run))
    found.jobs = source.with_ancestors(found.jobs, "".join(ids) or None)
    if kind == ".ipynb":
        notes = await notebook.write(found, path)
    else:
        documents, notes = await _policies_of(found, plan, link)
        with replacing(path) as stream:
            notes += await archive.write(found, documents, plan.version, stream)
    size = os.path.getsize(path)
    if plan.json:
        output.print_json({"run": run, "file": path, "jobs": len(found.jobs), "bytes": size, "notes": notes})
        return
    print(output.one_line(f"Wrote {counted(len(found.jobs), 'job')} to {path} ({output.size(size)})."))
    for note in notes:
        output.say(note)
