"""A worker that is out of file descriptors says so, and does not blame the job."""

import resource

import pandas as pd

from harness import Worker


def test_a_frame_that_cannot_be_opened_names_the_cause(queue):
    queue.put_frame("prices", pd.Series([1.0, 2.0]))
    with Worker(queue, slots=1) as worker:
        assert queue.value("1") == 1
        usual = resource.prlimit(worker.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(worker.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
        reply = queue.run("prices.sum()", frames={"prices": "prices"})
        resource.prlimit(worker.pid, resource.RLIMIT_NOFILE, usual)
        assert (reply["status"], reply["events"]) == ("crashed", [])
        assert "the worker has run out of file descriptors" in reply["error"]["message"]
        assert "The code is not at fault" in reply["error"]["hint"]
        assert queue.value("prices.sum()", frames={"prices": "prices"}) == 3
