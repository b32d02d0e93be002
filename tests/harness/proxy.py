"""A network between a test's Redis and its clients, which the test can break."""

import contextlib
import socket
import threading


class Proxy:
    """Listens on loopback, at `url`, and passes bytes to and from `server`'s Unix socket."""

    def __init__(self, server):
        self._target = str(server.socket)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"
        self._lock = threading.Lock()
        self._open = set()
        self._muted = set()  # sockets whose bytes vanish
        self._silent = False
        self._lose_answer_to = None
        self._lose_answer_with = None
        self._delayed = None
        self._rewrite = None
        self.lost_answers = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Closes every connection. New ones work."""
        with self._lock:
            for end in self._open:
                _shut(end)

    def silence(self):
        """Swallows all bytes and closes nothing, as a partition does."""
        with self._lock:
            self._silent = True
            self._muted |= self._open

    def restore(self):
        """Lets new connections work. The silenced ones stay silent, as behind a firewall that forgot them."""
        with self._lock:
            self._silent = False

    def lose_answer_to(self, marker):
        """Delivers the next request that holds these bytes, and cuts its connection before the answer."""
        self._lose_answer_to = marker

    def lose_answer_with(self, marker):
        """Cuts the connection in place of the next answer that holds these bytes."""
        self._lose_answer_with = marker

    def rewrite_answers(self, old, new):
        """Replaces these bytes in every answer from now on, to stand in for another kind of server."""
        self._rewrite = old, new

    @contextlib.contextmanager
    def delaying(self, marker):
        """Keeps back requests that hold these bytes until the block ends. Gives an event, set once one is."""
        seen, over = threading.Event(), threading.Event()
        self._delayed = marker, seen, over
        try:
            yield seen
        finally:
            self._delayed = None
            over.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        with near, socket.socket(socket.AF_UNIX) as far, contextlib.suppress(OSError):
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            far.connect(self._target)
            with self._lock:
                self._open |= {near, far}
                if self._silent:
                    self._muted |= {near, far}
            doomed = threading.Event()
            answers = threading.Thread(target=self._pass_answers, args=(far, near, doomed), daemon=True)
            answers.start()
            self._pass_requests(near, far, doomed)
            answers.join()
            with self._lock:
                self._open -= {near, far}
                self._muted -= {near, far}

    def _blocks(self, source, sink):
        """What `source` sends while it is heard. Its end closes `sink`, unless that news is swallowed too."""
        with contextlib.suppress(OSError):
            while block := source.recv(1 << 16):
                if source not in self._muted:
                    yield block
        if source not in self._muted:
            _shut(sink)

    def _pass_requests(self, near, far, doomed):
        for block in self._blocks(near, far):
            with self._lock:
                if self._lose_answer_to and self._lose_answer_to in block:
                    self._lose_answer_to = None
                    doomed.set()
            marker, seen, over = self._delayed or (None, None, None)
            if marker and marker in block:
                seen.set()
                over.wait()
            _send(far, block)

    def _pass_answers(self, far, near, doomed):
        for block in self._blocks(far, near):
            if self._lose_answer_with and self._lose_answer_with in block:
                self._lose_answer_with = None
                doomed.set()
            if doomed.is_set():
                self.lost_answers += 1
                _shut(near)
                return
            _send(near, block.replace(*self._rewrite) if self._rewrite else block)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        _shut(self._listener)
        self._listener.close()
        self.cut()


def _send(end, block):
    with contextlib.suppress(OSError):
        end.sendall(block)


def _shut(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
