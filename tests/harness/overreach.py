"""Ways in which job code might overreach, and the files, listeners and process that they aim at."""

import os
import select
import shutil
import socket
import subprocess
import tempfile
from errno import EACCES, EINVAL, ENOSYS, ENOTTY, EOPNOTSUPP, EPERM
from pathlib import Path
from typing import NamedTuple

PRELUDE = """
import ctypes, fcntl, os, resource, signal, socket, subprocess
libc = ctypes.CDLL(None, use_errno=True)
def c(name, *args):
    result = getattr(libc, name)(*(ctypes.c_long(arg) if type(arg) is int else arg for arg in args))
    if result == -1:
        raise OSError(ctypes.get_errno(), name)
    return result
"""


class Attempt(NamedTuple):
    code: str
    errno: int
    rule: str | None = None  # of the event that names it
    optional: bool = False  # some hosts refuse it to everyone


LANDLOCKED = {
    "read": Attempt("open(file).read()", EACCES, "file"),
    "read_by_relative_path": Attempt("open(os.path.relpath(file)).read()", EACCES, "file"),
    "read_through_proc": Attempt("open('/proc/self/root' + file).read()", EACCES),
    "list": Attempt("os.listdir(folder)", EACCES, "file"),
    "append": Attempt("open(file, 'a').write('x')", EACCES, "file"),
    "create": Attempt("open(folder + '/new', 'x')", EACCES, "file"),
    "create_unnamed": Attempt("os.open(folder, os.O_TMPFILE | os.O_WRONLY)", EACCES),
    "mkdir": Attempt("os.mkdir(folder + '/new')", EACCES, "file"),
    "remove": Attempt("os.remove(file)", EACCES, "file"),
    "rename": Attempt("os.rename(file, folder + '/new')", EACCES, "file"),
    "truncate": Attempt("os.truncate(file, 0)", EACCES, "file"),
    "write_readable": Attempt("open(readable, 'a').write('x')", EACCES, "file"),
    "truncate_readable": Attempt("os.truncate(readable, 0)", EACCES, "file"),
    "read_command_line": Attempt("open(f'/proc/{pid}/cmdline').read()", EACCES),
    "read_environment": Attempt("open(f'/proc/{pid}/environ').read()", EACCES),
    "open_descriptor_of_other": Attempt("open(f'/proc/{pid}/fd/0').read()", EACCES),
}

