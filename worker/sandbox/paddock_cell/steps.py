"""What makes a job one step of a chain: when it ends, all that belongs to it alone is put away."""

import _imp
import linecache
import sys
from types import CodeType

from . import JOB_FILENAME, notebook

# The import system uses this for a cached module that has moved.
_rename_code = _imp._fix_co_filename  # type: ignore[attr-defined]
_EARLIER = JOB_FILENAME.replace(">", " ")

ended = 0


def is_step(filename: str) -> bool:
    """Whether code of this name is the running job's or an earlier step's."""
    return filename == JOB_FILENAME or filename.startswith(_EARLIER)


def end(code: CodeType, job_id: str) -> None:
    """Give the step's code a name of its own, so that JOB_FILENAME always means the job that is running."""
    global ended
    ended += 1
    name = f"{_EARLIER}{job_id}>"
    _rename_code(code, name)
    lines = linecache.getlines(JOB_FILENAME)
    linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
    # A warning is shown once for each line number, and the next step's numbers are its own.
    vars(sys.modules["__main__"]).pop("__warningregistry__", None)
    notebook.forget_charts()
