"""A fault of the host puts the job back, fails /readyz, is logged, and stops claims until it clears."""

import json
import re
import resource
import subprocess
import textwrap

import numpy as np
import pandas as pd
import pytest

from harness import Worker, wait_for
from harness.machine import program
from harness.operations import GATED, gates, open_gates, replies, wait_until
from harness.scarcity import PidsCgroup, fill, small_disk
from harness.web import fetch

HTTP = ("--http", "127.0.0.1:0")
WRITE = """\
import pathlib
file = pathlib.Path('out')
size = file.write_bytes(bytes({} * 2**20))
file.unlink()
size
"""
# Stands in for a kernel that is short of buffers, for messages of the kind CELL_JOB only.
FAILING_SENDMSG = """
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
    if (*(int *)message->msg_iov[0].iov_base == 8 && access(SWITCH, F_OK) == 0) {
        errno = ENOBUFS;
        return -1;
    }
    return syscall(SYS_sendmsg, fd, message, flags);
}
"""


def readiness(worker):
    answer = fetch(re.search(r"http://\S+/(?=metrics)", worker.log())[0] + "readyz")
    return answer.status, answer.body.decode()


def assert_paused(queue, worker, jobs, cause):
    worker.wait_for_log("host.fault")
    wait_until(queue, waiting=len(jobs), running=0)
    status, why = readiness(worker)
    assert status == 503
    assert cause in why
    assert not any(replies(queue, job) for job in jobs)


def assert_recovers(queue, worker, jobs):
    answers = [queue.reply(job) for job in jobs]
    assert [(reply["status"], reply["attempt"]) for reply in answers] == [("ok", 1)] * len(jobs)
    assert "host.recovered" in worker.log()
    assert readiness(worker)[0] == 200


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", 16) as folder:
        yield folder


def test_a_full_scratch_disk(queue, disk):
    with Worker(queue, *HTTP, "--scratch-dir", disk, slots=1) as worker:
        first = queue.submit(GATED + WRITE.format(1))
        worker.scratch = disk
        gates(worker)
        filler = fill(disk)
        others = [queue.submit(WRITE.format(1)) for _ in range(5)]
        open_gates(worker)
        assert_paused(queue, worker, [first, *others], "the scratch disk is full")
        assert worker.log().count("job.requeued") == 1
        filler.unlink()
        open_gates(worker)
        assert_recovers(queue, worker, [first, *others])


def test_a_nearly_full_disk_is_a_fault_once_a_job_needs_more(queue, disk):
    filler = fill(disk, leave_mb=2)
    with Worker(queue, *HTTP, "--scratch-dir", disk, slots=1) as worker:
        assert queue.run(WRITE.format(1))["status"] == "ok"
        job = queue.submit(WRITE.format(4))
        worker.wait_for_log("job.requeued")
        assert_paused(queue, worker, [job], "the scratch disk is full")
        filler.unlink()
        assert_recovers(queue, worker, [job])


def test_a_job_cannot_pass_its_own_failure_off_as_the_hosts(queue, disk):
    with Worker(queue, "--scratch-dir", disk, slots=1) as worker:
        assert queue.run("raise OSError(28, 'No space left on device')")["status"] == "error"
        reply = queue.run(WRITE.format(20))
        assert (reply["status"], reply["events"][0]["subject"]) == ("limit", "scratch")
        assert "job.requeued" not in worker.log()

        # A deleted file that is only in a socket's buffer is one that the supervisor cannot attribute.
        hidden = """\
socket = pd.io.common.os.sys.modules['socket']
import pathlib
ends = socket.socketpair()
with pathlib.Path('hidden').open('wb', buffering=0) as file:
    pathlib.Path('hidden').unlink()
    socket.send_fds(ends[0], [b'x'], [file.fileno()])
    while True:
        file.write(bytes(2**20))
"""
        assert queue.run(hidden)["status"] in ("error", "limit")
        assert 1 <= worker.log().count("job.requeued") <= 5
        assert queue.value("6 * 7") == 42


