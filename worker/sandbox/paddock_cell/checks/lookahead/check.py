"""The look-ahead check's side of the protocol in calls.py."""

from collections.abc import Mapping
from typing import Any

from paddock.codec import layout, values, window
from paddock.codec.container import Piece

from ..rerun import Rerun, RootFrame, Round, Variant, VariedFrames
from . import judge, plan, variables
from .items import items_of
from .timeline import Timeline


def pick(request: dict[str, Any], value: Any, namespace: Mapping[str, Any]) -> list[Piece]:
    picked = variables.pick(namespace) if request.get("variables", True) else []
    try:
        return values.pack({"value": value, "variables": picked})
    except values.Unsendable:  # A script's last expression may be a fitted model, which counts as no value.
        return values.pack({"value": None, "variables": picked})


class Check:
    def __init__(self, frames: list[RootFrame], seed: int) -> None:
        self._frames = frames
        self._timeline = Timeline([(frame.table, frame.lag_s) for frame in frames])

    def vary(self, variant: Variant) -> VariedFrames:
        for frame, is_timed in zip(self._frames, self._timeline.timed, strict=True):
            if is_timed and variant["cut"] is not None:
                yield layout.encode(window.cut(frame.table, lag_s=frame.lag_s, cut_ns=variant["cut"]))
            else:
                yield None

    def step(self, real: dict[str, Any], state: Any, reruns: list[Rerun]) -> Round | dict[str, Any]:
        """There is one round: a rerun on the same data, and then one for each cut."""
        if "problem" in real:
            return judge.report("unchecked", 0, real["problem"])
        items, others = items_of(real, self._timeline)
        if state is None:
            chosen = plan.choose_cuts([item.output for item in items], self._timeline)
            if "reason" in chosen:
                return judge.report("unchecked", 0, chosen["reason"])
            request = {"checks": ["lookahead"], "variables": any(item.is_variable for item in items)}
            return Round([{"pick": request, "cut": cut} for cut in [None, *chosen["cuts"]]], chosen["cuts"])
        if reruns[0].failure:
            reason = f"the job failed when it ran again on the same data: {reruns[0].failure}"
            return judge.report("unchecked", 0, reason)
        on_cuts = (
            judge.CutRerun(cut, rerun.picked().get("lookahead", {}), rerun.failure)
            for cut, rerun in zip(state, reruns[1:], strict=True)
        )
        return judge.verdict(items, others, reruns[0].picked().get("lookahead", {}), on_cuts, self._timeline)
