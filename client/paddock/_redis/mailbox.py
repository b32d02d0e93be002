"""How a client hears that its jobs have ended.

A job's end pushes its name to the mailbox of each client that watches it. All of one client's threads or
tasks share a mailbox and one blocked connection: one of them listens, and wakes those that a name concerns. A
name is only a hint to look, so losing one costs a moment and never a reply.
"""

import secrets
import threading
import time
from collections.abc import Iterable

from .link import Link

_LONGEST_BLOCK_S = 1


def block_seconds(until: float) -> float:
    """A timeout for a blocking command, to which 0 would mean for ever."""
    return round(min(max(until - time.monotonic(), 0.01), _LONGEST_BLOCK_S), 3)


class Waiter:
    def __init__(self, link: Link, names: Iterable[str]) -> None:
        self.names = list(names)
        self.news: set[str] = set()
        self.event = link.runtime.new_event()


class Mailbox:
    def __init__(self, link: Link) -> None:
        self.name = secrets.token_hex(8)
        self.owner = link.runtime.owner()
        self._link = link
        self._lock = threading.Lock()  # never held across an await
        self._waiters: dict[str, list[Waiter]] = {}
        self._parked: dict[Waiter, None] = {}
        self._has_listener = False

    def join(self, names: Iterable[str]) -> Waiter:
        waiter = Waiter(self._link, names)
        with self._lock:
            for name in waiter.names:
                self._waiters.setdefault(name, []).append(waiter)
        return waiter

    def leave(self, waiter: Waiter) -> None:
        with self._lock:
            for name in waiter.names:
                self._waiters[name].remove(waiter)
                if not self._waiters[name]:
                    del self._waiters[name]

    async def news(self, waiter: Waiter, until: float, deadline: float) -> set[str]:
        """Waits until some of the waiter's names come, at most up to `until`. It may return none sooner."""
        listens = False
        try:
            with self._lock:
                waiter.event.clear()
                if not waiter.news and not self._has_listener:
                    listens = self._has_listener = True
                self._parked[waiter] = None
            if listens:
                await self._listen(waiter, until, deadline)
            elif not waiter.news:
                await self._link.runtime.wait(waiter.event, until - time.monotonic())
        finally:
            with self._lock:
                self._parked.pop(waiter, None)
                self._has_listener &= not listens
                # Also where this waiter was woken to listen, but is leaving instead.
                if self._parked and not self._has_listener:
                    next(iter(self._parked)).event.set()
                news, waiter.news = waiter.news, set()
        return news

    async def _listen(self, listener: Waiter, until: float, deadline: float) -> None:
        key, epoch = self._link.key(f"mailbox:{self.name}"), self._link.epoch
        while not listener.news and time.monotonic() < until and epoch == self._link.epoch:
            command = ("BLMPOP", block_seconds(until), 1, key, "LEFT", "COUNT", 1000)
            popped = await self._link.call(*command, blocks=True, deadline=deadline)
            with self._lock:
                for name in map(bytes.decode, popped[1] if popped else ()):
                    for waiter in self._waiters.get(name, ()):
                        waiter.news.add(name)
                        waiter.event.set()
