"""The queue's own Lua scripts, put together as schemas/keys.md says."""

import functools
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

_FOLDER = Path(__file__).parents[1] / "lua"


class Script(NamedTuple):
    source: bytes
    sha: str


def _included(line: re.Match[bytes]) -> bytes:
    return b"".join((_FOLDER / "lib" / f"{name}.lua").read_bytes() for name in line[1].decode().split())


@functools.cache
def load(name: str) -> Script:
    source = re.sub(rb"(?m)^--include (.*)\n", _included, (_FOLDER / f"{name}.lua").read_bytes())
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest())
