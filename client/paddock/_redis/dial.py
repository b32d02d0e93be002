"""Finding the primary that holds a queue: at the URL's address, through Sentinel, or by its Cluster slot.

It does not use redis-py's Sentinel and Cluster clients. A queue lives on one server, so little of them is
needed, and without them the client fails over in the same way as a worker does.
"""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from .._runtime import Runtime
from ..errors import RedisRefused, Unavailable
from .connection import ClosedByServer, Connection, Moved, SlotMoving, cluster_address
from .endpoint import Address, Endpoint

T = TypeVar("T")

_MOST_REDIRECTS = 4
_MOST_HOSTS = 32

# Does what the queue's scripts do and a server that imitates Redis may not: it declares flags, uses a key
# that it was not given, and calls two Lua libraries.
_TRIAL_SCRIPT = """#!lua flags=no-writes
redis.call('EXISTS', KEYS[1] .. ':undeclared')
return cmsgpack.pack(struct.pack('B', 1))"""


class Dialler:
    def __init__(self, runtime: Runtime, endpoint: Endpoint, absent_key: str) -> None:
        """`absent_key` is a key of the queue that never exists, so Redis answers ASK while its slot moves."""
        self._runtime = runtime
        self._endpoint = endpoint
        self._absent_key = absent_key
        # In the order in which to try them. Threads share the list, so it is replaced and never changed.
        self._hosts = list(endpoint.hosts)

    async def dial(self) -> Connection:
        return await self._on_any_host(self._by_sentinel if self._endpoint.service else self._primary)

    async def named_primary(self) -> Address:
        """Where Sentinel says that the primary is."""
        return await self._on_any_host(self._ask_sentinel)

    async def _on_any_host(self, attempt: Callable[[Address], Awaitable[T]]) -> T:
        hosts = self._hosts
        reasons: dict[str, None] = {}
        for address in hosts:
            try:
                return await attempt(address)
            except (Unavailable, RedisRefused) as error:
                reasons[f"{address}: {error}" if len(hosts) > 1 else str(error)] = None
                self._hosts = sorted(self._hosts, key=address.__eq__)
        raise Unavailable(f"cannot use Redis at {self._endpoint.description}: {'; '.join(reasons)}")

    async def _ask_sentinel(self, address: Address) -> Address:
        service = self._endpoint.service
        sentinel = Connection(self._runtime, self._endpoint, address, self._endpoint.sentinel_login)
        try:
            named = await sentinel.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
        finally:
            await sentinel.close()
        if not named:
            raise Unavailable(f"this Sentinel knows no service called '{service}'")
        return Address(named[0].decode(), int(named[1]))

    async def _by_sentinel(self, address: Address) -> Connection:
        return await self._primary(await self._ask_sentinel(address))

    async def _primary(self, address: Address) -> Connection:
        for _ in range(_MOST_REDIRECTS + 1):
            connection = Connection(self._runtime, self._endpoint, address, self._endpoint.login)
            try:
                await self._reach_queue(connection)
            except BaseException as error:
                await connection.close()
                if not isinstance(error, Moved):
                    raise
                address = error.address
            else:
                self._hosts = sorted(self._hosts, key=address.__ne__)
                return connection
        raise Unavailable("the Cluster's nodes disagree on which of them holds the queue")

    async def _hello(self, connection: Connection) -> dict[bytes, Any]:
        try:
            words = await connection.call("HELLO", 2)
        except ClosedByServer as error:
            # Where the client's TLS settings are wrong, Redis closes the connection and does not say why.
            if not connection.address.port:
                raise
            if self._endpoint.tls is None:
                raise Unavailable(f"{error}: if this port serves TLS, use rediss://") from None
            raise Unavailable(f"{error}: it may want a client certificate (ssl_certfile)") from None
        return dict(zip(words[::2], words[1::2], strict=True))

    async def _reach_queue(self, connection: Connection) -> None:
        """Raises Moved where the Cluster keeps the queue on another node."""
        hello = await self._hello(connection)
        version, mode = hello[b"version"].decode(), hello.get(b"mode")
        if mode == b"sentinel":
            raise Unavailable("it is a Sentinel: use redis+sentinel://host:port/service")
        if int(version.partition(".")[0]) < 7:
            raise Unavailable(f"it is version {version}, and paddock needs Redis 7.0 or later")
        if mode == b"cluster":
            await self._learn_nodes(connection)
        elif not self._endpoint.service and connection.address not in self._endpoint.hosts:
            raise Unavailable("it has left the Cluster")
        if self._endpoint.db:
            await connection.call("SELECT", self._endpoint.db)
        await self._try_script(connection)
        if hello.get(b"role") == b"replica":
            raise Unavailable("it is a replica, not the primary")

    async def _try_script(self, connection: Connection) -> None:
        """This also shows whether the slot is here, the data is loaded and the ACL allows the keys."""
        try:
            await connection.call("EVAL", _TRIAL_SCRIPT, 1, self._absent_key)
        except SlotMoving:
            pass  # This is the right node for now. The caller's commands wait for the move to end.
        except RedisRefused as error:
            if error.code == "NOPERM":
                raise
            needs = "paddock needs Lua scripts with flags, undeclared keys, cmsgpack and struct"
            raise Unavailable(f"{needs}, and it refused a trial of them: {error}") from None

    async def _learn_nodes(self, connection: Connection) -> None:
        """Notes the Cluster's other nodes, to ask them if this one dies. The ACL may forbid it."""
        with contextlib.suppress(RedisRefused):
            nodes = [node for slots in await connection.call("CLUSTER", "SLOTS") for node in slots[2:]]
            learnt = [
                cluster_address(connection.address, (node[0] or b"").decode(), node[1]) for node in nodes
            ]
            self._hosts = list(dict.fromkeys([*learnt[:_MOST_HOSTS], *self._endpoint.hosts]))
