"""What the calls hand to a check, and what a check gives back. calls.py describes the protocol."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from paddock.codec import values
from paddock.codec.container import Piece

Variant: TypeAlias = dict[str, Any]
# For each root frame, the pieces of its layout, or None where the frame is unchanged.
VariedFrames: TypeAlias = Iterable[list[Piece] | None]


@dataclass
class RootFrame:
    """A frame that no job made, as the job was given it."""

    name: str
    lag_s: float | None
    table: Any


@dataclass
class Rerun:
    packed: memoryview | None  # its pick, unless it failed
    failure: str | None

    def picked(self) -> dict[str, Any]:
        """Unpack on demand, so that only one rerun's tables are in memory at a time."""
        return values.unpack(self.packed) if self.packed else {}


@dataclass
class Round:
    """The variants to run next, and what the check must remember until their results come."""

    variants: list[Variant]
    state: Any
