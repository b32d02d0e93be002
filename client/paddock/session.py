"""Jobs that build on one another, as the cells of a notebook do. docs/python.md describes them."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable, Generator, Mapping
from typing import Any, Self, Unpack

from . import jobs
from ._runtime import Runtime, finish
from .jobs import JobOptions
from .live import OnOutput
from .reply import Reply

_INHERITED = ("frames", "files", "policy")  # A step has these from the one before it.
_MERGED = ("frames", "files", "params", "limits", "meta")


def _refuse(fields: Mapping[str, Any], names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if name in fields:
            raise TypeError(f"{name}= {reason}")


class AsyncSession:
    """A line of steps, each of which starts where the last `ok` one ended. `AsyncClient.session` makes one.

    It holds only an id, so there is nothing to close.
    """

    def __init__(
        self,
        run_job: Callable[..., Awaitable[Reply]],
        default_run: str,
        runtime: Runtime,
        options: Mapping[str, Any],
    ) -> None:
        fields = jobs.check_options(options)
        _refuse(fields, ("id", "checkpoint"), "belongs to one step, so give it to the session's run()")
        self.run_name: str = jobs.check_name("run", fields.pop("run", default_run))
        self.checkpoint: str | None = fields.pop("after", None)  # the job that the next step follows
        self._iteration = jobs.check_iteration(fields.pop("iteration", 0))
        self._fields = fields
        self._run_job = run_job
        self._runtime = runtime
        self._turn = runtime.new_gate(1)

    async def run(
        self,
        code: str,
        *,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
        **options: Unpack[JobOptions],
    ) -> Reply:
        """Runs the next step. The session moves on only if it ends `ok`, and not with `checkpoint=False`.

        Steps that are started together take turns. To run them side by side, give each a `branch`.
        """
        own = jobs.check_options(options)
        _refuse(own, ("run", "after"), "belongs to the whole session, so give it to session()")
        moves_on = options.get("checkpoint") is not False
        async with self._turn:
            fields: dict[str, Any] = {"iteration": self._iteration, "checkpoint": moves_on}
            fields |= self._fields | own
            for name in _MERGED:
                if name in own and name in self._fields:
                    fields[name] = {**self._fields[name], **own[name]}
            fields |= {"run": self.run_name, "after": self.checkpoint}
            self._iteration += 1
            reply = await self._run_job(code, timeout=timeout, on_output=on_output, **fields)
            if reply.ok and moves_on:
                self.checkpoint = reply.id
                self._fields = {name: self._fields[name] for name in self._fields if name not in _INHERITED}
            return reply

    def branch(self) -> Self:
        """A session that shares all the steps that have ended so far, and no later ones."""
        branch = copy.copy(self)
        branch._turn = self._runtime.new_gate(1)
        return branch

    def __await__(self) -> Generator[Any, None, Self]:
        """Making a session needs no `await`, but like making a client it allows one."""
        yield from ()
        return self

    def __repr__(self) -> str:
        place = f"after {self.checkpoint}" if self.checkpoint else "at its start"
        return f"<paddock session of run {self.run_name}, {place}>"


class Session:
    """The blocking form of `AsyncSession`. `Client.session` makes one."""

    def __init__(self, inner: AsyncSession) -> None:
        self._inner = inner
        self.run_name = inner.run_name

    @property
    def checkpoint(self) -> str | None:
        """The id of the job that the next step follows."""
        return self._inner.checkpoint

    def run(
        self,
        code: str,
        *,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
        **options: Unpack[JobOptions],
    ) -> Reply:
        """Runs the next step. The session moves on only if it ends `ok`, and not with `checkpoint=False`."""
        return finish(self._inner.run(code, timeout=timeout, on_output=on_output, **options))

    def branch(self) -> Session:
        """A session that shares all the steps that have ended so far, and no later ones."""
        return Session(self._inner.branch())

    def __repr__(self) -> str:
        return repr(self._inner)
