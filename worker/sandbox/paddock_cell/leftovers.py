"""The files that a job left open when it ended."""

import contextlib
import gc
import io

_WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def flush_files() -> None:
    """Do what Python's exit would. The zygote's objects are frozen, so this looks only at the job's."""
    for item in gc.get_objects():
        if type(item) in _WRITERS:
            with contextlib.suppress(OSError, ValueError):
                item.flush()
