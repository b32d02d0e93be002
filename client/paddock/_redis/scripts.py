"""The queue's own Lua scripts, put together as schemas/keys.md says."""

import functools
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).resolve().parents[1]
# An installed client carries a copy of the scripts. In a checkout it reads the queue's own.
_FOLDER = _PACKAGE / "lua" if (_PACKAGE / "lua").is_dir() else _PACKAGE.parent.parent / "queue" / "lua"


class Script(NamedTuple):
    source: bytes
    sha: str


def _assemble(name: str) -> bytes:
    def included(line: re.Match[bytes]) -> bytes:
        return b"".join(_assemble(f"lib/{part}") for part in line[1].decode().split())

    return re.sub(rb"(?m)^ *--include (.*)\n", included, (_FOLDER / f"{name}.lua").read_bytes())


@functools.cache
def load(name: str) -> Script:
    source = _assemble(name)
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest())
