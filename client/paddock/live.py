"""What a `live` job prints: from its stream while it runs, and the rest from its reply.

Each part is handed over once and in order. queue/live.c follows the same rules for the command line.
"""

import inspect
import os
from collections.abc import Callable

from ._redis.link import Link
from .errors import RedisRefused
from .jobs import Job
from .reply import Reply

_STREAMS = ("stdout", "stderr")


class Output(str):
    """A piece of what a job printed. It need not be a whole line."""

    stream: str  # "stdout" or "stderr"
    attempt: int
    restarted: bool  # the job lost its worker, and with this piece its text begins again


OnOutput = Callable[[Output], object]


async def is_offered(link: Link) -> bool:
    """Whether every worker knows the field `live`. One that does not would answer `invalid`."""
    return await link.query("offered", "live")


class Reader:
    def __init__(self, link: Link, job: Job, on_output: OnOutput) -> None:
        self._link = link
        self._job = job
        self._on_output = on_output
        self._last_entry = b"0"
        # A job that was put back keeps its attempt's number, so the time tells the two starts apart.
        self._attempt, self._started_ms = 0, 0
        self._shown = {stream: bytearray() for stream in _STREAMS}
        self._restarted = False

    async def read(self, deadline: float) -> None:
        """Shows the stream's new entries. Those after a gap are left for the reply to give."""
        command = ("XREAD", "STREAMS", self._link.key(f"live:{self._job.name}"), self._last_entry)
        try:
            answer = await self._link.call(*command, deadline=deadline)
        except RedisRefused:  # as for a user that may not read streams; the reply has all the text
            return
        for self._last_entry, words in answer[0][1] if answer else ():
            entry = dict(zip(map(bytes.decode, words[::2]), words[1::2], strict=True))
            start = int(entry["attempt"]), int(entry["started_ms"])
            if start != (self._attempt, self._started_ms):
                self._begin(*start)
            for stream in _STREAMS:
                if stream in entry and int(entry["offset"]) == len(self._shown[stream]):
                    self._shown[stream] += entry[stream]
                    await self._show(stream, entry[stream].decode())

    async def finish(self, reply: Reply, deadline: float) -> None:
        """Shows what the reply has beyond the text shown so far."""
        if self._attempt:  # the job may have started again since the last read
            await self.read(deadline)
        for stream in _STREAMS:
            text = getattr(reply, stream)
            if text and reply.attempt != self._attempt:
                self._begin(reply.attempt, 0)
            shown = self._shown[stream].decode()
            # At a limit a reply has only the ends of a long text, so it may part from what was shown.
            same = shown if text.startswith(shown) else os.path.commonprefix([text, shown])
            if len(text) > len(same):
                await self._show(stream, text[len(same) :])

    def _begin(self, attempt: int, started_ms: int) -> None:
        self._restarted |= any(self._shown.values())
        self._attempt, self._started_ms = attempt, started_ms
        self._shown = {stream: bytearray() for stream in _STREAMS}

    async def _show(self, stream: str, text: str) -> None:
        output = Output(text)
        output.stream, output.attempt, output.restarted = stream, self._attempt, self._restarted
        self._restarted = False
        if inspect.isawaitable(answer := self._on_output(output)):
            await answer