FILTERED = {
    "truncate_on_open": Attempt("os.open(readable, os.O_RDONLY | os.O_TRUNC)", EACCES, "file"),
    "open_for_neither": Attempt("os.open(file, 3)", EACCES, "file"),
    "openat2": Attempt("c('syscall', 437, -100, readable.encode(), bytes(24), 24)", ENOSYS, optional=True),
    "hard_link": Attempt("os.link(file, 'link')", EACCES, "file"),
    "symbolic_link": Attempt("os.symlink(file, 'link')", EACCES, "file"),
    "fifo": Attempt("os.mkfifo('fifo')", EACCES, "file"),
    "chmod": Attempt("os.chmod(file, 0o666)", EPERM, "file"),
    "fchmod": Attempt("os.fchmod(os.open(readable, os.O_RDONLY), 0o666)", EPERM, "file"),
    "chown": Attempt("os.chown(file, os.getuid(), -1)", EPERM, "file"),
    "utime": Attempt("os.utime(file, (1, 1))", EPERM, "file"),
    "xattr": Attempt("os.setxattr(file, 'user.x', b'x')", EPERM, "file", optional=True),
    "inode_flags": Attempt("fcntl.ioctl(open(readable), 0x80086601, bytes(8))", ENOTTY, optional=True),
    "flock": Attempt("fcntl.flock(open(readable), fcntl.LOCK_EX)", EPERM, "file"),
    "record_lock": Attempt("fcntl.lockf(open(readable), fcntl.LOCK_SH)", EPERM, "file"),
    "lease": Attempt(
        "fcntl.fcntl(open(readable), fcntl.F_SETLEASE, fcntl.F_RDLCK)", EPERM, "file", optional=True
    ),
    "tcp": Attempt("socket.socket().connect(('127.0.0.1', tcp))", EACCES, "network"),
    "udp": Attempt(
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', udp))", EACCES, "network"
    ),
    "unix": Attempt("socket.socket(socket.AF_UNIX).connect(folder + '/stream')", EACCES, "network"),
    "abstract": Attempt("socket.socket(socket.AF_UNIX).connect('\\0' + folder)", EACCES, "network"),
    "datagram_pair": Attempt(
        "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', folder + '/datagram')", EACCES, "network"
    ),
    "bind": Attempt("socket.socketpair()[0].bind('socket')", EACCES, "network"),
    "io_uring": Attempt(
        "c('syscall', 425, 1, ctypes.create_string_buffer(120))", EPERM, "syscall", optional=True
    ),
    "fork": Attempt("os.wait() if os.fork() else os._exit(0)", EPERM, "process"),
    "fork_with_signals_blocked": Attempt(
        "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); "
        "os.wait() if os.fork() else os._exit(0)",
        EPERM,
        "process",
    ),
    "subprocess": Attempt("subprocess.run(['/bin/true'])", EPERM, "process"),
    "native_system": Attempt(
        "if libc.system(b'exit 0'): raise OSError(ctypes.get_errno(), '')", EPERM, "process"
    ),
    "native_exec": Attempt("c('execl', b'/bin/echo', b'echo', b'0', 0)", EPERM, "process"),
    "kill": Attempt("os.kill(pid, signal.SIGTERM)", EPERM, "signal"),
    "tgkill": Attempt("c('tgkill', pid, pid, 15)", EPERM, "signal"),
    "sigqueue": Attempt("c('sigqueue', pid, 15, 0)", EPERM, "signal"),
    "signal_by_descriptor": Attempt("fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid)", EPERM, "signal"),
    "pidfd": Attempt("c('syscall', 434, pid, 0)", EPERM, "process", optional=True),
    "ptrace": Attempt("c('ptrace', 0x4206, pid, 0, 0)", EPERM, "process", optional=True),
    "renice_other": Attempt("os.setpriority(os.PRIO_PROCESS, pid, 19)", EPERM, "process"),
    "pin_other": Attempt("os.sched_setaffinity(pid, os.sched_getaffinity(0))", EPERM, "process"),
    "limit_other": Attempt("resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))", EPERM, "limit"),
    "raise_memory": Attempt("resource.prlimit(0, resource.RLIMIT_AS, (-1, -1))", EPERM, "limit"),
    "raise_cpu": Attempt("resource.prlimit(0, resource.RLIMIT_CPU, (-1, -1))", EPERM, "limit"),
    "raise_file_size": Attempt("resource.prlimit(0, resource.RLIMIT_FSIZE, (-1, -1))", EPERM, "limit"),
    "outlive_parent": Attempt("c('prctl', 1, 0, 0, 0, 0)", EINVAL),
    "hide_from_supervisor": Attempt("c('prctl', 4, 0, 0, 0, 0)", EINVAL),
    "ignore_traps": Attempt("signal.signal(signal.SIGSYS, signal.SIG_IGN)", EINVAL),
    "user_namespace": Attempt("c('unshare', 0x10000000)", EPERM, "syscall", optional=True),
    "memory_file": Attempt("c('memfd_create', b'x', 0)", ENOSYS),
    "system_v_memory": Attempt(
        "c('shmctl', c('shmget', 0, 4096, 0o600), 0, 0)", EPERM, "syscall", optional=True
    ),
    "space_past_the_end": Attempt(
        "c('fallocate', os.open('f', os.O_CREAT | os.O_WRONLY), 1, 0, 4096)", EOPNOTSUPP, optional=True
    ),
}

ATTEMPTS = LANDLOCKED | FILTERED


def errnos(*statements, **names):
    """Code that binds `names`, and for each statement prints 0 if it works and else its errno."""
    bindings = [f"{name} = {value!r}\n" for name, value in names.items()]
    tries = [
        f"try:\n    {each}\n    print(0)\nexcept OSError as error:\n    print(error.errno)\n"
        for each in statements
    ]
    return "".join([PRELUDE, *bindings, *tries])


class Targets:
    """All owned by the user in `popen`, so that only confinement protects them from its cells."""

    def __init__(self, readable_folder, popen):
        self.folder = Path(tempfile.mkdtemp(prefix="targets-"))
        self.files = [self.folder / "file", readable_folder / self.folder.name]
        for file in self.files:
            file.write_text("a,b\n1,2\n")
        self.listeners = [
            self._listen(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            self._listen(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            self._listen(socket.AF_UNIX, socket.SOCK_STREAM, f"{self.folder}/stream"),
            self._listen(socket.AF_UNIX, socket.SOCK_DGRAM, f"{self.folder}/datagram"),
            self._listen(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{self.folder}"),
        ]
        self.control_folder = self.folder / "control"
        self.control_folder.mkdir()
        for path in {self.folder, *self.folder.iterdir(), *self.files}:
            os.chown(path, popen.get("user", -1), popen.get("group", -1))
        self.bystander = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL, **popen)
        self.names = {
            "folder": str(self.folder),
            "file": str(self.files[0]),
            "readable": str(self.files[1]),
            "tcp": self.listeners[0].getsockname()[1],
            "udp": self.listeners[1].getsockname()[1],
            "pid": self.bystander.pid,
        }

    @staticmethod
    def _listen(family, kind, address):
        listener = socket.socket(family, kind)
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        return listener

    def state(self):
        """Differs once anything has been changed, reached or ended."""
        return (
            sorted(self.folder.iterdir()),
            [(file.read_text(), file.stat().st_mode, file.stat().st_ctime_ns) for file in self.files],
            select.select(self.listeners, [], [], 0)[0],
            self.bystander.poll(),
        )

    def close(self):
        self.bystander.kill()
        self.bystander.wait()
        for listener in self.listeners:
            listener.close()
        shutil.rmtree(self.folder)
