"""Chains of jobs, sent through the public protocol."""

import contextlib
import os
import re
import secrets
from pathlib import Path

from harness.machine import wait_for
from harness.queue import Queue
from harness.web import Metrics
from harness.worker import Worker


def submit_step(queue, code, after=None, checkpoint=True, **fields):
    """Sends a job that continues the job or reply `after`."""
    link = {"after": after["id"], "run": after["run"]} if after else {}
    return queue.submit(code, **{"id": secrets.token_hex(6), "checkpoint": checkpoint} | link | fields)


def try_step(queue, code, after=None, **fields):
    return queue.reply(submit_step(queue, code, after, **fields))


def step(queue, code, after=None, **fields):
    """The reply of a step that must end ok."""
    reply = try_step(queue, code, after, **fields)
    assert reply["status"] == "ok", (reply["status"], reply["error"], reply["events"], reply["stderr"])
    return reply


def peek(queue, code, after, **fields):
    """The value of a step that is no checkpoint itself."""
    return step(queue, code, after, checkpoint=False, **fields)["value"]


def gates(worker, count=1):
    """As in `operations`, for steps. Only root can list a family's folder, so this looks through /proc."""

    def reached():
        found = [Path(f"/proc/{pid}/cwd/gate") for pid in worker.children()]
        found = [Path(os.path.realpath(gate)) for gate in found if os.path.exists(gate)]
        return len(found) == count and found

    return wait_for(reached, f"{count} steps to reach their gates")


def open_gates(worker, count=1):
    for gate in gates(worker, count):
        gate.unlink()


def resumed(reply):
    return reply["provenance"]["resumed"]


@contextlib.contextmanager
def watched_worker(server, *flags, queue=None, **options):
    """A queue with a `worker`, whose figures `queue.metric(name)` gives."""
    queue = queue or Queue(server)
    with Worker(queue, "--http", "127.0.0.1:0", *flags, **options) as queue.worker:
        url = re.search(r"http://\S+/(?=metrics)", queue.worker.log())[0]
        queue.metric = lambda name: Metrics(url)(name)
        yield queue
