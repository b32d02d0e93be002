"""The placebo check's side of the protocol in calls.py."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from paddock import evaluation
from paddock.codec import values
from paddock.codec.container import Piece
from paddock.codec.text import shorten

from ..lookahead.timeline import DAY
from ..names import listed
from ..rerun import Rerun, RootFrame, Round, Variant, VariedFrames
from . import evidence, last_bar, moves, scores
from .market import Market
from .surrogates import Surrogates

MOST_SURROGATES = 240
_FIRST_ROUND = 24
_FEWEST_FOR_P_VALUE = 20  # so that a score which beats every surrogate gets a p-value under 0.05
_LATER_ROUNDS = (16, 24, 32, 48)  # the last size repeats
_FORMS = {
    scores.NUMBER: "{}",
    scores.RETURNS: "the Sharpe ratio of {}",
    scores.EQUITY: "the Sharpe ratio of the equity curve {}",
    scores.SUMMED: "the Sharpe ratio of the summed returns {}",
}


def pick(request: dict[str, Any], value: Any, namespace: Mapping[str, Any]) -> list[Piece]:
    return values.pack(_picked(request, value, namespace))


def _picked(request: dict[str, Any], value: Any, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The real run gives its scores whole. A surrogate's gives numbers, and a probe's its last returns."""
    try:
        if "scores" not in request:
            found = scores.find(request.get("score"), value, namespace)
            return {"scores": found, "uncovered": scores.uncovered(found, value, namespace)}
        numbers: list[Any] = []
        for place, form in request["scores"]:
            content = scores.as_score(scores.fetch(place, value, namespace), scores.describe(place))
            if "probe" not in request:
                numbers.append(scores.number_of(content, form))
            elif isinstance(content, pd.Series):
                numbers.append(last_bar.tail(scores.returns_of(content, form)))
            else:
                numbers.append([])
        return {"numbers": numbers}
    except scores.NoScore as problem:
        return {"problem": str(problem)}


