"""A run as a Jupyter notebook, in nbformat 4.5.

Each job is a heading, a cell that gives it its start, and a cell with its code and recorded outputs. A kernel
has no sandbox, so a job that failed, or reached for something forbidden, is shown as text and never runs.
"""

import base64
import io
import json
import re
from importlib import resources
from pathlib import Path
from typing import Any

from ... import history
from ...codec import export, layout, window
from ...codec.text import printable
from ...errors import NotFound
from ...history import JobRecord, PastJob
from . import notebook_code
from .notebook_data import Data
from .source import Source

Cell = dict[str, Any]

_INTRODUCTION = """\
# Run {run}

paddock exported this notebook, with the outputs that it recorded. Run the first cell, and then the jobs in
any order. The cell above a job's code gives it the variables, frames, files, params and seed that it had.

**The code runs here with no sandbox**, so read it first. Jobs that did not end well are shown as text.\
"""
_SETUP = """\
import sys, types
paddock_notebook = sys.modules["paddock_notebook"] = types.ModuleType("paddock_notebook")
exec({support!r}, vars(paddock_notebook))
paddock_notebook.SEEDS = {seeds!r}
paddock_notebook.CHECKPOINTS = {checkpoints!r}
paddock_notebook.DATA_FOLDER = {folder!r}
paddock_notebook.DATA = {data!r}\
"""
_FIND_PADDOCK = """
# Some tables are in paddock's own layout. This finds its Python package where the notebook was exported.
sys.path.append({folder!r})\
"""


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max(3, *(len(marks) + 1 for marks in re.findall("`*", text)))
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def _markdown(*paragraphs: str | None) -> Cell:
    return {"cell_type": "markdown", "metadata": {}, "source": "\n\n".join(filter(None, paragraphs))}


def _code(source: str, outputs: list[Cell], metadata: dict[str, Any]) -> Cell:
    return {
        "cell_type": "code",
        "metadata": metadata,
        "source": source,
        "execution_count": None,
        "outputs": outputs,
    }


def _png(content: bytes) -> dict[str, str]:
    return {"image/png": base64.b64encode(content).decode()}


def _outputs(job: PastJob) -> list[Cell]:
    streams = {"stdout": job.stdout, "stderr": job.stderr}
    outputs: list[Cell] = [
        {"output_type": "stream", "name": name, "text": printable(text)}
        for name, text in streams.items()
        if text
    ]
    for name, chart in job.charts.items():
        outputs.append(
            {"output_type": "display_data", "metadata": {}, "data": _png(chart) | {"text/plain": name}}
        )
    if (value := job.fields["value"]) is not None:
        shown = {"text/plain": job.preview}
        if hasattr(value, "to_html"):
            shown["text/html"] = value.to_html(max_rows=20, max_cols=20, show_dimensions=True)
        outputs.append(
            {"output_type": "execute_result", "metadata": {}, "execution_count": None, "data": shown}
        )
    return outputs


def _heading(record: JobRecord, job: PastJob) -> list[str]:
    facts = [f"Status `{job.status}`."]
    if job.after and job.status != "invalid":
        facts.append(f"It continues job `{job.after}`.")
    if keep := job.ok and record.sent("keep"):
        facts.append(f"Its value was kept as the frame `{keep}`.")
    for check in ("lookahead", "placebo"):
        if verdict := job.fields.get(check):
            facts.append(f"The {check} check said `{verdict['verdict']}`.")
    if not record.is_current:
        facts.append("Its reply had expired, so it has no outputs.")
    return [f"## Iteration {job.iteration}: job `{job.id}`", " ".join(facts)]


def _as_text(record: JobRecord, job: PastJob, why: str) -> Cell:
    error = job.error and (job.error.traceback or f"{job.error.type}: {job.error.message}")
    texts = [job.params and f"params = {job.params!r}", job.stdout, job.stderr, error or job.preview]
    charts = {f"chart-{number}.png": _png(chart) for number, chart in enumerate(job.charts.values(), 1)}
    cell = _markdown(
        *_heading(record, job),
        f"It does not run here: {why}.",
        job.code and _fenced(job.code, "python"),
        *(_fenced(text) for text in texts if text),
        *(f"![{name}](attachment:{name})" for name in charts),
    )
    return cell | ({"attachments": charts} if charts else {})


