"""Small disks and cgroups that belong to one test. Where they cannot be made, the test is skipped."""

import contextlib
import errno
import secrets
import subprocess
from pathlib import Path

import pytest

from harness.machine import wait_for


@contextlib.contextmanager
def small_disk(folder, megabytes):
    """Mounts a tmpfs of that size on a new folder."""
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if subprocess.run(command, capture_output=True).returncode != 0:
        pytest.skip("this user cannot mount a tmpfs")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, leave_mb=0):
    """Fills a `small_disk` with one file, and gives its path."""
    filler = disk / "filler"
    with open(filler, "wb", buffering=0) as file:
        with pytest.raises(OSError, match=rf"\[Errno {errno.ENOSPC}\]"):
            for _ in range(256):
                file.write(bytes(2**20))
        file.truncate(file.tell() - leave_mb * 2**20)
    return filler


class PidsCgroup:
    """A new cgroup with a `pids.max`. Pass `enter` as a process's `preexec_fn`."""

    def __init__(self, most):
        groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        parent = f"pids{groups['pids']}" if "pids" in groups else groups.get("", "")
        self.path = Path(f"/sys/fs/cgroup/{parent}") / f"paddock-test-{secrets.token_hex(4)}"
        try:
            self.path.mkdir()
            self.limit(most)
        except OSError as error:
            with contextlib.suppress(OSError):
                self.path.rmdir()
            pytest.skip(f"cannot make a cgroup with pids.max: {error}")

    def limit(self, most):
        (self.path / "pids.max").write_text(str(most))

    def enter(self):
        (self.path / "cgroup.procs").write_text("0")

    def refusals(self):
        """How many forks and threads the limit has refused."""
        return int((self.path / "pids.events").read_text().split()[1])

    def __enter__(self):
        return self

    def __exit__(self, *details):
        wait_for(lambda: not (self.path / "cgroup.procs").read_text(), "the cgroup to empty")
        self.path.rmdir()
