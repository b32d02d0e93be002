"""What the worker runs in a cell that holds no job code: `CALLS[name](args, inputs, out)`.

`inputs` are mapped files, `out` is a binary file, and the return value is plain data.

A check runs a job again on *variants* of its *root frames*: those that no job made, as windowed. Both
checks follow one protocol, in which the supervisor understands neither. It passes on `state`, each variant
and each *pick* as they are.

1. When the job's code has run, its cell calls `pick({checks, score}, value, namespace)`. The bytes that this
   gives are the real pick: what the checks are to judge.
2. For each check, the supervisor calls `check_step` with no `state`. The answer is `{verdict}`, the map for
   the reply, or `{variants, state, written}`, with at most `MOST_VARIANTS` variants.
3. `written` has an entry for each of the first variants, as many as fit in `most_bytes` and at least one. An
   entry lists, for each root frame, `[offset, length]` in `out`, or nil where the frame is unchanged. Offsets
   are multiples of the page size. `check_vary` writes the variants that are left, and answers `{written}`.
4. The supervisor reruns the job on each variant, in any order or at once, with the job's own seed. The cell
   calls `pick(variant["pick"], value, namespace)`.
5. It calls `check_step` again with `state` and that batch's picks and failures, until there is a verdict.
"""

import mmap
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import numpy as np

from paddock.codec import additions, layout, values, window
from paddock.codec.container import Piece
from paddock.codec.window import Refused

from .checks.lookahead import check as lookahead
from .checks.lookahead import judge, plan
from .checks.lookahead.items import items_of
from .checks.lookahead.timeline import Timeline
from .checks.placebo import check as placebo
from .checks.rerun import Batch, Rerun, RootFrame, Variant

__all__ = ["CALLS", "MOST_VARIANTS", "Refused", "pick"]

MOST_VARIANTS = 48  # With the real pick, 200 frames and `out`, their picks fit in one message to a cell.
_MOST_BYTES = 32 << 20
_CHECKS = {"lookahead": lookahead, "placebo": placebo}


def pick(request: dict[str, Any], value: Any, namespace: Mapping[str, Any]) -> bytes:
    """Pack what the checks judge. This runs in the job's own cell, and no fault in it may fail the job."""
    pieces: list[Piece] = [bytes([0x80 | len(request["checks"])])]  # the head of a small msgpack map
    for name in request["checks"]:
        try:
            with np.errstate(all="ignore"):
                picked = _CHECKS[name].pick(request, value, namespace)
            packed = values.pack(picked)
        except Exception as error:
            packed = values.pack(
                {"problem": f"the result could not be read: {type(error).__name__}: {error}"}
            )
        pieces += [*values.pack(name), *packed]
    return b"".join(pieces)


def _write(pieces: list[Piece], out: BinaryIO) -> int:
    for piece in pieces:
        unwritten = memoryview(piece)
        while unwritten:  # an unbuffered file takes at most 2 GiB at a time
            unwritten = unwritten[out.write(unwritten) :]
    return sum(map(len, pieces))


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
    _write(layout.encode(window.cut(table, **bounds)), out)


def _join(args: dict[str, Any], inputs: list[memoryview], out: BinaryIO) -> None:
    """inputs: a frame's additions, newest first, and the version below them. out: the frame as one layout."""
    try:
        _write(layout.encode(additions.open_frame(*inputs, trusted=True)), out)
    except layout.LayoutError as error:
        raise Refused(str(error)) from error


def _check(args: dict[str, Any], frames: list[memoryview]) -> Any:
    roots = [
        RootFrame(about["name"], about.get("lag_s"), _frame(data))
        for about, data in zip(args["frames"], frames, strict=True)
    ]
    return _CHECKS[args["check"]].Check(roots, args["seed"])


def _write_variants(check: Any, variants: list[Variant], args: dict[str, Any], out: BinaryIO) -> list[Any]:
    written: list[Any] = []
    end = 0
    for variant in variants:
        if written and end + end // len(written) > args.get("most_bytes", _MOST_BYTES):
            break
        written.append([])
        for pieces in check.vary(variant):
            if pieces is None:
                written[-1].append(None)
                continue
            start = end + _write([bytes(-end % mmap.PAGESIZE)], out)
            end = start + _write(pieces, out)
            written[-1].append([start, end - start])
    return written


@np.errstate(all="ignore")
def _check_step(args: dict[str, Any], inputs: list[memoryview], out: BinaryIO) -> dict[str, Any]:
    """args: check, seed, frames: [{name, lag_s}], and optionally most_bytes. After a batch also state, and
    failures: for each variant nil, or why its rerun failed.

    inputs: the real pick, the root frames, and then a pick for each rerun that did not fail, in order.
    """
    count = len(args["frames"])
    check, picks = _check(args, inputs[1 : 1 + count]), iter(inputs[1 + count :])
    reruns = [Rerun(next(picks) if why is None else None, why) for why in args.get("failures") or ()]
    answer = check.step(values.unpack(inputs[0])[args["check"]], args.get("state"), reruns)
    if not isinstance(answer, Batch):
        return {"verdict": answer}
    written = _write_variants(check, answer.variants, args, out)
    return {"variants": answer.variants, "state": answer.state, "written": written}


@np.errstate(all="ignore")
def _check_vary(args: dict[str, Any], inputs: list[memoryview], out: BinaryIO) -> dict[str, Any]:
    """args: check, seed, frames and most_bytes as for `check_step`, and variants. inputs: the root frames."""
    return {"written": _write_variants(_check(args, inputs), args["variants"], args, out)}


def _timeline(args: dict[str, Any], frames: list[memoryview]) -> Timeline:
    return Timeline(
        [(_frame(data), about.get("lag_s")) for about, data in zip(args["frames"], frames, strict=True)]
    )


def _lookahead_plan(args: dict[str, Any], inputs: list[memoryview], out: BinaryIO) -> dict[str, Any]:
    """args: frames. inputs: the job's packed value, then its frames. Gives {cuts, timed} or {reason}."""
    timeline = _timeline(args, inputs[1:])
    items, _ = items_of({"value": values.unpack(inputs[0])}, timeline)
    return plan.choose_cuts([item.output for item in items], timeline)


def _lookahead_judge(args: dict[str, Any], inputs: list[memoryview], out: BinaryIO) -> dict[str, Any]:
    """args: frames, cuts, failures. inputs: the value, a same-data rerun's, one per cut, then the frames."""
    cuts = args["cuts"]
    failures = args.get("failures") or [None] * len(cuts)
    # A generator, so that only one rerun's value is in memory at a time.
    reruns = (
        judge.CutRerun(cut, {"value": values.unpack(data)}, failure)
        for cut, failure, data in zip(cuts, failures, inputs[2 : 2 + len(cuts)], strict=True)
    )
    timeline = _timeline(args, inputs[2 + len(cuts) :])
    items, others = items_of({"value": values.unpack(inputs[0])}, timeline)
    return judge.verdict(items, others, {"value": values.unpack(inputs[1])}, reruns, timeline)


CALLS: dict[str, Callable[[dict[str, Any], list[memoryview], BinaryIO], object]] = {
    "window": _window,
    "join": _join,
    "check_step": _check_step,
    "check_vary": _check_vary,
    "lookahead_plan": _lookahead_plan,
    "lookahead_judge": _lookahead_judge,
}
