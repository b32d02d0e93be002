"""Both checks on generated data, as a part of a zygote's warm-up."""

import io
from collections.abc import Iterator
from typing import Any

import pandas as pd

from paddock.codec import layout

from . import calls


def _pick(request: dict[str, Any], value: Any) -> memoryview:
    return memoryview(b"".join(calls.pick(request, value, {}, 1 << 20)))


def check_steps(bars: pd.DataFrame) -> Iterator[object]:
    """Takes each check through its first round. No job's code runs, so every rerun gives the real value."""
    bid = bars["bid"]
    bars = bars.assign(open=bid.shift().bfill(), high=bid + 1, low=bid - 1, close=bid)
    frame = memoryview(b"".join(layout.encode(bars)))
    change = bid.pct_change()
    values = {
        "lookahead": {"change": change, "rising": change > 0},
        "placebo": {"returns": change, "sharpe": float(change.mean() / change.std())},
    }
    for check, value in values.items():
        args = {"check": check, "seed": 0, "frames": [{"name": "bars"}]}
        yield (real := _pick({"checks": [check]}, value))
        first_round: Any = calls.CALLS["check_step"](args, [real, frame], io.BytesIO())
        yield first_round
        yield (picks := [_pick(variant["pick"], value) for variant in first_round["variants"]])
        args |= {"state": first_round["state"], "failures": [None] * len(picks)}
        yield calls.CALLS["check_step"](args, [real, frame, *picks], io.BytesIO())
