"""An exception as the job's author should see it: with the job's own lines, and none of a library's."""

import itertools
import linecache
import opcode
import traceback
from collections.abc import Iterator
from types import FrameType

from paddock.codec.text import shorten, valid_utf8

from . import JOB_FILENAME, modules, steps

_MOST_TEXT = 4000
_MOST_LINE = 300
_MOST_CHAINED = 4
_MOST_CAUSES = 20
_OUTER_FRAMES, _INNER_FRAMES = 6, 14


def _is_own(filename: str | None) -> bool:
    return isinstance(filename, str) and (steps.is_step(filename) or filename in modules.sources)


def job_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """Those of the job's code, its modules and its chain's earlier steps, outermost first."""
    frames = traceback.walk_tb(error.__traceback__)
    return [(frame, line or 0) for frame, line in frames if _is_own(frame.f_code.co_filename)]


def _places(error: BaseException) -> list[tuple[str, int]]:
    places = [(frame.f_code.co_filename, line) for frame, line in job_frames(error)]
    if isinstance(error, SyntaxError) and _is_own(error.filename):
        places.append((str(error.filename), error.lineno or 0))
    return places


def line_of(error: BaseException) -> int:
    """The innermost line of the job's code, never one of a module or of an earlier step."""
    return next((line for filename, line in reversed(_places(error)) if filename == JOB_FILENAME), 0)


def failing_source(error: BaseException) -> str:
    """The text of the innermost line, which may be in a module or an earlier step."""
    places = _places(error)
    return source_line(*places[-1]) if places else ""


def raised_by_job(error: BaseException) -> bool:
    """Whether it began at a `raise` statement of the job's, and so says nothing of the cell's state."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None or not _is_own(trace.tb_frame.f_code.co_filename):
        return False
    return trace.tb_frame.f_code.co_code[trace.tb_lasti] == opcode.opmap["RAISE_VARARGS"]


def source_line(filename: str, line: int) -> str:
    return shorten(linecache.getline(filename, line).strip(), _MOST_LINE)


def message_of(error: BaseException) -> str:
    try:
        text = str(error.msg if isinstance(error, SyntaxError) else error)
    except BaseException:  # the job's own __str__
        text = "<its text could not be made>"
    if isinstance(error, SyntaxError) and _is_own(error.filename) and error.filename != JOB_FILENAME:
        text += f" ({error.filename}, line {error.lineno})" if error.lineno else f" ({error.filename})"
    return valid_utf8(shorten(text, _MOST_TEXT))


def causes(error: BaseException) -> Iterator[BaseException]:
    """`error` and what it wraps. One that the job caught, and then failed in another way, is left out."""
    found = [error]
    for cause in found:
        yield cause
        context = cause.__context__
        if cause.__cause__ is not None:
            found.append(cause.__cause__)
        elif context is not None and not _caught_by_job(context):
            found.append(context)
        if isinstance(cause, BaseExceptionGroup):
            found += cause.exceptions
        del found[_MOST_CAUSES:]


def _caught_by_job(error: BaseException) -> bool:
    trace = error.__traceback__
    return trace is not None and _is_own(trace.tb_frame.f_code.co_filename)


def _earlier(error: BaseException) -> BaseException | None:
    if error.__cause__ is not None or error.__suppress_context__:
        return error.__cause__
    return error.__context__


def render(error: BaseException) -> str:
    text = _one(error)
    for _ in range(_MOST_CHAINED):
        before = _earlier(error)
        if before is None or not job_frames(before):
            break
        link = "That caused this exception:" if error.__cause__ is before else "While handling that:"
        text = f"{_one(before)}\n{link}\n\n{text}"
        error = before
    return valid_utf8(text)


def _one(error: BaseException) -> str:
    entries = _entries(error)
    lines = ["Traceback (most recent call last):", *entries] if entries else []
    if isinstance(error, SyntaxError) and _is_own(error.filename) and error.lineno:
        lines += _syntax_place(str(error.filename), error.lineno, error.offset)
    lines.append(_headline(error))
    notes = vars(error).get("__notes__")
    if isinstance(notes, list):
        lines += [shorten(note, _MOST_LINE) for note in notes[:10] if isinstance(note, str)]
    if isinstance(error, BaseExceptionGroup):
        lines += [f"  - {shorten(_headline(member), _MOST_LINE)}" for member in error.exceptions[:10]]
    return "\n".join(lines) + "\n"


def _headline(error: BaseException) -> str:
    message = message_of(error)
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _entries(error: BaseException) -> list[str]:
    entries = []
    places = ((frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in job_frames(error))
    for (filename, line, function), run in itertools.groupby(places):
        entry = f'  File "{filename}", line {line}, in {shorten(function, 100)}'
        entry += f"\n    {source_line(filename, line)}"
        repeats = sum(1 for _ in run) - 1
        entries.append(f"{entry}\n  [Previous line repeated {repeats} more times]" if repeats else entry)
    hidden = len(entries) - _OUTER_FRAMES - _INNER_FRAMES
    if hidden > 1:
        entries[_OUTER_FRAMES:-_INNER_FRAMES] = [f"  [{hidden} more calls]"]
    return entries


def _syntax_place(filename: str, line: int, column: int | None) -> list[str]:
    shown = source_line(filename, line)
    whole = linecache.getline(filename, line)
    column = (column or 0) - (len(whole) - len(whole.lstrip()))
    caret = ["    " + "^".rjust(column)] if 0 < column <= len(shown) + 1 else []
    return [f'  File "{filename}", line {line}', f"    {shown}", *caret]
