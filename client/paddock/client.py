"""The blocking client: `AsyncClient`'s methods, run to their end on the calling thread."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from ._runtime import Threads, finish
from .aio import PATIENCE_S, AsyncClient
from .jobs import JobOptions
from .session import Session

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    def call(self: "Client", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return finish(method(self._inner, *arguments, **keywords))

    functools.update_wrapper(call, method)
    return call


def _iterating(
    method: Callable[Concatenate[AsyncClient, P], AsyncIterator[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    async def following(source: AsyncIterator[T]) -> T:
        return await anext(source)

    def call(self: "Client", /, *arguments: P.args, **keywords: P.kwargs) -> Iterator[T]:
        source = method(self._inner, *arguments, **keywords)
        with contextlib.suppress(StopAsyncIteration):
            while True:
                yield finish(following(source))

    functools.update_wrapper(call, method)
    return call


class Client:
    """One queue. Threads may share it, and it works on in a forked child. `connect` and `local` make one."""

    def __init__(self, inner: AsyncClient) -> None:
        self._inner = inner
        self.url, self.queue, self.run_name = self._inner.url, self._inner.queue, self._inner.run_name
        finish(self._inner.__aenter__())

    run = _blocking(AsyncClient.run)
    submit = _blocking(AsyncClient.submit)
    wait = _blocking(AsyncClient.wait)
    wait_all = _blocking(AsyncClient.wait_all)
    result = _blocking(AsyncClient.result)
    map = _blocking(AsyncClient.map)
    sweep = _blocking(AsyncClient.sweep)
    replies = _iterating(AsyncClient.replies)
    cancel = _blocking(AsyncClient.cancel)
    history = _blocking(AsyncClient.history)
    runs = _blocking(AsyncClient.runs)
    extend_run = _blocking(AsyncClient.extend_run)
    remove_run = _blocking(AsyncClient.remove_run)
    put_frame = _blocking(AsyncClient.put_frame)
    append_frame = _blocking(AsyncClient.append_frame)
    get_frame = _blocking(AsyncClient.get_frame)
    frame_info = _blocking(AsyncClient.frame_info)
    list_frames = _blocking(AsyncClient.list_frames)
    remove_frame = _blocking(AsyncClient.remove_frame)
    dead_letters = _blocking(AsyncClient.dead_letters)
    dead_letter = _blocking(AsyncClient.dead_letter)
    replay = _blocking(AsyncClient.replay)
    purge = _blocking(AsyncClient.purge)
    workers = _blocking(AsyncClient.workers)
    close = _blocking(AsyncClient.close)

    def session(self, **options: Unpack[JobOptions]) -> Session:
        """Starts a line of steps that build on one another.

        Its `frames`, `files` and `policy` are bound once, and its other fields go to every step.
        """
        return Session(self._inner.session(**options))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._inner)


def connect(
    url: str | None = None,
    *,
    queue: str | None = None,
    run: str | None = None,
    patience: float | None = PATIENCE_S,
) -> Client:
    """Connects to a queue.

    `url` and `queue` default to $PADDOCK_REDIS and $PADDOCK_QUEUE. `run` is the run of jobs that name none;
    by default it is new. `patience` is how many seconds a call rides out an outage of Redis, or a queue with
    no worker, before it raises; None is for ever.
    """
    return Client(AsyncClient(url, queue=queue, run=run, patience=patience, _runtime=Threads()))