class _Notebook:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._steps: dict[str, int] = {}  # the jobs that run here, by entry
        self._bound: dict[str | None, dict[str, dict[str, Any]]] = {None: {}}  # each chain's windows
        self._expressions: dict[str, str] = {}
        self._continued = {job.parent for job in source.jobs}
        self.data = Data()
        self.checkpoints: dict[int, tuple[int | None, str]] = {}
        self.cells: list[Cell] = []
        self.lacks: list[str] = []

    async def _cut(self, frame: dict[str, Any]) -> Any:
        table = layout.decode(await self._source.frame(frame["ref"]))
        bounds = {name: value for name, value in frame.items() if name != "ref" and value is not None}
        return window.cut(table, **bounds) if bounds else table

    async def _frame(self, frame: dict[str, Any]) -> str:
        if (key := json.dumps(frame)) not in self._expressions:
            self._expressions[key] = self.data.expression(await self._cut(frame))
        return self._expressions[key]

    async def _file(self, path: str, content: Any, bound: dict[str, dict[str, Any]]) -> str:
        if id := history.stored_id(content):
            content = await self._source.file(id)
        elif isinstance(content, dict):
            stream = io.BytesIO()
            export.write_for_program(await self._cut(bound[content["frame"]]), stream, path)
            content = stream.getvalue()
        return self.data.expression(content)

    async def _start(self, record: JobRecord, job: PastJob, step: int) -> str:
        bound = self._bound[record.entry] = self._bound[record.parent] | record.frames
        after = f", after={self._steps[record.parent]}" if record.parent else ""
        lines = [f"paddock_notebook.start({step}{after})", f"params = {self.data.expression(job.params)}"]
        for variable, frame in record.frames.items():
            lines += [f"# {record.sent('frames')[variable]!r}", f"{variable} = {await self._frame(frame)}"]
        for path, content in record.files.items():
            lines.append(f"paddock_notebook.write({path!r}, {await self._file(path, content, bound)})")
        return "\n".join([*lines, f"paddock_notebook.seed({record.seed})"])

    def _why_not(self, record: JobRecord, job: PastJob) -> str | None:
        if record.lacks:
            self.lacks.append(f"job {job.id}: {record.lacks}")
            return record.lacks
        if not job.ok:
            return "it did not end `ok`"
        if any(event.layer in ("kernel", "runtime") for event in job.events):
            return "the sandbox refused something that it tried, and nothing would refuse it here"
        if job.after and record.parent not in self._steps:
            return "its checkpoint does not"
        return None

    async def add(self, record: JobRecord) -> None:
        job = (await self._source.complete(record)).read()
        step = len(self._steps) + 1
        if not (why := self._why_not(record, job)):
            try:
                start = await self._start(record, job, step)
            except (NotFound, ValueError) as error:
                self.lacks.append(f"job {job.id}: {error}")
                why = "one of its frames or files could not be exported"
        if why:
            self.cells.append(_as_text(record, job, why))
            return
        code = notebook_code.as_it_ran(job.code or "")
        if record.entry in self._continued:
            # A future statement must come first in its text, so the two parts are compiled apart.
            self.checkpoints[step] = (self._steps.get(record.parent or ""), f"{start}\nexec({code!r})")
        self._steps[record.entry] = step
        facts = {"paddock": {"id": job.id, "iteration": job.iteration}}
        self.cells += [
            _markdown(*_heading(record, job)),
            _code(start, [], {}),
            _code(notebook_code.showing_value(code), _outputs(job), facts),
        ]


async def write(source: Source, path: str) -> list[str]:
    """Gives a line for each thing that the notebook lacks, or needs beside it."""
    notebook = _Notebook(source)
    for record in source.jobs:
        await notebook.add(record)
    folder = Path(path).with_suffix(".data")
    setup = _SETUP.format(
        support=Path(__file__).with_name("notebook_support.py").read_text(),
        seeds=resources.files("paddock_cell").joinpath("seeds.py").read_text(),
        checkpoints=notebook.checkpoints,
        folder=folder.name,
        data=notebook.data.embedded,
    )
    if notebook.data.needs_paddock:
        setup += _FIND_PADDOCK.format(folder=str(Path(__file__).parents[3]))
    cells = [
        _markdown(_INTRODUCTION.format(run=f"`{source.run}`")),
        _code(
            f"# The run's data, and the code that starts each job.\n{setup}",
            [],
            {"jupyter": {"source_hidden": True}},
        ),
        *notebook.cells,
    ]
    document = {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
            "language_info": {"name": "python"},
        },
        "cells": [cell | {"id": f"cell-{number}"} for number, cell in enumerate(cells)],
    }
    for name, content in notebook.data.beside.items():
        folder.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    with export.replacing(path) as stream:
        stream.write(json.dumps(document, indent=1).encode())
    moved = [f"its larger tables and files are in {folder}, which must stay beside it"]
    return notebook.lacks + (moved if notebook.data.beside else [])
