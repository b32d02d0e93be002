"""One client's session, from the handshake until the client goes."""

import asyncio
import contextlib
import itertools
import signal
import socket
import sys
import threading
import time
from collections.abc import AsyncIterator
from typing import Any, TextIO, cast

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server

from ..aio import AsyncClient
from ..codec.text import printable, shorten
from ..errors import Unavailable
from ..live import Output
from .frames import OfferedFrames
from .plan import Plan
from .tools import Tools

_PATIENCE_S = 10  # for Redis or a worker; the model should hear of an outage before its client gives up
_PROGRESS_S = 2
_MOST_PROGRESS_TEXT = 2000


class _Progress:
    """One call's progress notifications. Their figure must rise, so it is the seconds since its start."""

    def __init__(self, session: ServerSession, token: str | int) -> None:
        self._session = session
        self._token = token
        self._began = time.monotonic()

    async def tick(self) -> None:
        """Clients end a call that has been silent for long."""
        for seconds in itertools.count(_PROGRESS_S, _PROGRESS_S):
            await anyio.sleep(_PROGRESS_S)
            await self._send(f"{seconds} s")

    async def show(self, output: Output) -> None:
        if output.restarted:
            await self._send(f"the job has started again, as attempt {output.attempt}")
        await self._send(printable(shorten(output, _MOST_PROGRESS_TEXT)))

    async def _send(self, message: str) -> None:
        with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            seconds = time.monotonic() - self._began
            await self._session.send_progress_notification(self._token, seconds, message=message)


def _server(tools: Tools, version: str) -> Server:
    server: Server = Server("paddock", version)

    @server.list_tools()
    async def list_tools() -> list[types.Tool]:
        return list(tools.declared.values())

    @server.call_tool(validate_input=False)  # the SDK's refusals quote the input, at any length
    async def call_tool(name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        request = server.request_context
        if not request.meta or request.meta.progressToken is None:
            return await tools.call(name, arguments, None)
        progress = _Progress(request.session, request.meta.progressToken)
        ticking = asyncio.create_task(progress.tick())
        try:
            return await tools.call(name, arguments, progress.show)
        finally:
            ticking.cancel()

    return server


class _Input:
    """The lines of stdin. Unlike the SDK's reader, it can be ended while the client holds stdin open."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[str] = asyncio.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            try:
                # Not sys.stdin itself, whose lock the interpreter needs in order to exit.
                with open(sys.stdin.fileno(), encoding="utf-8", errors="replace", closefd=False) as file:
                    for line in file:
                        self._loop.call_soon_threadsafe(self._lines.put_nowait, line)
            finally:
                self._loop.call_soon_threadsafe(self.end)

    def end(self) -> None:
        self._lines.put_nowait("")

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._lines.get():
            yield line


async def _converse(server: Server, protocol: TextIO, services: socket.socket | None) -> None:
    loop, lines, lost = asyncio.get_running_loop(), _Input(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, lines.end)

    def on_services_gone(descriptor: int) -> None:
        loop.remove_reader(descriptor)
        lost.set()
        lines.end()

    if services:
        loop.add_reader(services.fileno(), on_services_gone, services.fileno())
    try:
        async with stdio_server(cast(Any, lines), anyio.wrap_file(protocol)) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    except* (BrokenPipeError, anyio.BrokenResourceError, anyio.ClosedResourceError):
        pass  # the client went while we were answering it
    if lost.is_set():
        raise Unavailable("the private Redis or worker has ended")


async def serve(plan: Plan, protocol: TextIO, services: socket.socket | None) -> None:
    async with AsyncClient(plan.url, queue=plan.queue, patience=_PATIENCE_S) as client:
        frames = OfferedFrames(client, plan)
        await frames.check()
        renewing = asyncio.create_task(frames.renew_files())
        try:
            await _converse(_server(Tools(client, plan, frames), plan.version), protocol, services)
        finally:
            renewing.cancel()
