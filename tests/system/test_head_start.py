"""An idle worker prepares a job while Redis admits it. Only the claim lets it run."""

import contextlib
import os
import secrets
import signal
import time

import pandas as pd
import pytest

from harness import Queue, Worker, wait_for
from harness.machine import PATIENCE_S, freeze, is_alive, is_busy, thaw
from harness.operations import holder, replies, script
from harness.proxy import Proxy

LAST = "float(bars.iloc[-1])"
FRAMES = {"bars": "bars"}
MARK = "# delayed"
ATTEMPTS = 20


class Scene:
    """A worker behind a proxy, and a queue that reaches Redis directly."""

    def __init__(self, queue, proxy, worker):
        self.queue, self.proxy, self.worker = queue, proxy, worker

    def put(self, value):
        self.queue.put_frame("bars", pd.Series([value]))

    @contextlib.contextmanager
    def prepared(self, code, **fields):
        """Gives a job that is not yet admitted, and the cell that took it, which may have ended.

        A worker that has a call in flight gives no head start, so this may take another job.
        """
        self.put(1.0)
        for _ in range(ATTEMPTS):
            for _ in range(2):
                self.queue.value(LAST, frames=FRAMES)
            wait_for(self._has_only_spares, "earlier cells to end")
            spares = self.worker.children()
            with self.proxy.delaying(MARK.encode()) as seen:
                job = self.queue.submit(f"{code}\n{MARK}", frames=FRAMES, id=secrets.token_hex(8), **fields)
                assert seen.wait(PATIENCE_S)
                if cell := self._taken(spares):
                    yield job, cell
                    return
            self.queue.reply(job)
        pytest.fail("no job was prepared during its admission")

    def _has_only_spares(self):
        """The zygote, and a spare for each slot."""
        return not self.worker.cells_with_a_frame() and len(self.worker.children()) == 3

    def _taken(self, spares):
        for _ in range(100):
            if cells := self.worker.cells_with_a_frame() or [pid for pid in spares if not is_alive(pid)]:
                return cells[0]
            time.sleep(0.01)
        return None


@contextlib.contextmanager
def set_scene(server):
    with Proxy(server) as proxy:
        queue = Queue(server)
        # The end of the tuning would replace the spares that a test is watching.
        with Worker(Queue(server, queue.name, proxy.url), "--lease", 600, "--no-tuning") as worker:
            yield Scene(queue, proxy, worker)


@pytest.fixture(scope="module")
def scene(server):
    with set_scene(server) as scene:
        yield scene


def test_no_code_runs_before_the_claim_and_the_wait_is_not_charged(scene):
    with scene.prepared("bars.to_csv('ran.csv')", limits={"wall_s": 1.5}) as (job, cell):
        time.sleep(1.6)
        assert is_alive(cell) and not list(scene.worker.scratch.rglob("ran.csv"))
    reply = scene.queue.reply(job)
    assert (reply["status"], reply["attempt"], list(reply["artifacts"])) == ("ok", 1, ["ran.csv"])
    assert reply["usage"]["run_ms"] < 1500


def test_a_frame_put_meanwhile_is_the_one_that_runs(scene):
    with scene.prepared(LAST) as (job, _):
        scene.put(2.0)
    assert scene.queue.reply(job)["value"] == 2.0


def test_a_job_cancelled_meanwhile_frees_its_slot(scene):
    with scene.prepared(LAST) as (job, _):
        script(scene.queue, "cancel", job["run"], job["id"], "")
    assert scene.queue.reply(job)["status"] == "cancelled"
    wait_for(lambda: not scene.worker.cells_with_a_frame(), "the prepared cell to end")
    assert scene.queue.value("2") == 2 and replies(scene.queue, job) == []


@pytest.mark.parametrize(("code", "status"), [("import os", "rejected"), ("1 +", "error")])
def test_an_ending_before_the_claim_waits_for_it(scene, code, status):
    with scene.prepared(code) as (job, _):
        assert replies(scene.queue, job) == []
    reply = scene.queue.reply(job)
    assert (reply["status"], reply["attempt"], reply["error"]["line"]) == (status, 1, 1)


def test_a_cell_that_dies_before_the_claim_is_replaced(scene):
    with scene.prepared(LAST) as (job, cell):
        os.kill(cell, signal.SIGKILL)
        wait_for(lambda: set(scene.worker.cells_with_a_frame()) - {cell}, "another cell to take the job")
    reply = scene.queue.reply(job)
    assert (reply["value"], reply["attempt"]) == (1.0, 1)


def test_a_cell_that_dies_just_before_the_claim_is_replaced(scene):
    """The worker stands still, so that it wakes to the claim and the death at once."""
    with scene.prepared(LAST) as (job, cell):
        wait_for(lambda: not is_busy(cell), "the cell to wait for its claim")
        freeze(scene.worker.pid)
    try:
        holder(scene.queue, job)
        os.kill(cell, signal.SIGKILL)
        wait_for(lambda: not is_alive(cell), "the cell to die")
    finally:
        thaw(scene.worker.pid)
    reply = scene.queue.reply(job)
    assert (reply["value"], reply["attempt"]) == (1.0, 1)


def test_a_worker_that_stops_meanwhile_leaves_the_job_to_another(server):
    with set_scene(server) as scene:
        with scene.prepared(LAST) as (job, cell):
            scene.worker.process.terminate()
            wait_for(lambda: not is_alive(cell), "the prepared cell to end")
        assert scene.worker.process.wait(PATIENCE_S) == 0
    with Worker(scene.queue):
        reply = scene.queue.reply(job)
    assert (reply["value"], reply["attempt"]) == (1.0, 1)
