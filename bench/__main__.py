"""Runs the suites, and prints their rows as a Markdown table."""

import argparse
import contextlib
import io
import os
import sys
import time
import traceback
from collections.abc import Iterator

from bench import checks, frames, jobs, rates, redis_cpu, release, report, scaling, sessions
from bench.measure import Row
from bench.systems import Field, start_field

# `imports` starts the second zygote, and the suites on frames fill Redis, so they come last.
SUITES = {
    suite.__name__: suite
    for suite in (
        *(jobs.idle, jobs.latency, jobs.kinds, rates.throughput, rates.varied, checks.checks),
        *(jobs.compute, jobs.cold, jobs.large_value, sessions.sessions, release.plain, release.warming),
        *(jobs.imports, scaling.scaling, redis_cpu.redis_cpu),
        *(frames.ingest, frames.appends, frames.frames, frames.large_frame, frames.sharing),
    )
}
FAILED = "failed"


def rows_of(name: str, field: Field) -> Iterator[Row]:
    """A suite that fails ends with a row that says so, and the others still run."""
    start = time.monotonic()
    try:
        yield from SUITES[name](field)
    except Exception as error:
        traceback.print_exc()
        yield Row(f"The rest of the suite `{name}`", type(error).__name__, FAILED)
        field.replace_worker()
    print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("suites", nargs="*", choices=SUITES, help="all of them by default")
    parser.add_argument("--publish", action="store_true", help="write the figures into docs/ and the README")
    arguments = parser.parse_args()
    if arguments.publish and arguments.suites:
        parser.error("--publish needs every suite, since its figures must come from one run")

    rows, out = [], sys.stdout
    print(report.HEADING, flush=True)
    # The harness prints workers' logs, which must stay out of the table.
    with contextlib.redirect_stdout(io.StringIO()), start_field() as field:
        for name in arguments.suites or SUITES:
            for row in rows_of(name, field):
                print(report.line(row), "MISSED" if row.missed else "", file=out, flush=True)
                rows.append(row)
        if arguments.publish:
            report.publish(rows)
    return any(row.outcome == FAILED for row in rows)


# Once Redis has stopped, any collection of garbage would hang, and so would a normal exit: Celery's
# leftover results spend minutes trying to reach it.
try:
    os._exit(main())
except (Exception, KeyboardInterrupt):
    traceback.print_exc()
    os._exit(1)
