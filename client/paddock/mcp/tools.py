"""The tools: what the model is told of them, and what they do."""

import base64
import contextlib
import itertools
import secrets
from typing import Any

import anyio
import jsonschema
from mcp import types

from ..aio import AsyncClient
from ..codec.text import printable, shorten
from ..errors import Error
from ..live import OnOutput
from ..reply import Reply
from ..session import AsyncSession
from . import results
from .frames import OfferedFrames
from .plan import Plan

_MOST_TEXT = 8000
_NOTES_ROOM = 800  # of that, for what follows a reply's feedback
_MOST_LISTED = 30
_MOST_INLINE = 2000  # characters of text files that a call's own result shows
_MOST_CHARTS = 4
_REPLY_TTL_S, _KEPT_TTL_S = 3600, 86400
_CANCEL_S = 1.5  # the SDK's client gives a server 2 s to exit


def _tool(name: str, description: str, required: list[str], /, **properties: dict[str, Any]) -> types.Tool:
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    hints = types.ToolAnnotations(readOnlyHint=name != "run-code", destructiveHint=False, openWorldHint=False)
    return types.Tool(name=name, description=description, inputSchema=schema, annotations=hints)


def _run_description(plan: Plan) -> str:
    lines = ["Runs Python on market data, and gives its value, its output and its charts, or what to fix."]
    if plan.frames:
        lines += [f"These frames are always bound: {', '.join(plan.frames)}. describe-frame shows them."]
    else:
        lines += ["list-frames names the data. Bind what the code needs with `frames`."]
    for name, window in (plan.frames or {"every frame": plan.queue_window or {}}).items():
        if bounds := [f"{bound} {window[bound]}" for bound in ("since", "until") if bound in window]:
            lines += [f"The data of {name} is fixed to what was known {' '.join(bounds)}."]
    if "lookahead" in plan.fixed["check"]:
        lines += ["Every call is checked for look-ahead: return signals or positions indexed by time."]
    if "placebo" in plan.fixed["check"]:
        lines += ["Every call gets the placebo check: return the strategy's Series of returns as `returns`."]
    if plan.session:
        lines += [
            "Calls build on one another, like the cells of a notebook: variables, functions, imports, frames "
            "and files stay. A call that fails changes nothing."
        ]
    return "\n".join([*lines, "", plan.prompt])


def _declare(plan: Plan) -> list[types.Tool]:
    restart = {"type": "boolean", "description": "Forget all that earlier calls left, and then run"}
    return [
        _tool(
            "run-code",
            _run_description(plan),
            ["code"],
            code={"type": "string", "description": "Python source"},
            frames={
                "type": "object",
                "additionalProperties": {"type": "string"},
                "description": "Further frames to bind: variable name → a name from list-frames",
            },
            params={"type": "object", "description": "Bound as `params`"},
            seed={"type": "integer", "minimum": 0, "maximum": 2**32 - 1, "description": "Fixes randomness"},
            keep={
                "type": "string",
                "description": "Keep the value, a DataFrame or Series, under this name for later calls",
            },
            check_lookahead={
                "type": "boolean",
                "description": "Rerun on shortened data, to find rows of a time-indexed value that depend on "
                "later rows",
            },
            check_placebo={
                "type": "boolean",
                "description": "Rerun on prices that cannot be predicted. A backtest that still profits is "
                "cheating, as by trading a bar on its own close. It also gives the score's p-value",
            },
            score={
                "type": "string",
                "description": "The key of the value, or the variable, that the placebo check judges: "
                "returns, an equity curve or a Sharpe ratio. Default: `returns`, `equity` or `sharpe`",
            },
            **({"restart": restart} if plan.session else {}),
        ),
        _tool(
            "list-frames",
            "Lists the frames that run-code can use, with their sizes and time spans.",
            [],
            after={"type": "string", "description": "The last name of the page before"},
        ),
        _tool(
            "describe-frame",
            "Gives a frame's index, columns, types, ranges, symbols and first and last rows.",
            ["name"],
            name={"type": "string", "description": "A name from list-frames"},
        ),
        _tool(
            "read-result",
            "Reads more of an earlier run-code's result, a page at a time: a text file that it wrote, or "
            "else the rows of the table that it returned, as CSV.",
            ["call"],
            call={"type": "integer", "minimum": 0, "description": "The number that run-code gave"},
            file={"type": "string", "description": "The name of a text file"},
            key={"type": "string", "description": "Which table, where the value is a dict or a list"},
            columns={"type": "array", "items": {"type": "string"}, "description": "Only these columns"},
            offset={"type": "integer", "minimum": 0, "description": "The rows or characters to skip"},
        ),
    ]


