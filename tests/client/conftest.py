import pytest

import paddock


@pytest.fixture
def client(served):
    """A client of the shared, served queue, with a run of its own."""
    with paddock.connect(served.url, queue=served.name) as connected:
        yield connected


@pytest.fixture
def unserved(queue):
    """A client of `queue`, which has no worker."""
    with paddock.connect(queue.url, queue=queue.name) as connected:
        yield connected
