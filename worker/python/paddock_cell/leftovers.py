"""What a job left open when it ended: files and charts."""

import contextlib
import gc
import io
import os
import sys
import warnings

_WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def flush_files() -> None:
    """Do what Python's exit would. The zygote's objects are frozen, so this looks only at the job's."""
    for item in gc.get_objects():
        if type(item) in _WRITERS:
            with contextlib.suppress(OSError, ValueError):
                item.flush()


def draw_charts() -> dict[str, bytes]:
    """Each open figure as PNG, under a name that no file in the working directory has."""
    charts = {}
    managers = sys.modules["matplotlib._pylab_helpers"].Gcf.get_all_fig_managers()
    for manager in sorted(managers, key=lambda manager: manager.num):
        name = f"figure-{manager.num}.png"
        while os.path.lexists(name):
            name = f"open-{name}"
        png = io.BytesIO()
        try:
            with warnings.catch_warnings(action="ignore"):  # they would point at this file, not at the job
                manager.canvas.figure.savefig(png, format="png")
        except Exception as error:
            print(f"{name} could not be drawn: {type(error).__name__}: {error}", file=sys.stderr)
        else:
            charts[name] = png.getvalue()
    return charts
