"""Makes every random number in a job follow from its seed.

Importing this module redirects the generators that would seed themselves from the system.
"""

import functools
import hashlib
import itertools
import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

_seed = 0
_draws = itertools.count()
_import_draws: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
_original_seed = random.Random.seed


def fix(seed: int) -> None:
    global _seed, _draws
    _seed, _draws = seed, itertools.count()
    _original_seed(random._inst, seed)
    np.random.seed(seed)


def as_fraction() -> float:
    """The job's seed, for a generator that takes a number from 0 to 1."""
    return _seed / 2**32


def _importing_library() -> str | None:
    """The installed module whose import is running, if there is one."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_globals.get("__name__") if frame and "-packages/" in frame.f_code.co_filename else None


def _entropy(bits: int) -> int:
    """Differs at each call, so that two unseeded generators are as independent as they are anywhere else.

    A generator that a library makes as it loads follows from the library's name alone. So a job draws the
    same numbers whether it imports the library itself or finds it loaded.
    """
    library = _importing_library()
    source = f"{library} {next(_import_draws[library])}" if library else f"{_seed} {next(_draws)}"
    digest = hashlib.shake_128(source.encode()).digest((bits + 7) // 8)
    return int.from_bytes(digest) >> (-bits % 8)


@functools.wraps(_original_seed)
def _seed_generator(self: random.Random, a: Any = None, version: int = 2) -> None:
    _original_seed(self, _entropy(128) if a is None else a, version)


random.Random.seed = _seed_generator  # type: ignore[method-assign]
random.seed = random._inst.seed
np.random.bit_generator.randbits = _entropy  # type: ignore[attr-defined]
