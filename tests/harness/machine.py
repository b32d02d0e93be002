"""Where things are, and small facts about processes."""

import atexit
import glob
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
BUILD = Path(
    os.environ.get("PADDOCK_BUILD") or ROOT / "build" / ("debian" if sys.prefix == "/usr" else "conda")
)
PADDOCK = BUILD / "bin" / "paddock"
PATIENCE_S = 60


def shared(relative):
    """A file of the shared test inputs. Skips the test where they are absent."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent")
    return path


def program(name):
    """A program of this toolchain, or else of the host. Skips the test where there is none."""
    found = shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    return found or pytest.skip(f"{name} is not installed")


def environment(extra=None):
    """This process's environment without paddock's settings, which could aim a test at someone's Redis."""
    return {k: v for k, v in os.environ.items() if not k.startswith("PADDOCK_")} | (extra or {})


def cli(*words, env=None, text=True, timeout=PATIENCE_S, **options):
    """Runs the built binary and captures its output."""
    command = [PADDOCK, *map(str, words)]
    return subprocess.run(
        command, env=environment(env), capture_output=True, text=text, timeout=timeout, **options
    )


def wait_for(condition, what="the condition", timeout=PATIENCE_S):
    """Polls until `condition()` is true, and returns what it gave."""
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.01)
    return found


def free_port():
    """It stays bound here, so the kernel gives it to no one else. A server with SO_REUSEADDR can listen."""
    claim = socket.socket()
    atexit.register(claim.close)
    claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    claim.bind(("127.0.0.1", 0))
    return claim.getsockname()[1]


def find(folder, pattern):
    """Unlike Path.glob in Python 3.11, this passes over folders that vanish meanwhile."""
    return [folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True)]


def _stat_fields(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None


def is_alive(pid):
    fields = _stat_fields(pid)
    return fields is not None and fields[0] != "Z"


def is_busy(pid):
    fields = _stat_fields(pid)
    return fields is not None and fields[0] != "S"


def freeze(pid):
    """Stops a process, and waits until it has stopped."""
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: _stat_fields(pid)[0] == "T", f"process {pid} to stop")


def thaw(pid):
    os.kill(pid, signal.SIGCONT)


def thread_count(pid):
    fields = _stat_fields(pid)
    return int(fields[17]) if fields else 0


def page_faults(pid):
    fields = _stat_fields(pid)
    return int(fields[7]) if fields else 0


def leads_session(pid):
    fields = _stat_fields(pid)
    return fields is not None and fields[0] != "Z" and int(fields[3]) == pid


def children(pid):
    """The processes whose parent is `pid`, zombies too."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [child for child in pids if (fields := _stat_fields(child)) and int(fields[1]) == pid]