def _result(text: str, *charts: bytes, failed: bool = False) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=shorten(text, _MOST_TEXT))]
    content += [
        types.ImageContent(type="image", mimeType="image/png", data=base64.b64encode(chart).decode())
        for chart in charts
    ]
    return types.CallToolResult(content=content, isError=failed)


def _reading_notes(reply: Reply, room: int) -> list[str]:
    """Small text files in full, and how to read what else there is."""
    lines, unread = [], []
    for name, text in results.text_files(reply).items():
        shown = printable(f"file {name}:\n{text[:room]}").rstrip("\n")
        if len(text) < room and len(shown) < room:
            lines.append(shown)
            room -= len(shown) + 1
        else:
            unread.append(name)
    if unread:
        lines.append(
            f'To read a text file: read-result(call={reply.iteration}, file="{shorten(unread[0], 100)}")'
        )
    value = reply.fields.get("value")
    if results.is_table(value):
        lines.append(f"To read all rows: read-result(call={reply.iteration})")
    elif key := next(iter(results.tables_in(value)), None):
        lines.append(f'To read all rows: read-result(call={reply.iteration}, key="{shorten(key, 100)}")')
    return [printable(line) for line in lines]


def _charts_to_show(reply: Reply) -> list[bytes]:
    return list(
        itertools.islice(filter(None, map(results.chart_to_show, reply.charts.values())), _MOST_CHARTS)
    )


