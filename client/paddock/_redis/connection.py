"""One redis-py connection to one server, with the same errors from every release of redis-py."""

import functools
import ssl
from typing import Any

import redis

from .._runtime import Runtime
from ..errors import RedisRefused, Unavailable
from .endpoint import Address, Endpoint, Login

_CONNECT_S = 3

_LOGIN_ERRORS = {
    "NOAUTH": "it needs a password (NOAUTH)",
    "WRONGPASS": "it refused the user name or the password (WRONGPASS)",
}

_SLOT_MOVING_CODES = ("ASK", "TRYAGAIN")

# The other errors that are about the server's state, not about the command, and so will pass. Inside a script
# they keep their codes, but for a Cluster's. The queue's scripts give those the code TRYAGAIN.
_TEMPORARY_CODES = (
    *("CLUSTERDOWN", "READONLY", "MASTERDOWN", "LOADING", "BUSY", "MISCONF", "NOREPLICAS"),
    "UNBLOCKED",  # The primary became a replica during a blocking command.
)


class SlotMoving(Unavailable):
    """This node is handing the key's Cluster slot to another."""


class Moved(Unavailable):
    """Another node of the Cluster holds the key."""

    address: Address


class ClosedByServer(Unavailable):
    """The server accepted the connection, and then closed it."""


@functools.cache
def _parser_keeping_lines(default: Any) -> type:
    """redis-py takes the code off each error that it has a class for. This parser notes the whole line."""

    class Parser(default):
        def parse_error(self, line: str) -> Exception:
            error = super().parse_error(line)
            error.whole_line = line
            return error

    return Parser


class Connection:
    def __init__(self, runtime: Runtime, endpoint: Endpoint, address: Address, login: Login) -> None:
        self.address = address
        self._runtime = runtime
        options: dict[str, Any] = {
            "socket_timeout": runtime.socket_timeout,
            "encoding_errors": "surrogateescape",
            "parser_class": _parser_keeping_lines(runtime.connections.DefaultParser),
        }
        if login.username or login.password:
            options |= {"username": login.username or "default", "password": login.password}
        if int(redis.__version__.partition(".")[0]) >= 5:
            options["protocol"] = 2
        tcp = {**address._asdict(), "socket_connect_timeout": _CONNECT_S, "socket_keepalive": True}
        if not address.port:
            self._connection = runtime.connections.UnixDomainSocketConnection(path=address.host, **options)
        elif endpoint.tls is None:
            self._connection = runtime.connections.Connection(**tcp, **options)
        else:
            options |= {"ssl_cert_reqs": "required", "ssl_check_hostname": True, **endpoint.tls}
            self._connection = runtime.connections.SSLConnection(**tcp, **options)

    async def call(self, *command: Any) -> Any:
        """Raises Unavailable where a later try on a new connection may work, else RedisRefused."""
        try:
            return await self._runtime.exchange(self._connection, command)
        except (redis.RedisError, OSError) as error:
            # Under asyncio, an error at login comes wrapped in another.
            line = getattr(error, "whole_line", None) or getattr(error.__cause__, "whole_line", None)
            raise (_answered_error(line, self.address) if line else _connection_error(error)) from None

    async def close(self) -> None:
        await self._runtime.disconnect(self._connection)


def _answered_error(line: str, server: Address) -> Exception:
    # A server that does not know a command, such as AUTH, quotes its arguments, the password among them.
    line = line.partition(", with args")[0]
    code = line.partition(" ")[0]
    if code in _LOGIN_ERRORS:
        return Unavailable(_LOGIN_ERRORS[code])
    if code in _SLOT_MOVING_CODES:
        return SlotMoving(f"the queue's Cluster slot is being moved: {line}")
    if code == "MOVED":  # MOVED slot host:port
        host, _, port = line.rpartition(" ")[2].rpartition(":")
        moved = Moved(f"Redis answered: {line}")
        moved.address = cluster_address(server, host, int(port))
        return moved
    if code in _TEMPORARY_CODES:
        return Unavailable(f"Redis answered: {line}")
    refused = RedisRefused(f"Redis answered: {line}")
    refused.code = code
    return refused


def _connection_error(error: Exception) -> Unavailable:
    cause = error if isinstance(error, OSError) else error.__context__
    if isinstance(cause, ssl.SSLError):
        closed = (
            isinstance(cause, ssl.SSLEOFError)
            or getattr(cause, "reason", "") == "TLSV13_ALERT_CERTIFICATE_REQUIRED"
        )
        error = cause  # Some releases of redis-py keep only its number in their own message.
    elif isinstance(cause, OSError):
        closed = isinstance(cause, ConnectionResetError | BrokenPipeError)
    else:
        closed = isinstance(error, redis.ConnectionError)
    return (ClosedByServer if closed else Unavailable)(str(error).rstrip(".") or "it fell silent")


def cluster_address(server: Address, host: str, port: int) -> Address:
    """A node of a Cluster gives no host, or "?", where it means the host by which it was reached."""
    return Address(server.host if host in ("", "?") else host, port)
