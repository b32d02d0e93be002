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


def _serve(plan: plans.Plan, services: socket.socket | None) -> int:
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
