"""Does what the plan asks, and turns errors into exit statuses."""

import asyncio
import contextlib
import os
import signal
import sys
import warnings

from ..._redis.link import Link
from ...aio import AsyncClient
from ...errors import Error, NotFound, NoWorkerWarning
from . import listing, output
from . import plan as plans

EXIT_NOT_SAME, EXIT_USAGE, EXIT_UNAVAILABLE = 1, 2, 3
_EXIT_BY_SIGNAL = 128


async def _act(plan: plans.Plan, link: Link | None) -> int:
    """`rerun` and `export` are imported late, since only they need pandas."""
    if plan.action == "rerun":
        from .rerun import rerun

        return 0 if await rerun(plan, link) else EXIT_NOT_SAME
    assert link
    if plan.action == "export":
        from .export import export

        await export(plan, link)
    else:
        await getattr(listing, plan.action)(plan, link)
    return 0


async def _run(plan: plans.Plan) -> int:
    """A signal cancels the task, so that a rerun's jobs and half a file are cleared away."""
    task, signals = asyncio.current_task(), []
    assert task

    def stop(number: int) -> None:
        signals.append(number)
        task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, stop, number)
    try:
        if plan.url is None:
            return await _act(plan, None)
        async with AsyncClient(plan.url, queue=plan.queue, patience=plan.wait_s) as client:
            return await _act(plan, client._link)
    except asyncio.CancelledError:
        return _EXIT_BY_SIGNAL + signals[0]


def main() -> int:
    warnings.simplefilter("ignore", NoWorkerWarning)
    try:
        status = asyncio.run(_run(plans.read(int(sys.argv[1]))))
        sys.stdout.flush()
    except BrokenPipeError:
        return _EXIT_BY_SIGNAL + signal.SIGPIPE
    except (NotFound, ValueError) as error:
        output.say(error)
        return EXIT_USAGE
    except Error as error:
        output.say(error)
        return EXIT_UNAVAILABLE
    except OSError as error:
        output.say(f"{error.filename}: {error.strerror}" if error.filename else error)
        return EXIT_USAGE
    return status


if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    exit_status = main()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(exit_status)
