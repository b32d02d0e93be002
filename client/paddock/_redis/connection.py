"""One redis-py connection to one server, with the same errors from every release of redis-py."""

import ssl
from typing import Any

import redis

from .._runtime import Runtime
from ..errors import RedisRefused, Unavailable
from .endpoint import Address, Endpoint, Login

_CONNECT_S = 3
_NO_LOGIN = ("Authentication required", "HELLO must be called with")

# redis-py takes the code off the errors that it has a class for, and has more of them with each release.
_CODES = {
    "AskError": "ASK",
    "BusyLoadingError": "LOADING",
    "ClusterDownError": "CLUSTERDOWN",
    "MasterDownError": "MASTERDOWN",
    "MovedError": "MOVED",
    "NoPermissionError": "NOPERM",
    "NoScriptError": "NOSCRIPT",
    "OutOfMemoryError": "OOM",
    "ReadOnlyError": "READONLY",
    "TryAgainError": "TRYAGAIN",
}

# Errors about the server's state, rather than about the command.
_PASSING = (
    *("MOVED ", "ASK ", "TRYAGAIN", "CLUSTERDOWN", "READONLY", "MASTERDOWN", "UNBLOCKED"),
    *("LOADING", "BUSY ", "MISCONF", "NOREPLICAS"),
    "Script attempted to access a non local key",
    "Script attempted to access a key while the cluster is down",
    "Script attempted to execute a write command while the cluster is down",
)


def says(error: Exception, words: str) -> bool:
    """Whether Redis answered with an error that starts with these words."""
    return str(error).startswith(f"Redis answered: {words}")


class Channel:
    def __init__(self, runtime: Runtime, endpoint: Endpoint, address: Address, login: Login) -> None:
        self.address = address
        self._runtime = runtime
        options: dict[str, Any] = {
            "socket_timeout": runtime.socket_timeout,
            "encoding_errors": "surrogateescape",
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
        """Raises Unavailable where a later try on a fresh connection may work, else RedisRefused."""
        try:
            return await self._runtime.exchange(self._connection, command)
        except (redis.RedisError, OSError) as error:
            raise _translate(error) from None

    async def close(self) -> None:
        await self._runtime.disconnect(self._connection)


def _translate(error: Exception) -> Exception:
    code = _CODES.get(type(error).__name__)
    if isinstance(error.__context__, ssl.SSLError):  # of which some releases keep only the number
        error = error.__context__
    # A server that does not know a command, such as AUTH, quotes its arguments.
    text = (f"{code} {error}" if code else str(error)).partition(", with args")[0]
    if text.startswith("WRONGPASS") or "invalid username-password" in text.lower():
        return Unavailable("it refused the user name or the password (WRONGPASS)")
    if isinstance(error, redis.AuthenticationError) or text.startswith(_NO_LOGIN):
        return Unavailable("it needs a password (NOAUTH)")
    if not code and not isinstance(error, redis.ResponseError):
        return Unavailable(text.rstrip(".") or "it fell silent")
    return (Unavailable if text.startswith(_PASSING) else RedisRefused)(f"Redis answered: {text}")