def test_a_full_frame_cache(queue, disk, tmp_path):
    for name, megabytes in ("fits", 4), ("huge", 20):
        queue.put_frame(name, pd.Series(np.ones(megabytes * 2**17)))
    with (
        small_disk(tmp_path / "shm", 16) as shm,
        Worker(queue, *HTTP, "--scratch-dir", disk, "--cache-dir", shm, slots=1) as worker,
    ):
        assert queue.run("1", frames={"data": "huge"})["status"] == "limit"
        assert "host.fault" not in worker.log()
        fill(disk, leave_mb=1)
        filler = fill(shm)
        job = queue.submit("len(data)", frames={"data": "fits"})
        assert_paused(queue, worker, [job], "no room for 4.0 MB")
        filler.unlink()
        assert_recovers(queue, worker, [job])


@pytest.mark.parametrize("linger_s", [0, 1], ids=["fails-at-once", "fails-after-room-is-made"])
def test_spilled_frames_give_way_to_jobs_files(queue, disk, linger_s):
    write = textwrap.indent(WRITE.format(4), " ")
    code = f"import time\ntry:\n{write}except OSError:\n time.sleep({linger_s})\n raise\nsize"
    queue.put_frame("spilled", pd.Series(np.ones(14 * 2**17)))
    with Worker(queue, "--scratch-dir", disk, "--cache-mb", 1, slots=1):
        assert queue.value("len(data)", frames={"data": "spilled"}) == 14 * 2**17
        assert queue.value(code) == 4 * 2**20


def test_no_descriptors(queue):
    queue.put_frame("prices", pd.Series([1.0, 2.0]))
    with Worker(queue, *HTTP, slots=1) as worker:
        assert queue.value("1") == 1
        usual = resource.prlimit(worker.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(worker.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
        job = queue.submit("prices.sum()", frames={"prices": "prices"})
        worker.wait_for_log("host.fault")
        wait_until(queue, waiting=1, running=0)
        assert re.search("host.fault.*(out of file descriptors|Too many open files)", worker.log())
        resource.prlimit(worker.pid, resource.RLIMIT_NOFILE, usual)
        assert_recovers(queue, worker, [job])


def test_forks_that_fail(queue):
    flags = (*HTTP, "--no-tuning")  # The end of the tuning would replace the spare.
    with PidsCgroup("max") as cgroup, Worker(queue, *flags, slots=1, preexec_fn=cgroup.enter) as worker:
        worker.wait_for_cells(1)
        cgroup.limit(1)
        spare_user, job = queue.submit("1"), queue.submit("2")
        assert queue.reply(spare_user)["status"] == "ok"
        assert_paused(queue, worker, [job], "")
        wait_for(lambda: "pids.max" in readiness(worker)[1], "the worker to name the cause")
        assert cgroup.refusals() > 0
        cgroup.limit("max")
        assert_recovers(queue, worker, [job])


def test_a_hand_over_that_keeps_failing(queue, tmp_path):
    switch, library = tmp_path / "failing", tmp_path / "sendmsg.so"
    command = [program("cc"), "-shared", "-fPIC", f'-DSWITCH="{switch}"', "-xc", "-", "-o", library]
    subprocess.run(command, input=FAILING_SENDMSG, text=True, check=True)
    switch.touch()
    env = {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    with Worker(queue, *HTTP, slots=1, env=env) as worker:
        job = queue.submit("1")
        worker.wait_for_log("job.requeued")
        assert "cannot hand a job to a cell: No buffer space available" in worker.log()
        switch.unlink()
        assert_recovers(queue, worker, [job])


def test_the_larger_zygote_is_tried_again_after_a_failed_start(queue, tmp_path):
    broken = tmp_path / "broken"
    broken.touch()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/heavy.py").write_text(
        f"import os\nif os.path.exists({str(broken)!r}):\n    os._exit(1)\n"
    )
    policy = {"v": 1, "extends": "research", "python_path": ["lib"], "preload_on_demand": ["heavy"]}
    (tmp_path / "research.json").write_text(json.dumps(policy))
    preloaded = "'heavy' in pd.io.common.os.sys.modules"
    with Worker(queue, "--policies", tmp_path / "research.json", slots=1) as worker:
        assert queue.value(preloaded) is False
        assert "zygote.lean_only" in worker.log()
        broken.unlink()
        wait_for(lambda: queue.value(preloaded), "the larger zygote to serve a job")
