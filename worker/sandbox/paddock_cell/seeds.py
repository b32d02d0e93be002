"""Makes every random number in a job follow from its seed.

Importing this module redirects the generators that would seed themselves from the system.
"""

import functools
import hashlib
import itertools
import random
from typing import Any

import numpy as np

_seed = 0
_draws = itertools.count()
_original_seed = random.Random.seed


def fix(seed: int) -> None:
    global _seed, _draws
    _seed, _draws = seed, itertools.count()
    _original_seed(random._inst, seed)
    np.random.seed(seed)


def _entropy(bits: int) -> int:
    """Differs at each call, so that two unseeded generators are as independent as they are anywhere else."""
    digest = hashlib.shake_128(b"%d %d" % (_seed, next(_draws))).digest((bits + 7) // 8)
    return int.from_bytes(digest) >> (-bits % 8)


@functools.wraps(_original_seed)
def _seed_generator(self: random.Random, a: Any = None, version: int = 2) -> None:
    _original_seed(self, _entropy(128) if a is None else a, version)


random.Random.seed = _seed_generator  # type: ignore[method-assign]
random.seed = random._inst.seed
np.random.bit_generator.randbits = _entropy  # type: ignore[attr-defined]
