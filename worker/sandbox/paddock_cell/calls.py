"""What the worker runs in a cell that holds no job code: `CALLS[name](args, inputs, out)`.

`inputs` are mapped files, `out` is a binary file, and the return value is plain data.
"""

from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from paddock.codec import layout, values, window
from paddock.codec.window import Refused

from .checks.lookahead import judge, plan
from .checks.lookahead.timeline import Timeline

__all__ = ["CALLS", "Refused"]


def _frame(data: memoryview) -> Any:
    try:
        return layout.decode(data, trusted=True)
    except layout.LayoutError as error:
        raise Refused(str(error)) from error


def _window(args: dict[str, Any], inputs: list[memoryview], out: BinaryIO) -> None:
    """args: since, until, lag_s, columns, cut_ns, each optional. inputs: the frame. out: the window."""
    table = _frame(inputs[0])
    if isinstance(table, np.ndarray):
        raise Refused("since, until and columns need a DataFrame or a Series, and this frame is an ndarray")
    bounds = {name: args.get(name) for name in ("since", "until", "lag_s", "columns", "cut_ns")}
    for piece in layout.encode(window.cut(table, **bounds)):
        unwritten = memoryview(piece)
        while unwritten:  # an unbuffered file takes at most 2 GiB at a time
            unwritten = unwritten[out.write(unwritten) :]


def _timeline(args: dict[str, Any], frames: list[memoryview]) -> Timeline:
    return Timeline(
        [(_frame(data), about.get("lag_s")) for about, data in zip(args["frames"], frames, strict=True)]
    )


def _lookahead_plan(args: dict[str, Any], inputs: list[memoryview], out: BinaryIO) -> dict[str, Any]:
    """args: frames. inputs: the job's packed value, then its frames. Gives {cuts, timed} or {reason}."""
    return plan.choose_cuts(values.unpack(inputs[0]), _timeline(args, inputs[1:]))


def _lookahead_judge(args: dict[str, Any], inputs: list[memoryview], out: BinaryIO) -> dict[str, Any]:
    """args: frames, cuts, failures. inputs: the value, a same-data rerun's, one per cut, then the frames."""
    cuts = args["cuts"]
    failures = args.get("failures") or [None] * len(cuts)
    # A generator, so that only one rerun's value is in memory at a time.
    reruns = (
        judge.Rerun(cut, values.unpack(data), failure)
        for cut, failure, data in zip(cuts, failures, inputs[2 : 2 + len(cuts)], strict=True)
    )
    timeline = _timeline(args, inputs[2 + len(cuts) :])
    return judge.verdict(values.unpack(inputs[0]), values.unpack(inputs[1]), reruns, timeline)


CALLS: dict[str, Callable[[dict[str, Any], list[memoryview], BinaryIO], object]] = {
    "window": _window,
    "lookahead_plan": _lookahead_plan,
    "lookahead_judge": _lookahead_judge,
}
