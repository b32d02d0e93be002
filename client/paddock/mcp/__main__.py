"""Starts the server, and reports what keeps it from starting."""

import asyncio
import contextlib
import importlib.metadata
import os
import re
import signal
import socket
import sys

from ..errors import Error, NotFound
from . import plan as plans

EXIT_USAGE, EXIT_UNAVAILABLE = 2, 3


def _complain(status: int, message: object) -> int:
    print(f"paddock: {message}", file=sys.stderr)
    return status


def _sdk_problem() -> str | None:
    """Says what this Python has in place of an SDK that the server can use."""
    try:
        version = importlib.metadata.version("mcp")
    except importlib.metadata.PackageNotFoundError:
        return "does not have it"
    numbers = tuple(map(int, re.findall(r"\d+", version)))
    return None if (1, 28) <= numbers < (2,) else f"has version {version}"


def _serve(plan: plans.Plan, services: socket.socket | None) -> int:
    if problem := _sdk_problem():
        return _complain(
            EXIT_UNAVAILABLE,
            f"`paddock mcp` needs the official MCP SDK in version 1, from 1.28 on, and {sys.executable} "
            f"{problem}. Install 'mcp>=1.28,<2' there, with pip or from conda-forge. Debian 12 has no such "
            "package: there, install paddock and `mcp` in one virtual environment.",
        )
    # Whatever a library prints must not get into the protocol.
    with open(os.dup(sys.stdout.fileno()), "w", encoding="utf-8") as protocol:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        from .server import serve

        if services and not services.recv(1):  # the user has been told why the worker did not start
            return EXIT_UNAVAILABLE
        try:
            asyncio.run(serve(plan, protocol, services))
        except (NotFound, ValueError) as error:
            return _complain(EXIT_USAGE, error)
        except Error as error:
            return _complain(EXIT_UNAVAILABLE, error)
    return 0


def _stop_services(services: socket.socket) -> None:
    """Returns once the private Redis, the worker and their folder have gone."""
    with contextlib.suppress(OSError):
        services.setblocking(True)
        services.shutdown(socket.SHUT_WR)
        while services.recv(1):
            pass


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    plan = plans.read(int(sys.argv[1]))
    services = None if plan.services is None else socket.socket(fileno=plan.services)
    try:
        return _serve(plan, services)
    except BrokenPipeError:  # the client has gone
        return 0
    finally:
        if services:
            _stop_services(services)


if __name__ == "__main__":
    sys.exit(main())
