"""Gives each job of this notebook the start that it had in paddock."""

import base64
import builtins
import gzip
import importlib
import io
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

# The notebook fills these in.
DATA: dict[str, str] = {}  # gzip and base64; what is too large is in DATA_FOLDER
DATA_FOLDER = ""
CHECKPOINTS: dict[int, tuple[int | None, str]] = {}  # each one's own checkpoint, and its code
SEEDS = ""

_namespace: dict[str, Any] = vars(builtins)["get_ipython"]().user_ns
_home = Path.cwd()
_folder = tempfile.mkdtemp(prefix="paddock-notebook-")
_own_names = set(_namespace) | {"paddock_notebook"}
_seeds = ModuleType("seeds")
_last: int | None = None
_replaying = False


def start(step: int, after: int | None = None) -> None:
    """Unless the last step was this one's checkpoint, it starts afresh and quietly runs that chain."""
    global _last
    if not _replaying and (after is None or after != _last):
        _clear()
        _replay(after)
    _namespace.pop("result", None)
    _last = step


def _clear() -> None:
    for name in set(_namespace) - _own_names:
        if not re.fullmatch(r"_+|_i+|_i?\d+", name):  # IPython's history
            del _namespace[name]
    for name, module in list(sys.modules.items()):
        # Its spec names its file, or a package's folder. getattr would load a lazy module.
        if _folder in repr(getattr(module, "__dict__", {}).get("__spec__")):
            del sys.modules[name]
    shutil.rmtree(_folder)
    os.mkdir(_folder, 0o700)
    os.chdir(_folder)
    if _folder not in sys.path:
        sys.path.append(_folder)
    sys.dont_write_bytecode = True
    vars(builtins).update(pd=pd, np=np)  # A job's modules find these bound too.
    _namespace.update(pd=pd, np=np)


def _replay(step: int | None) -> None:
    global _replaying
    from IPython.utils.capture import capture_output

    chain = []
    while step is not None:
        step, code = CHECKPOINTS[step]
        chain.append(code)
    _replaying = True
    try:
        with capture_output():
            for code in reversed(chain):
                exec(code, _namespace)
            if "matplotlib.pyplot" in sys.modules:
                sys.modules["matplotlib.pyplot"].close("all")
    finally:
        _replaying = False


def seed(number: int) -> None:
    if not hasattr(_seeds, "fix"):
        exec(SEEDS, vars(_seeds))
    _seeds.fix(number)


def data(name: str) -> bytes:
    if name in DATA:
        return gzip.decompress(base64.b64decode(DATA[name]))
    return (_home / DATA_FOLDER / name).read_bytes()


def table(name: str, freq: str | None = None) -> Any:
    if name.endswith(".pdkf"):
        return importlib.import_module("paddock.codec.layout").decode(data(name))
    found = pd.read_parquet(io.BytesIO(data(name)))
    if freq:
        found.index.freq = freq
    return found


def write(path: str, content: str | bytes) -> None:
    target = Path(_folder, path)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content.encode() if isinstance(content, str) else content)
    sys.path_importer_cache.pop(str(target.parent), None)
    sys.path_importer_cache.pop(_folder, None)
