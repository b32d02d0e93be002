"""A real `paddock worker` that belongs to one test."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from harness.machine import PADDOCK, PATIENCE_S, children, environment, is_alive, wait_for


class Worker:
    """Serves `queue`, with a frame cache and scratch folders of its own unless `flags` name others.

    Leaving its `with` block checks that it stops cleanly, and leaves no process and no file.
    """

    def __init__(self, queue, *flags, slots=2, env=None, wait=True, binary=PADDOCK, **popen):
        self.folder = Path(tempfile.mkdtemp(prefix="worker-"))
        self.folder.chmod(0o777)
        self.cache = self.folder / "cache"
        self.scratch = self.folder / "scratch"
        settings = {"PADDOCK_CACHE_DIR": str(self.cache), "PADDOCK_SCRATCH_DIR": str(self.scratch)}
        command = [binary, "worker", "--queue", queue.name, "--slots", str(slots), *map(str, flags)]
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(
                command,
                env=environment({"PADDOCK_REDIS": queue.url} | settings | (env or {})),
                stdin=subprocess.DEVNULL,
                stderr=log,
                **popen,
            )
        self.pid = self.process.pid
        self.killed = False
        if wait:
            try:
                self.wait_for_log("worker.ready")
            except BaseException:
                self.kill()
                raise

    def log(self):
        return (self.folder / "log").read_text()

    def wait_for_log(self, text):
        def logged():
            exited = self.process.poll() is not None
            found = text in self.log()
            assert found or not exited, f"the worker exited with {self.process.returncode}:\n{self.log()}"
            return found

        wait_for(logged, f"the worker to log {text!r}")

    def children(self):
        """Its zygotes and cells."""
        return children(self.pid)

    def wait_for_cells(self, count):
        """Gives their pids once just that many have greeted it, which makes it open their status files."""

        def greeted():
            pids = []
            for descriptor in Path(f"/proc/{self.pid}/fd").iterdir():
                with contextlib.suppress(FileNotFoundError):
                    pids += map(int, re.findall(r"^/proc/(\d+)/status", os.readlink(descriptor)))
            return len(pids) == count and pids

        return wait_for(greeted, f"the worker to have {count} cells")

    def cells_with_a_frame(self):
        """Those that have mapped a frame from its cache."""

        def has_frame(pid):
            with contextlib.suppress(OSError):
                return str(self.cache) in Path(f"/proc/{pid}/maps").read_text()

        return [pid for pid in self.children() if has_frame(pid)]

    def is_called(self, name):
        """A worker's name is its host, its process id and some random digits."""
        return name.split("-")[-2] == str(self.pid)

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def kill(self):
        self.killed = True
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Drains it, and returns its exit status."""
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, failure, *details):
        try:
            if failure:
                self.kill()
            elif not self.killed:
                self._check_clean_stop()
        finally:
            print(self.log()[-8000:])
            shutil.rmtree(self.folder, ignore_errors=True)

    def _check_clean_stop(self):
        processes = self.children()
        assert self.stop() == 0
        wait_for(lambda: not any(map(is_alive, processes)), "the worker's processes to end")
        assert not [*self.cache.rglob("*"), *self.scratch.rglob("*")]
