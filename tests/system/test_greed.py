"""Floods of text, threads, nameless files and changed frames all count against a job, and only against it."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness import BUILD, PADDOCK, Queue, Worker
from harness.operations import GATED, gates, open_gates
from harness.scarcity import PidsCgroup

UNUSED_UID = 61_804
THREAD_HOG = """\
import threading, time
while True:
    try:
        threading.Thread(target=time.sleep, args=[99], daemon=True).start()
    except BaseException:
        pass
"""
TOGETHER = """\
import threading
barrier = threading.Barrier({0} + 1)
for _ in range({0}):
    threading.Thread(target=barrier.wait).start()
barrier.wait()
'met'
"""
FILES = """\
import ctypes, os, tempfile, time
def written(file, mb=3):
    file.write(bytes(mb * 2**20))
    file.flush()
    return file
def unlinked():
    file = open('gone', 'w+b')
    os.unlink('gone')
    return written(file)
def replaced():
    file = open('same', 'w+b')
    open('other', 'w').close()
    os.replace('other', 'same')
    return written(file)
def nameless():
    return written(tempfile.TemporaryFile(dir='.'))
def mapped(file=None):
    with file or nameless() as file:
        size, start = ctypes.c_size_t(3 * 2**20), ctypes.c_long(0)
        assert ctypes.CDLL(None).mmap(None, size, 1, 1, file.fileno(), start) != -1
"""


@pytest.fixture(scope="module")
def small(server):
    """Has a policy `small`. Its worker is not root, since root sees more of a cell in /proc."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        policy = {"v": 1, "extends": "research", "scan": False, "whitelist": False}
        (folder / "small.json").write_text(json.dumps(policy | {"scratch_mb": 8, "threads": 5}))
        options = {"binary": PADDOCK}
        if os.geteuid() == 0:
            for part in "bin", "lib":
                shutil.copytree(BUILD / part, folder / part)
            options = {"binary": folder / "bin/paddock", "user": UNUSED_UID, "group": UNUSED_UID}
        queue = Queue(server)
        with Worker(queue, "--policies", folder / "small.json", **options) as queue.worker:
            yield queue
    for chart_cache in Path("/var/tmp").glob(f"paddock-{UNUSED_UID}-*"):
        shutil.rmtree(chart_cache)


def is_in(pid, folder):
    try:
        return os.readlink(f"/proc/{pid}/cwd") == str(folder)
    except OSError:
        return False


def ending(reply):
    return reply["status"], [event["subject"] for event in reply["events"]]


def test_ten_floods_cost_redis_little(small):
    jobs = [small.submit("while True: print('x' * 10000)") for _ in range(10)]
    assert [ending(small.reply(job)) for job in jobs[-1:]] == [("limit", ["output_mb=50"])]
    replies = [small.raw_reply(job) for job in jobs[:-1]]
    assert all(len(reply) < 40_000 for reply in replies)
    # By default Redis estimates a hash's size from five of its fields.
    sizes = [small.redis.memory_usage(key, samples=0) or 0 for key in small.redis.scan_iter(small.key("*"))]
    assert sum(sizes) < 2**21


def test_a_flood_keeps_its_head_and_tail_and_counts_the_rest(small):
    reply = small.run("for n in range(10**9): print(f'{n:07}', 'é' * 45)", limits={"output_mb": 1})
    head, count, tail = re.split(
        r"\n\[\.\.\. (\d+) bytes of printed text left out \.\.\.\]\n", reply["stdout"]
    )
    printed = "".join(f"{n:07} {'é' * 45}\n" for n in range(11_000)).encode()[: 2**20]
    assert head.encode() == printed[: len(head.encode())]
    assert tail == printed[len(head.encode()) + int(count) :].decode(errors="replace")
    assert 16_000 < len(head.encode()) < 17_000
    assert 16_000 < len(tail.encode()) < 17_000


def test_a_flood_that_meets_another_limit_is_shortened_but_an_ok_job_keeps_all(small):
    flood = "print('x' * 2_000_000)\nprint('last')\n"
    assert small.run(flood)["stdout"] == "x" * 2_000_000 + "\nlast\n"
    reply = small.run(flood + "np.ones(10**10)")
    assert (reply["status"], reply["stdout"][-7:]) == ("limit", "x\nlast\n")
    assert len(reply["stdout"]) < 40_000


