"""Many jobs at once: their progress, and their replies as a table."""

import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .reply import Reply

if TYPE_CHECKING:
    from .ranking import Ranking

Progress = bool | Callable[[int, int], object] | None

_BAR_WIDTH = 24
_FIRST_DRAW_S, _REDRAW_S = 0.5, 0.1


class Meter:
    """Tells a callback, or a bar on stderr, how far work has come.

    None draws only where a person is looking.
    """

    def __init__(self, progress: Progress, unit: str, scale: int = 1) -> None:
        self._callback = progress if callable(progress) else None
        if progress is None:
            self._draws = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        else:
            self._draws = progress is True
        self._unit, self._scale = unit, scale
        self._draw_at = time.monotonic() + (_FIRST_DRAW_S if progress is None else 0)
        self._drawn = False

    def __call__(self, done: int, total: int) -> None:
        if self._callback:
            self._callback(done, total)
        elif self._draws and total and (time.monotonic() >= self._draw_at or (done == total and self._drawn)):
            self._draw_at, self._drawn = time.monotonic() + _REDRAW_S, True
            bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, "-")
            counts = f"{done // self._scale:,}/{total // self._scale:,} {self._unit}"
            print(f"\r[{bar}] {counts}", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> "Meter":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._drawn:
            print(file=sys.stderr)


class Replies(list[Reply]):
    """Replies in the order of their jobs."""

    @property
    def values(self) -> list[Any]:
        return [reply.value for reply in self]

    def table(self) -> Any:
        """A DataFrame with a row for each job: its params, status, value, verdicts and error.

        A dict spreads over columns.
        """
        import pandas as pd

        rows = []
        for reply in self:
            row = {
                _apart(name, "params", ("status", "value", "error")): v for name, v in reply.params.items()
            }
            row["status"] = reply.status
            if isinstance(reply.value, dict):
                row |= {_apart(name, "value", (*row, "error")): item for name, item in reply.value.items()}
            elif reply.ok:
                row["value"] = reply.value
            for name, check in (("lookahead", reply.lookahead), ("placebo", reply.placebo)):
                if check:
                    row[_apart(name, "check", tuple(row))] = check.verdict
            if reply.error:
                row["error"] = f"{reply.error.type}: {reply.error.message}"
            rows.append(row)
        names = sorted(dict.fromkeys(name for row in rows for name in row), key=lambda name: name == "error")
        return pd.DataFrame(
            {name: pd.Series([row.get(name) for row in rows], dtype=object) for name in names}
        ).infer_objects()

    def rank(self, score: str = "value", *, lowest: bool = False) -> "Ranking":
        """Sorts the table by a column, the highest first, and says how much the best point owes to luck."""
        from .ranking import Ranking  # It needs pandas.

        return Ranking(self, self.table(), score, lowest)


def _apart(name: Any, origin: str, taken: tuple[Any, ...]) -> Any:
    return f"{origin}.{name}" if name in taken else name
