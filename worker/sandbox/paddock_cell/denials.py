"""Tells whether an exception stands for something that was forbidden."""

import errno
import os
import re
import traceback
from typing import NamedTuple

from .tracebacks import causes, line_of, message_of, raised_by_job

_HINT_MARK = "_paddock_denial_hint"  # set by denial.c
_RULE_MARK = "_paddock_denial_rule"  # set by audit.c
# pandas, NumPy and Arrow look before they open, or open natively, and then name the path only in their text.
_PATH_IN_TEXT = re.compile(
    r"Cannot save file into a non-existent directory: '(.+)'"
    r"|File (.+) does not exist"
    r"|(.+) not found\.$"
    r"|.*(?:open local file|information for path|create directory|list directory) '(.+?)'"
    r"|(/.*)$"
)
_NETWORK_FILES = ("/socket.py", "/ssl.py", "/asyncio/", "/http/", "/urllib/")
_PROCESS_FILES = ("/subprocess.py", "/multiprocessing/")


class Denial(NamedTuple):
    """A denial by the runtime guards has only a hint. One by the kernel has the fields of an event."""

    rule: str | None = None
    subject: str = ""
    line: int = 0
    hint: str | None = None


def find(error: BaseException, scratch: str) -> Denial | None:
    """The denial behind `error`. `scratch` holds every path that the job may use."""
    for cause in causes(error):
        hint = vars(cause).get(_HINT_MARK)
        if isinstance(hint, str):
            return Denial(hint=hint)
        if not isinstance(cause, OSError) or raised_by_job(cause):
            continue
        if denial := _refused_by_kernel(cause, scratch):
            return denial
    return None


def _paths_of(error: OSError) -> list[str]:
    named = [
        name for name in (error.filename, error.filename2) if isinstance(name, str | bytes | os.PathLike)
    ]
    if named:
        return [os.fsdecode(name) for name in named]
    match = _PATH_IN_TEXT.match(message_of(error))
    return [match[match.lastindex or 0]] if match else []


def _refused_by_kernel(error: OSError, scratch: str) -> Denial | None:
    paths = _paths_of(error)
    for path in paths:
        if _is_outside(path, scratch) and error.errno in (
            errno.EACCES,
            errno.ENOENT,
            errno.EXDEV,
            errno.EROFS,
            None,
        ):
            return Denial("file", path, line_of(error))
    if error.errno not in (errno.EPERM, errno.EACCES):
        return None
    rule = vars(error).get(_RULE_MARK) or _rule_by_origin(error) or ("file" if paths else "syscall")
    return Denial(rule, paths[0] if paths else message_of(error), line_of(error))


def _is_outside(path: str, scratch: str) -> bool:
    return "\0" not in path and os.path.commonpath([os.path.realpath(path), scratch]) != scratch


def _rule_by_origin(error: OSError) -> str | None:
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    origin = files[-1] if files else ""
    if any(part in origin for part in _NETWORK_FILES):
        return "network"
    return "process" if any(part in origin for part in _PROCESS_FILES) else None
