"""An orchestrator that knows only the public protocol: redis-py and msgpack."""

import itertools
import secrets

import msgpack

from harness.machine import PATIENCE_S, cli


class Queue:
    """One queue on `server`. Replies come as a stock decoder gives them, with `more` joined in."""

    def __init__(self, server, name=None, url=None):
        self.redis = server.client
        self.url = url or server.url
        self.name = name or f"q{secrets.token_hex(4)}"
        self._iterations = itertools.count()

    def key(self, suffix):
        return f"paddock:{{{self.name}}}:{suffix}"

    def push(self, message):
        self.redis.lpush(self.key("in"), message if isinstance(message, bytes) else msgpack.packb(message))

    def submit(self, code, **fields):
        """Sends a job, by default on an iteration of its own, and returns it."""
        job = {"run": "test", "iteration": next(self._iterations), "code": code} | fields
        self.push(job)
        return job

    def reply_key(self, job):
        return self.key(f"reply:{job['run']}:{job['iteration']}")

    def raw_reply(self, job, timeout=PATIENCE_S):
        popped = self.redis.blpop(self.reply_key(job), timeout)
        assert popped, f"no reply within {timeout} s"
        return popped[1]

    def reply(self, job, timeout=PATIENCE_S):
        reply = msgpack.unpackb(self.raw_reply(job, timeout))
        if reply.get("more"):
            reply |= msgpack.unpackb(b"".join(self.redis.get(key) for key in reply["more"]))
        return reply

    def run(self, code, **fields):
        return self.reply(self.submit(code, **fields))

    def value(self, code, **fields):
        """The value of a job that must end `ok`, with extension types decoded."""
        from paddock.codec import values

        reply = self.run(code, **fields)
        assert reply["status"] == "ok", (reply["status"], reply["error"], reply["events"], reply["stderr"])
        return values.unpack(msgpack.packb(reply["value"]))

    def cli(self, *words, env=None, **options):
        return cli(*words, "--queue", self.name, env={"PADDOCK_REDIS": self.url} | (env or {}), **options)

    def put_frame(self, name, frame):
        """Stores a DataFrame or Series through the Python client, and returns its id."""
        import paddock

        with paddock.connect(self.url, queue=self.name) as client:
            return client.put_frame(name, frame)
