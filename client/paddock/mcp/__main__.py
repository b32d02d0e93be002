"""Starts the server, and reports what keeps it from starting."""

import asyncio
import contextlib
import importlib.util
import os
import signal
import socket
import sys

from ..errors import Error, NotFound
from . import plan as plans

EXIT_USAGE, EXIT_UNAVAILABLE = 2, 3


def _complain(status: int, message: object) -> int:
    print(f"paddock: {message}", file=sys.stderr)
    return status


def _serve(plan: plans.Plan, keeper: socket.socket | None) -> int:
    if not importlib.util.find_spec("mcp"):
        return _complain(
            EXIT_UNAVAILABLE,
            f"`paddock mcp` needs the official MCP SDK, and {sys.executable} does not have it. Install the "
            "package `mcp` there, with pip or from conda-forge. Debian 12 has no such package: there, "
            "install paddock and `mcp` in one virtual environment.",
        )
    # Whatever a library prints must not get into the protocol.
    with open(os.dup(sys.stdout.fileno()), "w", encoding="utf-8") as protocol:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        from .server import serve

        if keeper and not keeper.recv(1):  # the keeper has said why its worker did not start
            return EXIT_UNAVAILABLE
        try:
            asyncio.run(serve(plan, protocol, keeper))
        except (NotFound, ValueError) as error:
            return _complain(EXIT_USAGE, error)
        except Error as error:
            return _complain(EXIT_UNAVAILABLE, error)
    return 0


def _release(keeper: socket.socket) -> None:
    """Returns once the private Redis, the worker and their folder have gone."""
    with contextlib.suppress(OSError):
        keeper.setblocking(True)
        keeper.shutdown(socket.SHUT_WR)
        while keeper.recv(1):
            pass


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    plan = plans.read(int(sys.argv[1]))
    keeper = None if plan.keeper is None else socket.socket(fileno=plan.keeper)
    try:
        return _serve(plan, keeper)
    except BrokenPipeError:  # the client has gone
        return 0
    finally:
        if keeper:
            _release(keeper)


if __name__ == "__main__":
    sys.exit(main())
