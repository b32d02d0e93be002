"""Keeps the module names of version 0.1.0 working: importing one gives the module that took its place."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_CODEC = (
    "advice arrays columns container export layout objects plain preview strings text timeaxis times "
    "values window"
)
_REDIS = "dial endpoint link mailbox scripts"
_NEW_NAMES = {
    **{f"paddock.glue.{name}": f"paddock.codec.{name}" for name in _CODEC.split()},
    **{f"paddock.{name}": f"paddock._redis.{name}" for name in _REDIS.split()},
    "paddock.channel": "paddock._redis.connection",
    "paddock.digest": "paddock.codec.digest",
    "paddock.glue.display": "paddock._cli.display",
    "paddock.glue.ingest": "paddock.ingest",
    "paddock.more": "paddock.codec.replies",
    "paddock.runtime": "paddock._runtime",
}


def _new_name(name: str) -> str | None:
    if name.startswith("paddock.glue.ingest."):
        return name.replace(".glue", "", 1)
    return _NEW_NAMES.get(name)


class Importer:
    """A finder and loader for `sys.meta_path`. It goes first, or a moved package's files would load twice."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        new_name = _new_name(name)
        return ModuleSpec(name, self, loader_state=new_name) if new_name else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever `sys.modules` holds under the name once this returns.
        assert module.__spec__
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