class Tools:
    def __init__(self, client: AsyncClient, plan: Plan, frames: OfferedFrames) -> None:
        self._client = client
        self._plan = plan
        self._frames = frames
        # Not the client's own run, under which frame names are looked up: a `keep` must not shadow those.
        self._run = f"mcp-{secrets.token_hex(8)}"
        self._iterations = itertools.count()
        self._session: AsyncSession | None = None
        self.declared = {tool.name: tool for tool in _declare(plan)}

    async def call(
        self, name: str, arguments: dict[str, Any], on_output: OnOutput | None
    ) -> types.CallToolResult:
        try:
            arguments = self._checked(name, arguments)
            if name == "run-code":
                return await self._run_code(on_output, **arguments)
            if name == "read-result":
                return _result(await self._read_result(**arguments))
            if name == "list-frames":
                return _result(await self._list_frames(**arguments))
            return _result(await self._frames.describe(**arguments))
        except (Error, ValueError, TypeError) as error:
            return _result(str(error), failed=True)

    def _checked(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        if name not in self.declared:
            raise ValueError(f"there is no tool {name!r:.150}; there are {', '.join(self.declared)}")
        schema = self.declared[name].inputSchema
        arguments = {key: value for key, value in arguments.items() if value is not None}
        if unknown := sorted(arguments.keys() - schema["properties"].keys()):
            raise ValueError(
                f"{name} has no argument {unknown[0]!r:.150}; it takes {', '.join(schema['properties'])}. "
                "The policy, the limits and the dates of the data are fixed."
            )
        for error in jsonschema.Draft202012Validator(schema).iter_errors(arguments):
            where = ".".join(map(str, error.path)) or name
            raise ValueError(f"{where:.150}: {error.message[-300:]}")
        return arguments

    async def _list_frames(self, after: str = "") -> str:
        lines: list[str] = []
        async for line in self._frames.lines(after):
            if len(lines) == _MOST_LISTED:
                lines.append(f'More follow: pass after="{lines[-1].partition(":")[0]}".')
                break
            lines.append(line)
        return "\n".join(lines) or "There are no frames."

    async def _run_code(
        self,
        on_output: OnOutput | None,
        code: str,
        frames: dict[str, str] | None = None,
        params: dict[str, Any] | None = None,
        seed: int | None = None,
        keep: str | None = None,
        check_lookahead: bool = False,
        restart: bool = False,
        check_placebo: bool = False,
        score: str | None = None,
    ) -> types.CallToolResult:
        if keep is not None:
            self._frames.check_keep(keep)
        names = {name: name for name in self._plan.frames} | (frames or {})
        windows = {variable: await self._frames.window(name) for variable, name in names.items()}
        if self._plan.session:
            # The operator's frames are bound once, or each call would undo what the last did to them.
            if restart or not self._session:
                given = {name: windows[name] for name in self._plan.frames}
                self._session = self._client.session(run=self._run, frames=given)
            windows = {variable: windows[variable] for variable in frames or {}}
        fields = {
            "frames": windows,
            "params": params,
            "seed": seed,
            "keep": keep,
            "ttl_s": _KEPT_TTL_S if keep or self._session else _REPLY_TTL_S,
            "score": score,
            **self._plan.fixed,
        }
        for check, is_asked in (("lookahead", check_lookahead), ("placebo", check_placebo)):
            if is_asked and check not in fields["check"]:
                fields["check"] = [*fields["check"], check]
        reply = await self._reply(code, fields | {"on_output": on_output})

        lines = [reply.feedback(_MOST_TEXT - _NOTES_ROOM)]
        if keep and reply.kept:
            lines.append(self._keep(keep, reply.kept, reply))
        lines += _reading_notes(reply, min(_MOST_INLINE, _MOST_TEXT - _NOTES_ROOM - len(lines[0])))
        charts = await anyio.to_thread.run_sync(_charts_to_show, reply) if reply.charts else []
        if left_out := len(reply.charts) - len(charts):
            lines.append(
                f"charts not shown: {left_out}. A call shows {_MOST_CHARTS}, and none that is broken or vast."
            )
        return _result("\n".join(lines), *charts, failed=not reply.ok)

    async def _read_result(
        self,
        call: int,
        file: str | None = None,
        key: str | None = None,
        columns: list[str] | None = None,
        offset: int = 0,
    ) -> str:
        # JSON Schema counts 3.0 as an integer.
        reply = await self._client.result(f"call-{int(call)}", run=self._run)
        if reply is None:
            raise ValueError(f"call {call} has no result, or it has expired; run the code again")
        if file is not None:
            return results.read_file(reply, file, int(offset), _MOST_TEXT)
        return await anyio.to_thread.run_sync(results.read_rows, reply, key, columns, int(offset), _MOST_TEXT)

    def _keep(self, name: str, id: str, reply: Reply) -> str:
        # Code that read the kept frame, and asked for no check, would have the leak inside its data.
        if reply.leaks:
            return "not kept, since it looks ahead"
        self._frames.keep(name, id)
        return f'kept: to use it, pass frames={{"VARIABLE": "{name}"}}'

    async def _reply(self, code: str, fields: dict[str, Any]) -> Reply:
        iteration = next(self._iterations)
        id = f"call-{iteration}"
        try:
            if self._session:
                return await self._session.run(code, iteration=iteration, id=id, **fields)
            return await self._client.run(code, run=self._run, iteration=iteration, id=id, **fields)
        except (Error, anyio.get_cancelled_exc_class()):
            # Nobody will read its reply, so it should not take up a slot.
            with anyio.move_on_after(_CANCEL_S, shield=True), contextlib.suppress(Error):
                await self._client.cancel(id, run=self._run)
            raise
