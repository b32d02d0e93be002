"""What keeps a chain's cells from forking, from one another, and from other runs: the kernel's layer alone.

test_confinement.py also runs its attempts in continued jobs.
"""

import contextlib
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
from errno import EACCES, ENOENT, ENOSYS, EPERM
from pathlib import Path

import msgpack
import pytest

from harness import Worker, is_alive, wait_for
from harness.kernel import CLONE, KILL, SECCOMP
from harness.machine import PATIENCE_S, find
from harness.operations import GATED
from harness.overreach import PRELUDE, errnos
from harness.steps import gates, peek, resumed, step, submit_step, watched_worker

RESULT = 14  # of `enum cell_message` in worker/messages.h
# The flags with which a frozen cell forks when it is asked.
FORK = (
    f"c('syscall', {CLONE}, 0x1208011, 0, ctypes.create_string_buffer(8), ctypes.create_string_buffer(8), 0)"
)
# As a sixth argument, this takes a call past the cell's own signal handler and straight to the kernel.
SIGNAL_PASS = 0x70616464736967


@pytest.fixture(scope="module")
def bare(server, tmp_path_factory):
    policy = tmp_path_factory.mktemp("policies") / "bare.json"
    switches = {"scan": False, "whitelist": False, "preload_on_demand": []}
    policy.write_text(json.dumps({"v": 1, "name": "research", "extends": "research"} | switches))
    with watched_worker(server, "--policies", policy) as queue:
        yield queue


def outcomes(queue, after, *statements, **names):
    return [int(word) for word in step(queue, errnos(*statements, **names), after)["stdout"].split()]


def test_a_step_cannot_fork_as_its_checkpoint_does_nor_get_a_listener(bare):
    forks = f"{FORK} or os._exit(0)"
    listens = f"c('syscall', {SECCOMP}, 2, 0, ctypes.c_char_p({struct.pack('I', 0x7FC00000)!r}))"
    for after in (None, step(bare, "1")):
        assert outcomes(bare, after, forks, listens) == [EPERM, ENOSYS]
    # The control's fork becomes a child of the process above it, which is there for that.
    inner = [sys.executable, "-I", "-S", "-c", errnos(forks, listens)]
    control = [
        sys.executable,
        "-I",
        "-S",
        "-c",
        f"import os, subprocess\nsubprocess.run({inner!r})\nos.wait()",
    ]
    assert subprocess.run(control, capture_output=True, timeout=PATIENCE_S).stdout.split() == [b"0", b"0"]


def test_a_step_cannot_signal_its_checkpoint_or_another_branch(bare):
    root = step(bare, "import os\nos.getpid()")
    sibling = submit_step(bare, "os.mkdir(f'pid-{os.getpid()}')\n" + GATED, root)
    (gate,) = gates(bare.worker)
    (marker,) = gate.parent.glob("pid-*")
    past_handler = f"c('syscall', {KILL}, {{}}, 0, 0, 0, 0, {SIGNAL_PASS})"
    for pid in (root["value"], int(marker.name[4:]), 0):
        assert outcomes(bare, root, f"os.kill({pid}, 0)", past_handler.format(pid)) == [EPERM, EPERM]
    assert outcomes(bare, root, "os.kill(os.getpid(), 0)", past_handler.format("os.getpid()")) == [0, 0]
    gate.unlink()
    assert bare.reply(sibling)["status"] == "ok"


def test_a_step_cannot_list_or_change_its_familys_folder_nor_reach_its_checkpoints_files(bare):
    root = step(bare, "import os\nopen('frozen-notes', 'w').write('x' * 17 * 2**20)\nos.getpid()")
    (saved,) = find(bare.worker.scratch, "**/frozen-notes")
    attempts = [
        "os.listdir('..')",
        "open('../left-for-a-sibling', 'w')",
        "os.mkdir('../left-for-a-sibling')",
        "os.rename(os.readlink('/proc/self/cwd'), '../hidden')",
        f"open('{saved}', 'a')",
        f"open('/./proc/{root['value']}/cwd/frozen-notes', 'a')",
    ]
    assert outcomes(bare, root, *attempts, "open('frozen-notes', 'a')") == [EACCES] * len(attempts) + [0]


