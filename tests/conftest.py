"""Fixtures. `served` suits most tests; one that disturbs a worker or Redis starts its own."""

import pytest
from hypothesis import HealthCheck, settings

from harness import Queue, RedisServer, Worker

collect_ignore = ["packages"]  # scripts/test-packages runs these

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server():
    with RedisServer() as started:
        yield started


@pytest.fixture
def queue(server):
    """An empty queue with no worker."""
    return Queue(server)


@pytest.fixture(scope="module")
def one_slot(server):
    """A queue that one module's tests share, with a worker of one slot as its `worker`."""
    queue = Queue(server)
    with Worker(queue, slots=1) as queue.worker:
        yield queue


@pytest.fixture(scope="module")
def two_slots(server):
    """The same with two slots."""
    queue = Queue(server)
    with Worker(queue, slots=2) as queue.worker:
        yield queue


@pytest.fixture(scope="session")
def served(server):
    """A queue that many tests share, with a worker of two slots as its `worker`."""
    shared_queue = Queue(server)
    with Worker(shared_queue) as shared_queue.worker:
        yield shared_queue
