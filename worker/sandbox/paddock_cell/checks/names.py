"""Read the names that vendors and models give to columns and variables."""

import functools
import re

from paddock.codec.text import shorten

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|%|[^\W\d_A-Za-z]+")


@functools.lru_cache(maxsize=4096)
def _split(text: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(text[:200]))


def words(label: object) -> tuple[str, ...]:
    """Split a name into lower-case words, so that `AdjClose`, `adj_close` and `<ADJ CLOSE>` are alike."""
    return _split(" ".join(map(str, label)) if isinstance(label, tuple) else str(label))


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A name with one of these words holds what is to be predicted, which rightly comes from later rows.
LABEL = vocabulary("y label labels target targets fwd forward future next tomorrow lead true actual")
DECISION = vocabulary("signal signals sig position positions pos holdings exposure entries exits")


def listed(names: list[str], most: int = 6) -> str:
    """Join names for a reason, which must stay short."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(shorten(name, 80) for name in names[:most]) + more
