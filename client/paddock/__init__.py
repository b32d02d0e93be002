"""Run model-written research code on market data, in paddock's sandbox.

with paddock.local() as client:  # or paddock.connect("redis://localhost")
    reply = client.run("prices['Close'].mean()", frames={"prices": dataframe})
"""

# Cells import `paddock.codec`, and must not load redis-py with it. So each name is imported on first use.
import importlib
import sys
from typing import TYPE_CHECKING, Any

from . import _moved

if TYPE_CHECKING:
    from .aio import AsyncClient as AsyncClient
    from .aio import connect_async as connect_async
    from .batch import Replies as Replies
    from .client import Client as Client
    from .client import connect as connect
    from .dead import DeadLetter as DeadLetter
    from .errors import Error as Error
    from .errors import NotFound as NotFound
    from .errors import NoWorker as NoWorker
    from .errors import NoWorkerWarning as NoWorkerWarning
    from .errors import RedisRefused as RedisRefused
    from .errors import Timeout as Timeout
    from .errors import Unavailable as Unavailable
    from .evaluation import Evaluation as Evaluation
    from .evaluation import deflated_sharpe as deflated_sharpe
    from .evaluation import evaluate as evaluate
    from .frames import FrameInfo as FrameInfo
    from .history import PastJob as PastJob
    from .history import RunInfo as RunInfo
    from .jobs import Cancelled as Cancelled
    from .jobs import Job as Job
    from .jobs import JobOptions as JobOptions
    from .live import Output as Output
    from .private import local as local
    from .private import local_async as local_async
    from .reply import Event as Event
    from .reply import JobError as JobError
    from .reply import Reply as Reply
    from .session import AsyncSession as AsyncSession
    from .session import Session as Session

sys.meta_path.insert(0, _moved.Importer())

_EXPORTS = {
    "aio": "AsyncClient connect_async",
    "batch": "Replies",
    "client": "Client connect",
    "dead": "DeadLetter",
    "errors": "Error NotFound NoWorker NoWorkerWarning RedisRefused Timeout Unavailable",
    "evaluation": "Evaluation deflated_sharpe evaluate",
    "frames": "FrameInfo",
    "history": "PastJob RunInfo",
    "jobs": "Cancelled Job JobOptions",
    "live": "Output",
    "private": "local local_async",
    "reply": "Event JobError Reply",
    "session": "AsyncSession Session",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:  # a type checker that saw these would accept any name
    # `evaluation` needs pandas, and `from paddock import *` must work without it.
    __all__ = sorted(name for name, home in _HOMES.items() if home != "evaluation")

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'paddock' has no attribute {name!r}")
        globals()[name] = found = getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
        return found

    def __dir__() -> list[str]:
        return sorted(_HOMES) if "pandas" in sys.modules else __all__
