"""A job that runs until its test lets it go, however long that takes."""

import glob
from pathlib import Path

from harness import wait_for

HOLD = """
import pathlib, time
pathlib.Path("gate").touch()
while pathlib.Path("gate").exists():
    time.sleep(0.01)
"""


def closed_gate(worker):
    """Waits for a job to reach `HOLD`, and gives the file in its scratch folder. Unlink it to go on."""
    # Unlike Path.rglob, this passes over an earlier job's folder that is removed meanwhile.
    pattern = f"{worker.scratch}/**/gate"
    return Path(*wait_for(lambda: glob.glob(pattern, recursive=True), "a job to reach the gate"))
