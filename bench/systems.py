"""The systems that are compared, behind one interface. Each starts its own workers on the run's Redis."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import msgpack
import redis
import rq

import paddock
from bench import peers
from harness import Queue, RedisServer, Worker, free_port
from paddock.codec import values

SLOTS = 2
PATIENCE_S = 300


class System(Protocol):
    def run(self, code: str, /) -> Any:
        """Sends one job, waits, and gives its value."""


class Paddock:
    """Through the public protocol alone: LPUSH and BLPOP."""

    def __init__(self, server: RedisServer) -> None:
        self.queue = Queue(server)
        self.redis = redis.Redis.from_url(server.url)
        self.inbox, self.replies = self.queue.key("in"), self.queue.key("reply:bench:0")
        self.client = paddock.connect(server.url, queue=self.queue.name)
        self.client.put_frame("prices", peers.PRICES)

    def worker(self, *flags: str, slots: int = SLOTS, **options: Any) -> Worker:
        # The harness would put the cache on disk.
        settings = {"PADDOCK_CACHE_DIR": "/dev/shm"}
        return Worker(self.queue, "--log-level", "info", *flags, slots=slots, env=settings, **options)

    def send(self, code: str, **fields: Any) -> None:
        frames = {"prices": "prices"} if "prices" in code else None
        job = {"run": "bench", "iteration": 0, "code": code, "frames": frames, "ttl_s": 120} | fields
        self.redis.lpush(self.inbox, msgpack.packb(job))

    def receive(self) -> dict[str, Any]:
        popped: Any = self.redis.blpop([self.replies], PATIENCE_S)
        reply = msgpack.unpackb(popped[1], ext_hook=values.ext_hook)
        if reply.get("more"):
            parts: Any = [self.redis.getdel(key) for key in reply["more"]]
            reply |= msgpack.unpackb(b"".join(parts), ext_hook=values.ext_hook)
        assert reply["status"] == "ok", reply
        return reply

    def run(self, code: str, **fields: Any) -> Any:
        self.send(code, **fields)
        return self.receive()["value"]

    def run_many(self, code: str, count: int) -> None:
        for _ in range(count):
            self.send(code)
        for _ in range(count):
            self.receive()


class PaddockClient:
    """Through the Python client."""

    def __init__(self, bare: Paddock) -> None:
        self.client = bare.client

    def run(self, code: str) -> Any:
        return self.client.run(code, frames={"prices": "prices"} if "prices" in code else None).value


class InProcess:
    def run(self, code: str, **arguments: Any) -> Any:
        return peers.execute(code, **arguments)


class Celery:
    def run(self, code: str, **arguments: Any) -> Any:
        return peers.task.delay(code, **arguments).get(PATIENCE_S)

    def run_many(self, code: str, count: int) -> None:
        with peers.app.producer_or_acquire() as producer:
            pending = [peers.task.apply_async((code,), producer=producer) for _ in range(count)]
        for result in pending:
            result.get(PATIENCE_S)


class Rq:
    def __init__(self, url: str) -> None:
        self.queue = rq.Queue(connection=redis.Redis.from_url(url))

    def _wait(self, job: Any) -> Any:
        result = job.latest_result(timeout=PATIENCE_S)
        assert result.type == result.Type.SUCCESSFUL, result.exc_string
        return result.return_value

    def run(self, code: str, **arguments: Any) -> Any:
        return self._wait(self.queue.enqueue(peers.execute, code, **arguments))

    def run_many(self, code: str, count: int) -> None:
        for job in self.queue.enqueue_many([rq.Queue.prepare_data(peers.execute, (code,))] * count):
            self._wait(job)


class Bubblewrap:
    """A new interpreter in new namespaces, with no queue: the floor for container-style isolation."""

    def run(self, code: str) -> None:
        box = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--die-with-parent"]
        subprocess.run([*box, sys.executable, "-c", f"import numpy as np, pandas as pd\n{code}"], check=True)


@dataclass
class Field:
    """Everything that a suite needs, running and idle."""

    server: RedisServer
    paddock: Paddock
    worker: Worker
    celery: Celery
    rq: Rq
    in_process: InProcess


@contextmanager
def peer_worker(url: str, system: str) -> Iterator[None]:
    command = [sys.executable, "-m", "bench.peers", system, str(SLOTS)]
    settings = {"BENCH_REDIS": url, "C_FORCE_ROOT": "1", "PYTHONWARNINGS": "ignore"}
    with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def start_field() -> Iterator[Field]:
    with ExitStack() as stack:
        server = stack.enter_context(RedisServer(port=free_port()))
        peers.app.conf.update(broker_url=server.url, result_backend=server.url)
        for system in ["celery", *["rq"] * SLOTS]:
            stack.enter_context(peer_worker(server.url, system))
        bare = Paddock(server)
        yield Field(server, bare, stack.enter_context(bare.worker()), Celery(), Rq(server.url), InProcess())