def test_the_thread_limit_is_exact_and_cannot_be_caught(small):
    assert small.value(TOGETHER.format(4), policy="small") == "met"
    assert ending(small.run(TOGETHER.format(5), policy="small")) == ("limit", ["threads=5"])
    reply = small.run(THREAD_HOG)
    assert ending(reply) == ("limit", ["threads=240"])
    assert (reply["error"]["type"], reply["error"]["line"]) == ("ThreadLimit", 4)


def test_threads_that_bypass_the_cells_own_check_are_counted(small):
    code = """\
import ctypes, time
libc = ctypes.CDLL('libc.so.6')
for _ in range(6):
    libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
time.sleep(99)
"""
    reply = small.run(code, policy="small")
    assert ending(reply) == ("limit", ["threads=5"])
    assert reply["error"]["message"] == "the job had more than its 5 threads"


def test_under_pids_max_a_thread_hog_ends_and_its_neighbours_go_on(queue):
    with PidsCgroup(115) as cgroup, Worker(queue, preexec_fn=cgroup.enter) as worker:
        assert ending(queue.run(THREAD_HOG)) == ("limit", ["threads=42"])
        jobs = [queue.submit(code) for code in [THREAD_HOG, TOGETHER.format(8), TOGETHER.format(8)] * 4]
        replies = [queue.reply(job) for job in jobs]
        assert [reply["status"] for reply in replies] == ["limit", "ok", "ok"] * 4
        assert {reply["attempt"] for reply in replies} == {1}
        assert "worker.few_threads" in worker.log()

        # The worker does not know of this, as it would not of a limit outside its container. It is below
        # the job's own 42, so the host refuses first however few spares there are.
        cgroup.limit(40)
        reply = queue.run(THREAD_HOG)
        assert (reply["status"], reply["error"]["type"]) == ("limit", "ThreadLimit")
        assert "the host refused" in reply["error"]["message"]
        assert queue.value(TOGETHER.format(8)) == "met"


@pytest.mark.parametrize("kind", ["unlinked", "replaced", "nameless", "mapped"])
def test_files_with_no_name_count_towards_scratch_mb(small, kind):
    code = FILES + f"kept = [{kind}() for _ in range(3)]\ntime.sleep(99)"
    assert ending(small.run(code, policy="small")) == ("limit", ["scratch"])


def test_a_file_counts_once_and_only_while_it_is_kept(small):
    code = """
for _ in range(5):
    nameless().close()
kept = [nameless(), nameless()]
copies = [os.dup(file.fileno()) for file in kept]
mapped(open(copies[0], 'rb'))
time.sleep(0.5)
"""
    assert ending(small.run(FILES + code, policy="small")) == ("ok", [])


def test_the_supervisor_can_see_into_a_cell_but_another_cell_cannot(small):
    neighbour = small.submit(GATED)
    (gate,) = gates(small.worker)
    (pid,) = [pid for pid in small.worker.children() if is_in(pid, gate.parent)]
    assert int(Path(f"/proc/{pid}/coredump_filter").read_text(), 16) == 0
    for attempt in f"os.readlink('/proc/{pid}/fd/0')", f"open('/proc/{pid}/mem', 'rb')":
        assert small.run(f"import os\n{attempt}", policy="small")["error"]["type"] == "PermissionError"
    open_gates(small.worker)
    assert small.reply(neighbour)["status"] == "ok"


def test_a_job_cannot_make_a_file_in_memory(small):
    number = {"x86_64": 319, "aarch64": 279}[os.uname().machine]
    code = f"import ctypes\nctypes.CDLL(None).syscall({number}, b'file', 0)"
    assert small.value(code, policy="small") == -1


def test_pages_written_in_a_frame_count_towards_the_memory_limit(small):
    small.put_frame("wide", pd.DataFrame({"x": np.ones(48 * 2**17)}))
    fields = {"frames": {"data": "wide"}, "limits": {"memory_mb": 20}}
    write = "x = data['x'].to_numpy()\nx.flags.writeable = True\nx[:{} * 2**17] = 2\nfloat(x.sum())"
    assert small.value(write.format(8), **fields) == 56 * 2**17
    for after in "", "\nimport time\ntime.sleep(99)":
        reply = small.run(write.format(48) + after, **fields)
        assert (*ending(reply), reply["value"]) == ("limit", ["memory_mb=20"], None)


def test_what_it_takes_to_open_a_frame_does_not_count(small):
    small.put_frame("words", pd.Series([f"word {n}" for n in range(500_000)], dtype=object))
    assert small.value("len(data)", frames={"data": "words"}, limits={"memory_mb": 16}) == 500_000
