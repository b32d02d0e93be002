"""The frames that the model may use.

The model gives only names, and this module alone turns a name into an id and a window. So there is no
argument with which to reach another frame, or another part of one.
"""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ..aio import AsyncClient
from ..errors import Error, NotFound
from ..frames import FrameInfo
from ..jobs import check_name
from .plan import Plan, Window
from .survey import Survey, headline, survey

_MOST_SURVEYS = 1000


@dataclass(frozen=True)
class _Entry:
    info: FrameInfo  # of the whole frame: not for the model's eyes where there are bounds
    bounds: Window


class OfferedFrames:
    def __init__(self, client: AsyncClient, plan: Plan) -> None:
        self._client = client
        self._plan = plan
        self._kept: dict[str, str] = {}  # name → id
        self._surveys: dict[tuple[str, str], Survey | ValueError] = {}
        self._reading = asyncio.Lock()  # one whole frame in memory at a time

    async def check(self) -> None:
        """Raises for a --frame that cannot be offered, with a reason that is for the operator only."""
        for name in self._plan.frames:
            try:
                entry = await self._look_up(name)
                if entry.bounds:
                    await self._survey(entry)
            except (NotFound, ValueError) as error:
                raise ValueError(f"cannot offer the frame {name}: {error}") from None

    async def renew_files(self) -> None:
        """Keeps the operator's files, which have no names, in a shared Redis until this is cancelled."""
        ids = [window["ref"] for window in self._plan.frames.values() if ":" in window["ref"]]
        while hold_s := self._plan.hold_s:
            await asyncio.sleep(hold_s / 6)
            for id in ids:
                with contextlib.suppress(Error):  # the next turn may do better
                    await self._client._link.query("frame_put", id, "", hold_s)

    def check_keep(self, name: str) -> None:
        if check_name("keep", name) in self._plan.frames:
            raise ValueError(f"{name!r} is one of the given frames; keep the value under another name")

    def keep(self, name: str, id: str) -> None:
        self._kept[name] = id

    async def window(self, name: str) -> Window:
        """The frame as a job names it."""
        entry = await self._find(name)
        bounds = (await self._survey(entry)).bounds if entry.bounds else {}
        return {"ref": entry.info.id, **bounds}

    async def describe(self, name: str) -> str:
        found = await self._survey(await self._find(name))
        return f"{name}: {found.headline}\n{found.details}"

    async def lines(self, after: str) -> AsyncIterator[str]:
        """One for each frame, in the order of their names."""
        names = {*self._plan.frames, *self._kept}
        if self._plan.queue_window is not None:
            names |= {info.name for info in await self._client.list_frames() if info.name}
        for name in sorted(name for name in names if name > after):
            with contextlib.suppress(NotFound):
                line = await self._headline(await self._find(name))
                yield f"{name}: {line}" + (" (kept)" if name in self._kept else "")

    async def _headline(self, entry: _Entry) -> str:
        if entry.bounds:
            return (await self._survey(entry)).headline
        facts = entry.info.summary
        kind = "Series" if facts["kind"].lower() == "series" else "DataFrame"
        return headline(kind, facts["rows"], facts["column_count"], facts.get("first"), facts.get("last"))

    async def _find(self, name: str) -> _Entry:
        """A frame that is withheld is answered as one that is not there: its name may be a later symbol."""
        try:
            entry = await self._look_up(name)
            if entry.bounds:
                await self._survey(entry)
        except (NotFound, ValueError):
            raise NotFound(f"there is no frame {name!r:.150}; list-frames gives the names") from None
        return entry

    async def _look_up(self, name: str) -> _Entry:
        # A kept frame is made of what the model has seen already. It goes by its id, since its name would
        # fall through to the queue's frame, uncut, once it has expired.
        if name in self._kept:
            window = {"ref": self._kept[name]}
        elif name in self._plan.frames:
            window = self._plan.frames[name]
        elif self._plan.queue_window is not None:
            window = {"ref": check_name("a frame's name", name), **self._plan.queue_window}
        else:
            raise NotFound(name)
        bounds = {key: value for key, value in window.items() if key != "ref"}
        return _Entry(await self._client.frame_info(window["ref"]), bounds)

    async def _survey(self, entry: _Entry) -> Survey:
        key = entry.info.id, repr(entry.bounds)
        found = self._surveys.get(key)
        if found is None:
            async with self._reading:
                found = self._surveys[key] = self._surveys.get(key) or await self._read(entry)
                if len(self._surveys) > _MOST_SURVEYS:
                    del self._surveys[next(iter(self._surveys))]
        if isinstance(found, ValueError):
            raise ValueError(str(found))
        return found

    async def _read(self, entry: _Entry) -> Survey | ValueError:
        whole = await self._client.get_frame(entry.info.id)
        try:
            return await asyncio.to_thread(survey, whole, entry.bounds)
        except ValueError as error:
            if self._plan.queue_window is not None:
                print(f"paddock: not offering the frame {entry.info.name}: {error}", file=sys.stderr)
            return ValueError(str(error))  # without the traceback, which holds the frame
