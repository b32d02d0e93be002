"""A private Redis and worker, which `paddock local` runs for as long as its stdin stays open."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from pathlib import Path

from ._runtime import Asyncio, Runtime, Threads
from .aio import AsyncClient
from .client import Client
from .errors import Unavailable

_STOP_S = 30
_QUEUE = "default"
_PATIENCE_S = 10  # a private Redis or worker that has gone does not come back


def _candidates() -> Iterator[Path | str | None]:
    yield Path(sys.executable).with_name("paddock")
    # In an installed tree, or a build's, where the package is a link: lib/paddock/python/paddock.
    yield os.path.normpath(Path(__file__).parent.absolute() / "../../../../bin/paddock")
    yield shutil.which("paddock")
    checkout = Path(__file__).resolve().parent.parent.parent
    yield checkout / "scripts/paddock" if (checkout / "client/paddock").is_dir() else None


def find_binary() -> str:
    """The `paddock` program."""
    if chosen := os.environ.get("PADDOCK_BINARY"):
        return chosen
    for path in _candidates():
        if path and os.path.isfile(path) and os.access(path, os.X_OK):
            return str(path)
    raise Unavailable(
        "paddock.local() needs the `paddock` program, and only the Python client is installed here. "
        "Install the whole of paddock, set PADDOCK_BINARY to the program's path, or use paddock.connect(url) "
        "to reach workers on another machine."
    )


def _stop(process: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() != parent:  # a forked child is exiting
        return
    # Closing stdin would do, but for forked children that still hold it.
    process.terminate()
    try:
        process.communicate(timeout=_STOP_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class _Private:
    """Stops when it is told to or collected, and with this process however that ends."""

    def __init__(self, slots: int | None, limits: Mapping[str, float] | None, flags: Sequence[str]) -> None:
        command = [find_binary(), "local", "--queue", _QUEUE]
        command += ["--slots", str(slots)] if slots is not None else []
        command += [word for name, value in (limits or {}).items() for word in ("--limit", f"{name}={value}")]
        with tempfile.TemporaryFile() as log:
            try:
                # In a session of its own, so that Ctrl-C in a terminal or a notebook ends a wait and no more.
                process = subprocess.Popen(
                    [*command, *flags],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=None if "--verbose" in flags else log,
                    env={name: value for name, value in os.environ.items() if name != "PADDOCK_REDIS"},
                    start_new_session=True,
                )
            except OSError as error:
                raise Unavailable(f"cannot run {command[0]}: {error.strerror}") from None
            self._finalizer = weakref.finalize(self, _stop, process, os.getpid())
            try:
                assert process.stdout
                self._url = os.fsdecode(process.stdout.readline()).strip()
            except BaseException:
                self.stop()
                raise
            if "://" not in self._url:
                self.stop()
                log.seek(0)
                said = log.read()[-2000:].decode(errors="replace").strip()
                raise Unavailable(f"`paddock local` ended with status {process.returncode}: {said}")

    def stop(self) -> None:
        self._finalizer()

    def client(self, runtime: Runtime, run: str | None) -> AsyncClient:
        return AsyncClient(
            self._url, queue=_QUEUE, run=run, patience=_PATIENCE_S, _runtime=runtime, _stop=self.stop
        )


def local(
    *,
    slots: int | None = None,
    limits: Mapping[str, float] | None = None,
    run: str | None = None,
    flags: Sequence[str] = (),
) -> Client:
    """Starts a private Redis and worker, which end with the client. `flags` are those of `paddock local`."""
    return Client(_Private(slots, limits, flags).client(Threads(), run))


@contextlib.asynccontextmanager
async def local_async(
    *,
    slots: int | None = None,
    limits: Mapping[str, float] | None = None,
    run: str | None = None,
    flags: Sequence[str] = (),
) -> AsyncIterator[AsyncClient]:
    """As `local`, for `async with`."""
    private = await asyncio.to_thread(_Private, slots, limits, flags)
    async with private.client(Asyncio(), run) as client:
        yield client
