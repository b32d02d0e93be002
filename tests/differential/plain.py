"""Runs programs in plain Python, each in a fork of this interpreter and a folder of its own.

A line of stdin is a JSON `[code, seed]`, and a line of stdout its outcome. It uses nothing of paddock's.
"""

import contextlib
import gc
import importlib
import json
import linecache
import os
import random
import signal
import sys
import tempfile
import traceback
import types
import zoneinfo
from pathlib import Path

import numpy as np

CPU_S, WALL_S = 2, 120
FILENAME = "<job>"
PRELOADED = """
    pandas scipy.stats scipy.signal scipy.io statsmodels.api sklearn.datasets sklearn.ensemble sklearn.cluster
    sklearn.linear_model matplotlib.pyplot matplotlib.backends.backend_agg
""".split()  # noqa: SIM905
OUTWARD = (
    "socket.", "urllib.", "subprocess.", "webbrowser.", "os.system", "os.exec", "os.fork", "os.posix_spawn",
    "os.spawn", "os.kill", "os.chdir", "os.link", "os.symlink",
)  # fmt: skip
LISTING = {"os.listdir", "os.scandir"}
CHANGING = {
    "os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.truncate", "os.chmod", "os.chown", "os.utime",
    "shutil.rmtree", "sqlite3.connect",
}  # fmt: skip
# Python's own installation, and what the libraries look up about the host.
READABLE = [
    os.path.realpath(path)
    for path in (
        *sys.path, sys.prefix, *zoneinfo.TZPATH, "/usr/share", "/etc/localtime", "/etc/mime.types",
        "/dev/null", "/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu",
    )
]  # fmt: skip


def keep_inside(folder):
    """Refuses the network, other processes, and every path but `folder` and, to read, the installation."""
    readable = [folder, *READABLE, os.path.realpath("/proc/self/maps")]

    def check(path, allowed):
        if isinstance(path, str | bytes | os.PathLike):
            real = Path(os.path.realpath(os.fsdecode(path)))
            if not any(map(real.is_relative_to, allowed)):
                raise PermissionError(f"outside the example's folder: {real}")

    def hook(event, args):
        if event.startswith(OUTWARD):
            raise PermissionError(f"outside the example's process: {event}")
        if event == "open":
            writes = args[2] & (os.O_ACCMODE | os.O_CREAT | os.O_TRUNC)
            check(args[0], [folder] if writes else readable)
        elif event in LISTING:
            check(args[0], readable)
        elif event in CHANGING:
            for path in args[:2]:
                check(path, [folder])

    sys.addaudithook(hook)


def execute(code, seed, folder):
    os.chdir(folder)
    tempfile.tempdir = folder
    signal.setitimer(signal.ITIMER_PROF, CPU_S)
    signal.alarm(WALL_S)
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    linecache.cache[FILENAME] = (len(code), None, code.splitlines(keepends=True), FILENAME)
    random.seed(seed)
    np.random.seed(seed)
    keep_inside(folder)
    exec(compile(code, FILENAME, "exec"), vars(main))


def run(code, seed):
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        if (pid := os.fork()) == 0:
            try:
                for fd, source in enumerate(
                    [os.open(os.devnull, os.O_RDONLY), stdout.fileno(), stderr.fileno()]
                ):
                    os.dup2(source, fd)
                execute(code, seed, os.path.realpath(folder))
                os._exit(0)
            except BaseException as error:
                print(*traceback.format_exception_only(error), file=sys.stderr)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        outcome = {"status": {0: "ok", -signal.SIGPROF: "slow", -signal.SIGALRM: "slow"}.get(status, "error")}
        for name, file in (("stdout", stdout), ("stderr", stderr)):
            file.seek(0)
            outcome[name] = file.read().decode(errors="replace")
        return outcome


def serve():
    for name in PRELOADED:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(pyplot.figure())  # loads the backend
        pyplot.show = lambda *args, **options: pyplot.close("all")  # as when someone closes the windows
    sys.dont_write_bytecode = True
    gc.freeze()
    for line in sys.stdin:
        print(json.dumps(run(*json.loads(line))))


if __name__ == "__main__":
    __name__ = "plain"  # or deprecations that point past the example, at this file, would be shown
    serve()
