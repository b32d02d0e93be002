"""Runs the suites, and prints their rows as a Markdown table."""

import argparse
import contextlib
import io
import os
import sys
import traceback

from bench import frames, jobs, report, scaling, sessions
from bench.systems import start_field

# `imports` starts the second zygote and `frames` fills Redis, so they come last.
SUITES = {
    suite.__name__: suite
    for suite in (
        *(jobs.idle, jobs.latency, jobs.kinds, jobs.throughput, jobs.compute, jobs.cold, jobs.large_value),
        *(sessions.sessions, sessions.plain),
        *(jobs.imports, scaling.scaling, frames.frames),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("suites", nargs="*", choices=SUITES, help="all of them by default")
    parser.add_argument("--publish", action="store_true", help="write the figures into docs/ and the README")
    arguments = parser.parse_args()
    if arguments.publish and arguments.suites:
        parser.error("--publish needs every suite, since its figures must come from one run")

    rows, out = [], sys.stdout
    print(report.HEADING, flush=True)
    with (
        contextlib.redirect_stdout(io.StringIO()),
        start_field() as field,
    ):  # the harness prints workers' logs
        for name in arguments.suites or SUITES:
            for row in SUITES[name](field):
                print(report.line(row), "MISSED" if row.missed else "", file=out, flush=True)
                rows.append(row)
        if arguments.publish:
            report.publish(rows)


# Once Redis has stopped, any collection of garbage would hang, and so would a normal exit: Celery's
# leftover results spend minutes trying to reach it.
try:
    main()
except (Exception, KeyboardInterrupt):
    traceback.print_exc()
    os._exit(1)
os._exit(0)
