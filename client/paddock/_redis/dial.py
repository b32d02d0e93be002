"""Finding the primary that holds a queue: at the URL's address, through Sentinel, or by its Cluster slot.

A queue lives on one server, so this needs little of redis-py's Sentinel and Cluster clients, and doing
without them makes every deployment fail over in the same way as it does for a worker.
"""

import contextlib
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from .._runtime import Runtime
from ..errors import RedisRefused, Unavailable
from .connection import Channel, says
from .endpoint import Address, Endpoint

T = TypeVar("T")

_MOST_REDIRECTS = 4
_MOST_HOSTS = 32
_HUNG_UP = re.compile("Connection (reset|closed|lost)|Broken pipe|EOF|CERTIFICATE_REQUIRED")


class Dialler:
    def __init__(self, runtime: Runtime, endpoint: Endpoint, queue_key: str) -> None:
        self._runtime = runtime
        self._endpoint = endpoint
        self._queue_key = queue_key
        self._hosts = list(endpoint.hosts)  # the most promising first; replaced whole, since threads share it

    async def dial(self) -> Channel:
        return await self._first(self._by_sentinel if self._endpoint.service else self._primary)

    async def named_primary(self) -> Address:
        """Where Sentinel says that the primary is."""
        return await self._first(self._ask_sentinel)

    async def _first(self, attempt: Callable[[Address], Awaitable[T]]) -> T:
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
        sentinel = Channel(self._runtime, self._endpoint, address, self._endpoint.sentinel_login)
        try:
            named = await sentinel.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
        finally:
            await sentinel.close()
        if not named:
            raise Unavailable(f"this Sentinel knows no service called '{service}'")
        return Address(named[0].decode(), int(named[1]))

    async def _by_sentinel(self, address: Address) -> Channel:
        return await self._primary(await self._ask_sentinel(address))

    async def _primary(self, address: Address) -> Channel:
        for _ in range(_MOST_REDIRECTS + 1):
            channel = Channel(self._runtime, self._endpoint, address, self._endpoint.login)
            try:
                await self._enter(channel)
            except BaseException as error:
                await channel.close()
                if not isinstance(error, Unavailable) or not says(error, "MOVED "):
                    raise
                host, _, port = str(error).rpartition(" ")[2].rpartition(":")
                address = _cluster_address(channel, host, int(port))
            else:
                self._hosts = sorted(self._hosts, key=address.__ne__)
                return channel
        raise Unavailable("the Cluster's nodes disagree on which of them holds the queue")

    async def _hello(self, channel: Channel) -> list[Any]:
        try:
            return await channel.call("HELLO", 2)
        except Unavailable as error:
            # Redis hangs up with hardly a word on a client that has TLS wrong.
            if not channel.address.port or not _HUNG_UP.search(str(error)):
                raise
            if self._endpoint.tls is None:
                raise Unavailable(f"{error}: if this port serves TLS, use rediss://") from None
            raise Unavailable(f"{error}: it may want a client certificate (ssl_certfile)") from None

    async def _enter(self, channel: Channel) -> None:
        words = await self._hello(channel)
        hello: dict[bytes, Any] = dict(zip(words[::2], words[1::2], strict=True))
        version = hello[b"version"].decode()
        if hello[b"mode"] == b"sentinel":
            raise Unavailable("it is a Sentinel: use redis+sentinel://host:port/service")
        if int(version.partition(".")[0]) < 7:
            raise Unavailable(f"it is version {version}, and paddock needs Redis 7.0 or later")
        if hello[b"mode"] == b"cluster":
            await self._learn_nodes(channel)
        elif not self._endpoint.service and channel.address not in self._endpoint.hosts:
            raise Unavailable("it has left the Cluster")
        if self._endpoint.db:
            await channel.call("SELECT", self._endpoint.db)
        await channel.call("EXISTS", self._queue_key)  # is the slot here, and the data loaded?
        if hello.get(b"role") == b"replica":
            raise Unavailable("it is a replica, not the primary")

    async def _learn_nodes(self, channel: Channel) -> None:
        """Notes the Cluster's other nodes, to ask them if this one dies. The ACL may forbid it."""
        with contextlib.suppress(RedisRefused):
            nodes = [node for slots in await channel.call("CLUSTER", "SLOTS") for node in slots[2:]]
            learnt = [_cluster_address(channel, (node[0] or b"").decode(), node[1]) for node in nodes]
            self._hosts = list(dict.fromkeys([*learnt[:_MOST_HOSTS], *self._endpoint.hosts]))


def _cluster_address(channel: Channel, host: str, port: int) -> Address:
    """A Cluster gives no host, or "?", where it means the one that the client already uses."""
    return Address(channel.address.host if host in ("", "?") else host, port)
