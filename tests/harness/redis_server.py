"""A real Redis that belongs to one test."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import redis

from harness.machine import program, wait_for

DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--aof-load-truncated", "no")


class RedisServer:
    """Listens on a Unix socket, and on loopback too if given a port. `settings` are redis-server's own."""

    def __init__(self, *settings, port=0, password=None, server="redis-server", start=True):
        # Not pytest's tmp_path: a socket's path must be short, and other users must be able to reach it.
        self.folder = Path(tempfile.mkdtemp(prefix="redis-"))
        self.folder.chmod(0o755)
        self.socket = self.folder / "socket"
        self.url = f"redis://127.0.0.1:{port}" if port else f"unix://{self.socket}"
        self.command = [
            *(program(server), "--port", str(port), "--bind", "127.0.0.1", "--save", ""),
            *(
                "--unixsocket",
                self.socket,
                "--unixsocketperm",
                "777",
                "--dir",
                self.folder,
                "--logfile",
                "log",
            ),
            *(("--requirepass", password) if password else ()),
            *map(str, settings),
        ]
        self.client = redis.Redis(unix_socket_path=str(self.socket), password=password, socket_timeout=120)
        self.process = None
        if start:
            self.start()

    def start(self):
        """After a crash it first mends the append-only file, as docs/lifecycle.md asks."""
        for manifest in self.folder.glob("appendonlydir/appendonly.aof.manifest"):
            check = ["redis-check-aof", "--fix", manifest]  # the server acts as that under its name
            subprocess.run(check, executable=self.command[0], input=b"y\n", capture_output=True, check=True)
        self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL)
        wait_for(self._answers, "Redis to start")

    def _answers(self):
        assert self.process.poll() is None, f"{self.command} exited"
        try:
            return self.socket.exists() and self.client.ping()
        except redis.ConnectionError:
            return False

    def kill(self):
        """Ends it as a crash would. `start` brings it back on the same files."""
        if self.process:
            self.process.kill()
            self.process.wait()
        self.socket.unlink(missing_ok=True)
        self.client.connection_pool.disconnect()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)  # a fork that saves its data may still be writing
