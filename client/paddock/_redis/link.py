"""Commands and scripts for one queue, over a pool of connections that follows its primary."""

import contextlib
import math
import random
import secrets
import time
from typing import Any

import msgpack

from .._runtime import Runtime
from ..errors import RedisRefused, Unavailable
from . import scripts
from .connection import Connection
from .dial import Dialler
from .endpoint import Endpoint

# How many commands that do not block may be open, so that a thousand tasks do not open a thousand sockets.
_MOST_AT_ONCE = 16
_ASK_SENTINEL_EVERY_S = 1


class Link:
    def __init__(self, runtime: Runtime, endpoint: Endpoint, queue: str, patience: float | None) -> None:
        self.runtime = runtime
        self.endpoint = endpoint
        self.queue = queue
        self.patience = math.inf if patience is None else patience
        # Changes whenever Redis may have lost writes: after a broken connection or a failover.
        self.epoch = secrets.randbits(48)
        self._dialler = Dialler(runtime, endpoint, self.key("absent"))
        self._idle: list[Connection] = []
        self._owner: object = None
        self._gate = runtime.new_gate(_MOST_AT_ONCE)
        self._primary: object = None  # its address, once it has been reached
        self._ask_sentinel_at = 0.0

    def key(self, suffix: str) -> str:
        return f"paddock:{{{self.queue}}}:{suffix}"

    async def call(self, *command: Any, blocks: bool = False, deadline: float = math.inf) -> Any:
        """Sends a command. It is sent again after a lost connection, so it must be safe to repeat."""
        give_up, delay = None, 0.0
        while True:
            if self._owner != (owner := self.runtime.owner()):
                # After a fork, or on another event loop, the old connections must not be used.
                self._owner, self._idle, self._gate = owner, [], self.runtime.new_gate(_MOST_AT_ONCE)
                self.epoch += self._primary is not None
            try:
                if blocks:
                    return await self._try(command)
                async with self._gate:
                    return await self._try(command)
            except Unavailable:
                await self._drop_connections()
                now = time.monotonic()
                give_up = give_up or min(now + self.patience, deadline)
                # A Redis that was never there is more likely a wrong URL than an outage. One that was gets a
                # second try whatever the time, since it may only have closed an idle connection.
                if self._primary is None or (delay and now >= give_up):
                    raise
            await self.runtime.sleep(max(min(delay * random.uniform(0.5, 1), give_up - now), 0))
            delay = min(delay * 1.5 + 0.005, 1)

    async def script(self, name: str, *arguments: Any, deadline: float = math.inf) -> Any:
        """Runs one of the queue's Lua scripts."""
        script, rest = scripts.load(name), (1, self.key("in"), *arguments)
        try:
            return await self.call("EVALSHA", script.sha, *rest, deadline=deadline)
        except RedisRefused as error:
            if error.code != "NOSCRIPT":
                raise
        return await self.call("EVAL", script.source, *rest, deadline=deadline)

    async def query(self, name: str, *arguments: Any) -> Any:
        """The same for a script that answers in msgpack."""
        return msgpack.unpackb(await self.script(name, *arguments), unicode_errors="replace")

    async def close(self) -> None:
        idle, self._idle = self._idle, []
        if self._owner == self.runtime.owner():
            for connection in idle:
                await connection.close()

    async def _drop_connections(self) -> None:
        self.epoch += 1
        await self.close()

    async def _try(self, command: tuple[Any, ...]) -> Any:
        if self.endpoint.service and self._primary and time.monotonic() > self._ask_sentinel_at:
            await self._follow_sentinel()
        pool = self._idle
        connection = None
        with contextlib.suppress(IndexError):  # not `if pool`: another thread may take the last one
            connection = pool.pop()
        if not connection:
            connection = await self._dialler.dial()
            self._primary = connection.address
        reusable = False
        try:
            answer = await connection.call(*command)
            reusable = True
            return answer
        except RedisRefused:
            reusable = True
            raise
        except Unavailable as error:
            raise Unavailable(f"lost Redis at {self.endpoint.description}: {error}") from None
        finally:
            # After Ctrl-C or a cancelled task the answer may still come, and the next command would get it.
            if reusable and pool is self._idle:
                pool.append(connection)
            else:
                await connection.close()

    async def _follow_sentinel(self) -> None:
        """A primary that Sentinel has replaced accepts writes, which will be lost, for some seconds more."""
        # Finding that no Sentinel answers is slow, so in that case the next try comes much later.
        self._ask_sentinel_at = time.monotonic() + 15
        try:
            named = await self._dialler.named_primary()
        except Unavailable:
            return
        self._ask_sentinel_at = time.monotonic() + _ASK_SENTINEL_EVERY_S
        if named != self._primary:
            await self._drop_connections()
