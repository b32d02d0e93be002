"""What a load tells its user: notes, progress and refusals."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from ..codec.text import counted as counted

QUIET_SECONDS = 1.0
Cite = Callable[[int], str]  # names a row for a message, as in "line 7"


class IngestError(ValueError):
    """The file is broken or ambiguous. The message is one line, and names the flag that helps."""


def quoted(text: object, limit: int = 60) -> str:
    """Text from a file, short and safe to print."""
    text = str(text)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def listed(items: Iterable[object], limit: int = 6) -> str:
    names = [quoted(item) for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def check_bad_rows(count: int, total: int, skip: bool, problem: str, advice: str) -> None:
    """Passes only if the user asked to skip bad rows and they are few. Many mean a wrong reading."""
    if count > max(total // 10, 1) or count == total:
        raise IngestError(f"{problem}, and over a tenth of the rows fail, too many to leave out; {advice}")
    if not skip:
        raise IngestError(f"{problem}; {advice}, or leave such rows out with --skip-bad-rows")


@contextlib.contextmanager
def reading(kind: str) -> Iterator[None]:
    """Turns what a library raises for a file of this kind into a refusal."""
    try:
        yield
    except (IngestError, MemoryError):
        raise
    except ImportError as error:
        package = error.name or getattr(error.__context__, "name", None) or quoted(error, 120)
        raise IngestError(f"reading {kind} needs {package}; install it, or give CSV") from None
    except Exception as error:
        raise IngestError(f"the {kind} file is damaged, cut short or unusual: {quoted(error, 120)}") from None


class Report:
    def __init__(self, stream: IO[str] | None = None) -> None:
        self._notes: dict[str, list[object]] = {}
        self._stream = stream
        self._due = time.monotonic() + QUIET_SECONDS
        self._line_open = False

    def note(self, text: str, column: object = None) -> None:
        """Columns that get the same note share one line, or a wide file would give thousands."""
        columns = self._notes.setdefault(text, [])
        if column is not None:
            columns.append(column)

    @property
    def notes(self) -> list[str]:
        return [f"{listed(columns)}: {text}" if columns else text for text, columns in self._notes.items()]

    def progress(self, stage: str, done: int, total: int | None = None) -> None:
        """`done` of `total` steps, or bytes so far where the total is not known."""
        if self._stream is None or time.monotonic() < self._due:
            return
        text = f"{stage}: {done * 100 // total}%" if total else f"{stage}: {done >> 20:,} MB"
        self._line_open = self._stream.isatty()
        self._stream.write(f"\r\x1b[K{text}" if self._line_open else f"{text}\n")
        self._stream.flush()
        self._due = time.monotonic() + (0.1 if self._line_open else 2.0)

    def end_progress(self) -> None:
        if self._stream is not None and self._line_open:
            self._stream.write("\r\x1b[K")
            self._stream.flush()
