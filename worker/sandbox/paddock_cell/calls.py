"""What the worker runs in a cell that holds no job code: `CALLS[name](args, inputs, out)`.

`inputs` are mapped files, `out` is a binary file, and the return value is plain data.

A check runs a job again on *variants* of its *root frames*: those that no job made, as windowed. Both
checks follow one protocol, in which the supervisor understands neither. It passes on `state`, each variant
and each *pick* as they are.

1. When the job's code has run, its cell calls `pick` with the request `{checks, score}`. The bytes that
   this gives are the real pick: what the checks are to judge.
2. For each check, the supervisor calls `check_step` with no `state`. The answer is `{verdict}`, the map for
   the reply, or `{variants, state, written}`, with at most `MOST_VARIANTS` variants.
3. `written` has an entry for each of the first variants, as many as fit in `most_bytes`, at most
   `most_written`, and at least one. An entry lists, for each root frame, `[offset, length]` in `out`, or nil
   where the frame is unchanged. Offsets are multiples of the page size. `check_vary` writes more of the
   variants while those run, and answers `{written}`.
4. The supervisor reruns the job on each variant, in any order or at once, with the job's own seed. The cell
   calls `pick` with the request `variant["pick"]`.
5. It calls `check_step` again with `state` and that round's picks and failures, until there is a verdict.

Each call is given all that it needs, so any new cell can answer it. But `kept` says that this cell's later
calls, if it gets any, are for the same check, and it then studies the frames only once. Only the inputs of
a cell's first call stay mapped.
"""

import mmap
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import numpy as np

from paddock.codec import additions, layout, values, window
from paddock.codec.container import Piece
from paddock.codec.text import shorten
from paddock.codec.window import Refused

from .checks.lookahead import check as lookahead
from .checks.placebo import check as placebo
from .checks.rerun import Rerun, RootFrame, Round, Variant

__all__ = ["CALLS", "MOST_VARIANTS", "Refused", "pick"]

MOST_VARIANTS = 48  # With the real pick, 200 frames and `out`, their picks fit in one message to a cell.
_MOST_BYTES = 32 << 20
_CHECKS = {"lookahead": lookahead, "placebo": placebo}
_kept_check: Any = None


def pick(request: dict[str, Any], value: Any, namespace: Mapping[str, Any], most_bytes: int) -> list[Piece]:
    """Pack what the checks judge. This runs in the job's own cell, and no fault in it may fail the job."""
    pieces: list[Piece] = [bytes([0x80 | len(request["checks"])])]  # the head of a small msgpack map
    room = most_bytes // len(request["checks"]) - 100  # less the heads and the names
    for name in request["checks"]:
        try:
            with np.errstate(all="ignore"):
                packed = _CHECKS[name].pick(request, value, namespace)
            if sum(map(len, packed)) > room:
                packed = values.pack({"problem": f"what there is to judge is larger than {room >> 20} MB"})
        except Exception as error:
            problem = f"the result could not be read: {type(error).__name__}: {error}"
            packed = values.pack({"problem": shorten(problem, 500)})
        pieces += [*values.pack(name), *packed]
    return pieces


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
    """args: since, until, lag_s, columns, each optional. inputs: the frame. out: the window."""
    table = _frame(inputs[0])
    if isinstance(table, np.ndarray):
        raise Refused("since, until and columns need a DataFrame or a Series, and this frame is an ndarray")
    bounds = {name: args.get(name) for name in ("since", "until", "lag_s", "columns")}
    _write(layout.encode(window.cut(table, **bounds)), out)


def _join(args: dict[str, Any], inputs: list[memoryview], out: BinaryIO) -> None:
    """inputs: a frame's additions, newest first, and the version below them. out: the frame as one layout."""
    try:
        _write(layout.encode(additions.open_frame(*inputs, trusted=True)), out)
    except layout.LayoutError as error:
        raise Refused(str(error)) from error


def _check(args: dict[str, Any], frames: list[memoryview]) -> Any:
    global _kept_check
    if args.get("kept") and _kept_check:
        return _kept_check
    roots = [
        RootFrame(about["name"], about.get("lag_s"), _frame(data))
        for about, data in zip(args["frames"], frames, strict=True)
    ]
    check = _CHECKS[args["check"]].Check(roots, args["seed"])
    _kept_check = check if args.get("kept") else None
    return check


def _write_variants(check: Any, variants: list[Variant], args: dict[str, Any], out: BinaryIO) -> list[Any]:
    written: list[Any] = []
    end = 0
    for variant in variants[: args.get("most_written")]:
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


def _allowing_for(blind_spot: str | None, verdict: dict[str, Any]) -> dict[str, Any]:
    """Data that the reruns could not change may hold any leak, so only a leak that was seen still stands."""
    if blind_spot is None:
        return verdict
    if verdict["verdict"] == "leak":
        return verdict | {"reason": f"{verdict['reason']}; note that {blind_spot}"}
    if verdict["verdict"] == "unchecked":
        return verdict | {"reason": f"{blind_spot}; {verdict['reason']}"}
    blanks: dict[str, Any] = {"covered": [], "uncovered": [], "noise": None, "p_value": None}
    withdrawn = {name: blank for name, blank in blanks.items() if name in verdict}
    return verdict | withdrawn | {"verdict": "unchecked", "reason": blind_spot}


@np.errstate(all="ignore")
def _check_step(args: dict[str, Any], inputs: list[memoryview], out: BinaryIO) -> dict[str, Any]:
    """args: check, seed, frames: [{name, lag_s}], and optionally kept, most_bytes, most_written, and
    blind_spot, which names data that no variant changes. After a round also state, and failures: for each
    variant nil, or why its rerun failed.

    inputs: the real pick, the root frames, and then a pick for each rerun that did not fail, in order.
    """
    count = len(args["frames"])
    check, picks = _check(args, inputs[1 : 1 + count]), iter(inputs[1 + count :])
    reruns = [Rerun(next(picks) if why is None else None, why) for why in args.get("failures") or ()]
    real = (
        values.unpack(inputs[0])[args["check"]] if inputs[0] else {"problem": "the result could not be read"}
    )
    answer = check.step(real, args.get("state"), reruns)
    if not isinstance(answer, Round):
        return {"verdict": _allowing_for(args.get("blind_spot"), answer)}
    written = _write_variants(check, answer.variants, args, out)
    return {"variants": answer.variants, "state": answer.state, "written": written}


@np.errstate(all="ignore")
def _check_vary(args: dict[str, Any], inputs: list[memoryview], out: BinaryIO) -> dict[str, Any]:
    """args: variants, and check, seed, frames, kept and most_bytes as for `check_step`.

    inputs: the root frames.
    """
    return {"written": _write_variants(_check(args, inputs), args["variants"], args, out)}


CALLS: dict[str, Callable[[dict[str, Any], list[memoryview], BinaryIO], object]] = {
    "window": _window,
    "join": _join,
    "check_step": _check_step,
    "check_vary": _check_vary,
}
