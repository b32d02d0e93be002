"""Decides how a cell ends on an exception, and puts its error into words."""

import errno
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from paddock.codec.text import valid_utf8
from paddock.codec.values import Unsendable

from . import denials, hints, tracebacks
from .calls import Refused

# Requests so large that nothing tries to allocate them, and a library that there was no room to load.
_TOO_LARGE = re.compile(
    r"array is too big|Maximum allowed (dimension|size) exceeded|iterator is too large"
    r"|(string|bytes) (is|are) too (long|large)|failed to map segment"
)


class Failure(NamedTuple):
    """failure.c reads these by name."""

    ending: str
    type: str
    message: str
    line: int
    traceback: str
    hint: str | None = None
    rule: str | None = None
    subject: str = ""
    denial_line: int = 0


def describe(error: BaseException, frames: hints.Frames | None, scratch: bytes) -> Failure:
    failure = Failure(
        ending="error",
        type=valid_utf8(type(error).__name__),
        message=tracebacks.message_of(error),
        line=tracebacks.line_of(error),
        traceback=tracebacks.render(error),
    )
    if isinstance(error, Refused):
        return failure._replace(ending="refused")
    if isinstance(error, Unsendable):
        return failure._replace(hint=hints.for_unsendable(error.advice))
    if any(map(_is_out_of_memory, tracebacks.causes(error))):
        return failure._replace(ending="memory")
    denial = denials.find(error, os.fsdecode(scratch))
    if denial is None:
        return failure._replace(hint=_attempt(lambda: hints.for_error(error, frames or {})))
    return failure._replace(
        ending="denied",
        hint=denial.hint or _attempt(lambda: hints.for_denial(denial.rule, frames or {})),
        rule=denial.rule,
        subject=valid_utf8(denial.subject),
        denial_line=denial.line or failure.line,
    )


def _attempt(hint: Callable[[], str | None]) -> str | None:
    try:
        text = hint()
    except Exception:  # a hint looks at the job's own objects, which can raise anything
        return None
    return text and valid_utf8(text)


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, OSError):
        suggests_it = error.errno == errno.ENOMEM
    elif isinstance(error, ValueError | OverflowError | ImportError):
        suggests_it = bool(_TOO_LARGE.search(tracebacks.message_of(error)))
    else:
        suggests_it = isinstance(error, MemoryError)
    return suggests_it and not tracebacks.raised_by_job(error)