def test_another_chains_folder_and_streams_are_out_of_reach_whatever_the_path(bare):
    theirs = submit_step(
        bare, "import os\nos.mkdir(f'pid-{os.getpid()}')\n" + GATED, step(bare, "1", run="other")
    )
    (gate,) = gates(bare.worker)
    (marker,) = gate.parent.glob("pid-*")
    pid = marker.name[4:]
    attempts = [f"open('/.{gate}')", f"open('/./proc/{pid}/cwd/gate')", f"open('/./proc/{pid}/fd/1', 'w')"]
    assert outcomes(bare, step(bare, "1"), *attempts, "open('gate')") == [EACCES] * 3 + [ENOENT]
    gate.unlink()
    assert bare.reply(theirs)["status"] == "ok"


def test_a_frozen_cell_is_stopped_and_one_that_wakes_itself_is_evicted(bare):
    resting = step(bare, "import os\nos.getpid()")["value"]
    wait_for(lambda: "State:\tT" in Path(f"/proc/{resting}/status").read_text(), "the cell to stop")
    restless = step(bare, waking_by_timer() + forged_result() + "\nwhile True: pass")
    wait_for(lambda: not is_alive(int(restless["stdout"])), "the worker to kill it")
    assert is_alive(resting)


def forged_result():
    result = msgpack.packb({"ending": "ok"})
    return f"\nprint(os.getpid())\nos.write(3, {struct.pack('=II', RESULT, len(result)) + result!r})"


def waking_by_timer():
    return f"""{PRELUDE}
import struct
timer = ctypes.c_void_p()
c('timer_create', 1, struct.pack('Pii48x', 0, signal.SIGCONT, 0), ctypes.byref(timer))
c('timer_settime', timer, 0, struct.pack('4l', 0, 10**7, 0, 10**7), None)
"""


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("strace"), reason="it takes root and strace")
def test_a_fork_that_is_stopped_as_it_announces_itself_dies_with_the_worker(queue):
    """strace holds each prctl call of the checkpoint's forks for two seconds before the kernel sees it."""

    def announcing():
        for pid in worker.children():
            with contextlib.suppress(OSError):
                arguments = Path(f"/proc/{pid}/syscall").read_text().split()[1:6]
                if arguments[:4] == ["0x1", "0x9", "0x0", "0x0"] and arguments[4] != "0x0":
                    yield pid

    with Worker(queue, slots=1) as worker:
        root = step(queue, "import os\nos.getpid()", policy="script")
        status = Path(f"/proc/{root['value']}/status")
        delay = ["-e", "trace=prctl", "-e", "inject=prctl:delay_enter=2000000"]
        with subprocess.Popen(["strace", "-f", "-o", os.devnull, "-p", str(root["value"]), *delay]) as tracer:
            try:
                wait_for(lambda: f"TracerPid:\t{tracer.pid}\n" in status.read_text(), "strace to attach")
                earlier = set(announcing())
                for _ in range(2):  # The first may find a spare.
                    submit_step(queue, "1", root, checkpoint=False)
                fork = min(wait_for(lambda: set(announcing()) - earlier, "a fork to announce itself"))
                os.kill(fork, signal.SIGSTOP)
                worker.kill()
                wait_for(lambda: not is_alive(fork), "the fork to die")
            finally:
                tracer.kill()


def test_a_fork_that_never_shows_itself_is_killed_and_the_job_is_served_by_replay(bare, tmp_path):
    """The checkpoint takes over its own socket, and answers the request to fork with a silent process."""
    silent = f"""{forged_result()}
_, fds, _, _ = socket.recv_fds(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, 3), 64, 3)
if {FORK} == 0:
    c('prctl', 15, b'silent-fork')
for fd in fds:
    os.close(fd)
while True:
    signal.pause()
"""
    code = f"{PRELUDE}\nx = 7\nif not os.path.exists('{tmp_path}/again'):\n    exec({silent!r})"
    root = step(bare, code)
    (tmp_path / "again").touch()
    reply = step(bare, "x", root)
    assert (reply["value"], resumed(reply)) == (7, "replay")

    def family():
        pids = []
        for pid in bare.worker.children():
            with contextlib.suppress(ProcessLookupError):
                pids += [pid] * (os.getpgid(pid) == int(root["stdout"]))
        return pids

    wait_for(lambda: not family(), "the whole family to be killed")
    assert peek(bare, "x", reply) == 7
