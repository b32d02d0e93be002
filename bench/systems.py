"""The systems that are compared, behind one interface. Each starts its own workers on the run's Redis."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import msgpack
import redis
import rq

import paddock
from bench import peers
from bench.workloads import Job
from harness import Queue, RedisServer, Worker, free_port
from paddock.codec import values

SLOTS = 2
PATIENCE_S = 300
# As in a cell. By default glibc gives large arrays back to the kernel, and then faults the next ones in.
MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}


class System(Protocol):
    def run(self, code: str, /) -> Any:
        """Sends one job, waits, and gives its value."""


class BurstSystem(Protocol):
    def run_burst(self, jobs: Sequence[Job], /) -> list[Any]:
        """Sends all the jobs, and then collects their values, in any order."""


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

    def run_burst(self, jobs: Sequence[Job]) -> list[Any]:
        for job in jobs:
            self.send(job.code, params=job.params)
        return [self.receive()["value"] for _ in jobs]

    def run_many(self, code: str, count: int) -> None:
        self.run_burst([Job(code)] * count)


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

    def run_burst(self, jobs: Sequence[Job]) -> list[Any]:
        with peers.app.producer_or_acquire() as producer:
            pending = [peers.task.apply_async(tuple(job), producer=producer) for job in jobs]
        return [result.get(PATIENCE_S) for result in pending]


class Floor:
    """The sender's side of `peers.serve_floor`."""

    def __init__(self, url: str) -> None:
        self.redis = redis.Redis.from_url(url)

    def _send(self, **arguments: Any) -> None:
        self.redis.lpush(peers.FLOOR_JOBS, pickle.dumps(arguments))

    def _receive(self) -> Any:
        popped: Any = self.redis.blpop([peers.FLOOR_REPLIES], PATIENCE_S)
        return pickle.loads(popped[1])

    def run(self, code: str, **arguments: Any) -> Any:
        self._send(code=code, **arguments)
        return self._receive()

    def run_burst(self, jobs: Sequence[Job]) -> list[Any]:
        for job in jobs:
            self._send(code=job.code, params=job.params)
        return [self._receive() for _ in jobs]


class Rq:
    def __init__(self, url: str) -> None:
        self.queue = rq.Queue(connection=redis.Redis.from_url(url))

    def _wait(self, job: Any) -> Any:
        result = job.latest_result(timeout=PATIENCE_S)
        assert result.type == result.Type.SUCCESSFUL, result.exc_string
        return result.return_value

    def run(self, code: str, **arguments: Any) -> Any:
        return self._wait(self.queue.enqueue(peers.execute, code, **arguments))

    def run_burst(self, jobs: Sequence[Job]) -> list[Any]:
        pending = self.queue.enqueue_many([rq.Queue.prepare_data(peers.execute, tuple(job)) for job in jobs])
        return [self._wait(job) for job in pending]


class Bubblewrap:
    """A new interpreter in new namespaces, with no queue: the least cost of container-style isolation."""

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
    floor: Floor
    in_process: InProcess
    stack: ExitStack  # ends the workers

    def replace_worker(self) -> None:
        """Moves to a new queue, since a suite that failed may have left jobs and replies in the old one."""
        self.worker.kill()
        self.paddock = Paddock(self.server)
        self.worker = self.stack.enter_context(self.paddock.worker())


@contextmanager
def peer_worker(url: str, system: str) -> Iterator[None]:
    command = [sys.executable, "-m", "bench.peers", system, str(SLOTS)]
    settings = {"BENCH_REDIS": url, "C_FORCE_ROOT": "1", "PYTHONWARNINGS": "ignore"}
    with subprocess.Popen(
        command, env={**os.environ, **MALLOC, **settings}, stdout=subprocess.DEVNULL
    ) as process:
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def start_field() -> Iterator[Field]:
    with ExitStack() as stack:
        server = stack.enter_context(RedisServer(port=free_port()))
        peers.app.conf.update(broker_url=server.url, result_backend=server.url)
        for system in ["celery", *["rq", "floor"] * SLOTS]:
            stack.enter_context(peer_worker(server.url, system))
        bare = Paddock(server)
        worker = stack.enter_context(bare.worker())
        yield Field(server, bare, worker, Celery(), Rq(server.url), Floor(server.url), InProcess(), stack)