class Check:
    def __init__(self, frames: list[RootFrame], seed: int) -> None:
        self._market, self._seed = Market(frames), seed

    @functools.cached_property
    def _surrogates(self) -> Surrogates:
        return Surrogates(self._market)

    def vary(self, variant: Variant) -> VariedFrames:
        if "move" in variant:
            return self._surrogates.probed(variant["stamp"], variant["move"])
        return self._surrogates.mirrored(
            variant["kind"], self._seed << 20 ^ variant["draw"], variant["inverted"]
        )

    def step(self, real: dict[str, Any], state: Any, reruns: list[Rerun]) -> Round | dict[str, Any]:
        if "problem" in real:
            return _report("unchecked", real["problem"])
        if state is None:
            return self._begin(real["scores"])
        tally = _Tally(real["scores"], state)
        tally.add(reruns)
        findings = [evidence.weigh(draws, self._sought()) for draws in state["draws"]] if tally.count else []
        leaking = next((n for n, finding in enumerate(findings) if finding.verdict == evidence.LEAK), None)
        is_reliable = len(state["failures"]) <= state["surrogates"] / 3
        if state["bent"]:
            number, fault = state["bent"]
            comparison = [tally.comparison(number)] if tally.count else []
            profits = findings and findings[number].verdict == evidence.LEAK
            return tally.report("leak", number, "; ".join([*comparison, fault] if profits else [fault]))
        if not is_reliable or not tally.count:
            failed = f"{len(state['failures'])} of {state['surrogates']} reruns on data with no signal"
            return tally.report("unchecked", 0, f"{failed} gave no score: {state['failures'][-1]}")
        if (still := tally.first_unmoved()) is not None:
            reason = f"{tally.name(still)} is the same whatever the prices do, so it does not come from them"
            return tally.report("unchecked", still, reason + self._blind_spots())
        if leaking is not None and self._needs_redrawn_bars(state):
            for draws in state["draws"]:
                draws[moves.REDRAWN] = []
            return self._round(real["scores"], state, [moves.REDRAWN], _LATER_ROUNDS[0], in_pairs=False)
        if leaking is not None:
            return tally.report("leak", leaking, f"{tally.comparison(leaking)}; {tally.suspicion(leaking)}")
        undecided = [finding for finding in findings if finding.verdict is None]
        if undecided and state["surrogates"] < MOST_SURROGATES:
            size = _LATER_ROUNDS[min(state["rounds"], len(_LATER_ROUNDS)) - 1]
            size = min(size, MOST_SURROGATES - state["surrogates"])
            kinds = sorted({kind for finding in undecided for kind in finding.open_kinds})
            in_pairs = evidence.mirroring_helps(state["draws"][findings.index(undecided[0])])
            return self._round(real["scores"], state, kinds, size, in_pairs)
        p_value, counted = tally.p_value(0)
        if counted < _FEWEST_FOR_P_VALUE and p_value <= 1 / (counted + 1):
            return self._round(
                real["scores"], state, list(state["draws"][0]), _LATER_ROUNDS[0], in_pairs=False
            )
        reason = tally.coverage(bool(undecided)) + self._blind_spots()
        if others := real["uncovered"]:
            reason = f"this says nothing of {listed(others)}; {reason}"
        return tally.report("clean", 0, reason) | {"uncovered": others}

    def _needs_redrawn_bars(self, state: dict[str, Any]) -> bool:
        """They are less like the real bars than mirrored ones are, so they serve only to confirm a leak."""
        has_ranges = any(bars.has_range for sheet in self._market.sheets for bars in sheet.bars)
        return has_ranges and moves.REDRAWN not in state["draws"][0]

    def _begin(self, real: list[dict[str, Any]]) -> Round | dict[str, Any]:
        if not self._market.sheets:
            names = listed([frame.name for frame in self._market.frames])
            reason = f"no prices or returns were recognised in {names}" if names else "the job has no frame"
            advice = "; the check needs a frame with closes or returns in order of time"
            return _report("unchecked", reason + advice, _number(real[0]))
        kinds = [moves.SIMPLE, moves.LOG]
        if any(sheet.returns for sheet in self._market.sheets):
            kinds.append(moves.STORED_AS_LOG)
        plans = [last_bar.plan(score, self._market) for score in real]
        state: dict[str, Any] = {
            "draws": [{kind: [] for kind in kinds} for _ in real],
            "exposures": [plan and plan["exposure"] for plan in plans],
            "failures": [],
            "surrogates": 0,
            "rounds": 0,
            "probes": 0,
            "probed_bars": 0,
            "bent": None,
        }
        first_round = self._round(real, state, kinds, max(_FIRST_ROUND, 10 * len(kinds)), in_pairs=True)
        if plan := next(filter(None, plans), None):
            request = _request(real) | {"probe": True}
            for stamp in plan["stamps"]:
                state["pending"].append({"bar": self._bar_name(stamp, plan["zone"])})
                first_round.variants += [
                    {"pick": request, "stamp": stamp, "move": move} for move in last_bar.MOVES
                ]
        return first_round

    def _round(
        self, real: list[dict[str, Any]], state: dict[str, Any], kinds: list[str], size: int, in_pairs: bool
    ) -> Round:
        sides = (False, True) if in_pairs else (False,)
        variants, state["pending"] = [], []
        count = max(size // len(sides), 1)
        # Those of one kind follow one another, since what they have in common is kept for one kind at a time.
        for number in sorted(range(count), key=lambda number: number % len(kinds)):
            kind, draw = kinds[number % len(kinds)], state["surrogates"] + number * len(sides)
            variants += [
                {"pick": _request(real), "kind": kind, "draw": draw, "inverted": side} for side in sides
            ]
            state["pending"].append({"kind": kind, "reruns": len(sides)})
        state["surrogates"] += count * len(sides)
        state["rounds"] += 1
        return Round(variants, state)

    def _sought(self) -> float:
        rows = self._market.sheets[0].rows
        span = int(rows.stamps.max()) - int(rows.stamps.min())
        return evidence.sought_profit(span / (365 * DAY if rows.timed else evaluation.TRADING_DAYS))

    def _bar_name(self, stamp: int, zone: Any) -> str:
        if not any(sheet.rows.timed for sheet in self._market.sheets):
            return f"row {stamp}"
        time = pd.Timestamp(stamp, tz=zone)
        return time.isoformat() if time != time.normalize() else time.date().isoformat()

    def _blind_spots(self) -> str:
        names = listed(self._market.blind_spots())
        return (
            f"; a leak through {names} cannot show, as that data does not follow the changed prices"
            * bool(names)
        )


class _Tally:
    """The reruns so far, kept in `state`, and the words for what they show."""

    def __init__(self, real: list[dict[str, Any]], state: dict[str, Any]) -> None:
        self._real, self._state = real, state

    @property
    def count(self) -> int:
        return len(self._noise(0))

    def _mirrored(self, number: int) -> evidence.Draws:
        return {kind: draws for kind, draws in self._state["draws"][number].items() if kind != moves.REDRAWN}

    def _noise(self, number: int) -> np.ndarray:
        draws = self._mirrored(number)
        return np.array([score for of_kind in draws.values() for draw in of_kind for score in draw])

    def add(self, reruns: list[Rerun]) -> None:
        remaining = iter(reruns)
        for pending in self._state.pop("pending"):
            group = [next(remaining) for _ in range(pending.get("reruns", len(last_bar.MOVES)))]
            picks = [rerun.picked().get("placebo") or {"problem": rerun.failure} for rerun in group]
            if "bar" in pending:
                self._add_probes(pending["bar"], picks)
            else:
                self._add_draw(pending["kind"], picks)

    def _add_draw(self, kind: str, picks: list[dict[str, Any]]) -> None:
        usable = []
        for picked in picks:
            if "numbers" in picked and all(map(math.isfinite, picked["numbers"])):
                usable.append(picked["numbers"])
            else:
                self._state["failures"].append(shorten(picked.get("problem") or "it is NaN or infinite", 300))
        if usable:
            for number, draws in enumerate(self._state["draws"]):
                draws[kind].append([numbers[number] for numbers in usable])

    def _add_probes(self, bar: str, picks: list[dict[str, Any]]) -> None:
        self._state["probes"] += len(picks)
        if not all("numbers" in picked for picked in picks):
            return
        is_compared = False
        for number, exposure in enumerate(self._state["exposures"]):
            tails = [picked["numbers"][number] for picked in picks]
            if exposure and all(tails):
                is_compared = True
                name = scores.describe(self._real[number]["place"])
                if fault := last_bar.fault(np.array(tails), exposure, name, bar):
                    self._state["bent"] = self._state["bent"] or [number, fault]
        self._state["probed_bars"] += is_compared

    def p_value(self, number: int) -> tuple[float, int]:
        """Give the share of surrogates that did as well as the real run, and how many it rests on."""
        draws, score = self._mirrored(number), _number(self._real[number])
        noise = self._noise(number)
        if not evidence.mirroring_helps(draws):  # the second of each pair only repeats the first
            noise = np.array([draw[0] for of_kind in draws.values() for draw in of_kind])
        # The real run counts as one of them, so that the p-value is never zero.
        return (int((noise >= score - 1e-9 * abs(score)).sum()) + 1) / (len(noise) + 1), len(noise)

    def first_unmoved(self) -> int | None:
        for number, score in enumerate(self._real):
            if np.allclose(self._noise(number), _number(score), rtol=1e-11, atol=0):
                return number
        return None

    def name(self, number: int) -> str:
        return _FORMS[self._real[number]["form"]].format(scores.describe(self._real[number]["place"]))

    def comparison(self, number: int) -> str:
        noise, score = _shown(self._noise(number).mean()), _shown(_number(self._real[number]))
        return f"{self.name(number)} scores {noise} on data with no signal, against {score} on yours"

    def suspicion(self, number: int) -> str:
        later = "later rows, or parameters chosen on the rows that are scored"
        if self._real[number]["form"] != scores.NUMBER:
            if self._state["probed_bars"]:
                return f"the code seems to use its own bar's high, low or close, {later}"
            return f"a position seems to use its own bar's close, {later}"
        return (
            f"a position seems to use its own bar's close, {later} "
            "(unless this number is not about zero for a strategy with no skill)"
        )

    def coverage(self, is_doubtful: bool) -> str:
        parts = [self.comparison(0)]
        if moves.REDRAWN in self._state["draws"][0] and not is_doubtful:
            parts.append(
                "that profit goes when the highs and lows are redrawn, so it seems to be the bars' own"
            )
        if is_doubtful:
            parts.append(f"{self.count} surrogates showed no sure profit, but a small one is not ruled out")
        if len(self._real) > 1:
            parts.append(f"also judged: {listed([scores.describe(s['place']) for s in self._real[1:]])}")
        if not self._state["probed_bars"]:
            has_series = any(score["form"] != scores.NUMBER for score in self._real)
            lack = "could not be run" if has_series else "needs a Series of returns"
            parts.append(f"the test of the last bar, which finds weaker leaks, {lack}")
        if failures := self._state["failures"]:
            parts.append(
                f"{len(failures)} of {self._state['surrogates']} reruns gave no score: {failures[-1]}"
            )
        return "; ".join(parts)

    def report(self, verdict: str, number: int, reason: str) -> dict[str, Any]:
        score, noise = _number(self._real[number]), self._noise(number)
        report = _report(verdict, reason, score) | {"runs": self._state["surrogates"] + self._state["probes"]}
        if verdict != "unchecked" and len(noise):
            report |= {"noise": float(noise.mean()), "p_value": self.p_value(number)[0]}
        return report


def _request(real: list[dict[str, Any]]) -> dict[str, Any]:
    return {"checks": ["placebo"], "scores": [[score["place"], score["form"]] for score in real]}


def _number(score: dict[str, Any]) -> float:
    return scores.number_of(score["content"], score["form"])


def _report(verdict: str, reason: str, score: float | None = None) -> dict[str, Any]:
    return {"verdict": verdict, "score": score, "noise": None, "p_value": None, "runs": 0, "reason": reason}


def _shown(number: float) -> str:
    return f"{number:.2f}" if 0.1 <= abs(number) < 1e6 else f"{number:.2g}"
