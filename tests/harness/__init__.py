"""Real servers and workers for the tests, and a client that speaks only the public protocol."""

from harness.machine import BUILD, PADDOCK, ROOT, SHARED, children, cli, free_port, is_alive, shared, wait_for
from harness.proxy import Proxy
from harness.queue import Queue
from harness.redis_server import RedisServer
from harness.worker import Worker

__all__ = [
    "BUILD",
    "PADDOCK",
    "ROOT",
    "SHARED",
    "Proxy",
    "Queue",
    "RedisServer",
    "Worker",
    "children",
    "cli",
    "free_port",
    "is_alive",
    "shared",
    "wait_for",
]
