"""The two ways to wait.

The client's logic is written once, as coroutines that wait only through a `Runtime`. Under `Asyncio` they are
ordinary coroutines. Under `Threads` every wait blocks and none suspends, so `finish` runs them with no event
loop.
"""

import asyncio
import contextlib
import os
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

import redis
import redis.asyncio.connection

T = TypeVar("T")

SILENCE_S = 10  # how long Redis may say nothing; no command of ours blocks for more than a second
_SLOWEST_BYTES_PER_S = 50_000
_GOODBYE_S = 0.25  # closing TLS waits for the other end, which may be gone


class Runtime(Protocol):
    connections: Any  # the module of redis-py that has the connection classes
    socket_timeout: float | None

    def owner(self) -> object:
        """Changes where older connections and locks are of no use: after a fork, or on another loop."""

    async def exchange(self, connection: Any, command: Sequence[Any]) -> Any: ...

    async def disconnect(self, connection: Any) -> None: ...

    async def sleep(self, seconds: float) -> None: ...

    async def compute(self, function: Callable[..., T], *arguments: Any) -> T:
        """For work that is too slow for an event loop."""

    def new_gate(self, width: int) -> AbstractAsyncContextManager[Any]: ...

    def new_event(self) -> Any: ...

    async def wait(self, event: Any, seconds: float) -> None: ...


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    coroutine.close()
    raise RuntimeError("a blocking client met a coroutine that suspends")


class _ThreadGate(threading.Semaphore):
    async def __aenter__(self) -> None:
        self.acquire()

    async def __aexit__(self, *exception: object) -> None:
        self.release()


class Threads:
    connections: Any = redis.connection
    socket_timeout: float | None = SILENCE_S

    def owner(self) -> object:
        return os.getpid()

    async def exchange(self, connection: Any, command: Sequence[Any]) -> Any:
        connection.send_command(*command)
        return connection.read_response()

    async def disconnect(self, connection: Any) -> None:
        connection.disconnect()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def compute(self, function: Callable[..., T], *arguments: Any) -> T:
        return function(*arguments)

    def new_gate(self, width: int) -> AbstractAsyncContextManager[Any]:
        return _ThreadGate(width)

    def new_event(self) -> Any:
        return threading.Event()

    async def wait(self, event: Any, seconds: float) -> None:
        event.wait(seconds)


class Asyncio:
    connections: Any = redis.asyncio.connection
    socket_timeout: float | None = None  # redis-py's own costs a task for each command

    def owner(self) -> object:
        return os.getpid(), asyncio.get_running_loop()

    async def exchange(self, connection: Any, command: Sequence[Any]) -> Any:
        size = sum(len(word) for word in command if isinstance(word, bytes | memoryview))
        async with asyncio.timeout(SILENCE_S + size / _SLOWEST_BYTES_PER_S):
            await connection.send_command(*command)
            return await connection.read_response()

    async def disconnect(self, connection: Any) -> None:
        with contextlib.suppress(redis.RedisError, OSError):
            async with asyncio.timeout(_GOODBYE_S):
                await connection.disconnect()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def compute(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.to_thread(function, *arguments)

    def new_gate(self, width: int) -> AbstractAsyncContextManager[Any]:
        return asyncio.Semaphore(width)

    def new_event(self) -> Any:
        return asyncio.Event()

    async def wait(self, event: Any, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
