"""Turn the reruns into a verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from paddock.codec import plain
from paddock.codec.text import shorten

from .compare import Difference, Pairing
from .outputs import NO_TIME_INDEX, Output, Path, output_like, outputs_in, tables_in, text_of
from .timeline import NEVER, Timeline

# Early cuts fail for code that needs a long history, which is no reason to distrust the rest.
_ENOUGH_CUTS = 4


@dataclass
class Rerun:
    cut: int
    value: Any
    failure: str | None


@dataclass
class _Comparison:
    """What one cut showed of one table."""

    cut: int
    compared: bool
    difference: Difference | None
    in_open_period: bool  # the difference is in a period that the cut may have left unfinished
    labels_ahead: bool  # the rerun's last row is stamped after the cut, as periods labelled by their end are


@dataclass
class _Evidence:
    """One table of the value, and the evidence about it."""

    path: Path
    output: Output
    periodic: bool
    comparisons: list[_Comparison] = field(default_factory=list)

    def leaks(self, timeline: Timeline) -> list[tuple[int, Difference]]:
        labelled_by_end = any(comparison.labels_ahead for comparison in self.comparisons)
        found = [
            (comparison.cut, comparison.difference)
            for comparison in self.comparisons
            if comparison.difference and (labelled_by_end or not comparison.in_open_period)
        ]
        return [] if _stops_at_whole_blocks(self.output, found, timeline) else found


def verdict(value: Any, repeat: Any, reruns: Iterable[Rerun], timeline: Timeline) -> dict[str, Any]:
    """Give the reply's `lookahead` map. `repeat` is the value of a second run on the uncut frames."""
    outputs = outputs_in(value, timeline) if timeline.frames else {}
    if not outputs:
        return _report("unchecked", 0, NO_TIME_INDEX)
    repeated = dict(tables_in(repeat))
    doubts = {
        path: _difference_from_itself(path, output, repeated.get(path)) for path, output in outputs.items()
    }
    all_evidence = [
        _Evidence(path, output, output.is_periodic(timeline))
        for path, output in outputs.items()
        if not doubts[path]
    ]
    tried, failures = _gather(all_evidence, reruns, timeline)
    leaks = [
        (evidence, cut, difference)
        for evidence in all_evidence
        for cut, difference in evidence.leaks(timeline)
    ]
    if leaks:
        return _leak_report(*min(leaks, key=lambda leak: leak[2].start), tried, timeline)
    if doubt := next(filter(None, doubts.values()), None):
        return _report("unchecked", 0, doubt)
    note = (
        f"{len(failures)} of {len(failures) + tried} reruns on cut frames failed: {failures[-1]}"
        if failures
        else None
    )
    if len(failures) > tried and tried < _ENOUGH_CUTS:
        return _report("unchecked", tried, note)
    if not any(comparison.compared for evidence in all_evidence for comparison in evidence.comparisons):
        return _report("unchecked", tried, "the value holds nothing but missing values before the cuts")
    return _report("clean", tried, note)


def _report(outcome: str, cuts: int, reason: str | None) -> dict[str, Any]:
    return {"verdict": outcome, "first": None, "column": None, "cuts": cuts, "reason": reason}


def _difference_from_itself(path: Path, output: Output, table: Any) -> str | None:
    """Say how a table differs from itself on the same data."""
    again = output_like(output, table)
    if again is None:
        return f"a second run on the same data failed, or gave no table at {_place(path)}"
    pairing = Pairing(output, np.ones(len(output.start), bool), again, np.ones(len(again.start), bool))
    difference = pairing.first_difference(np.ones(len(pairing.start), bool))
    if difference is None:
        return None
    was, became = _shown(output, difference)
    return (
        f"the code differs from itself on the same data and seed: {_cell(path, output, difference)} was "
        f"{was}, then {became}; does it read the clock?"
    )


def _gather(
    all_evidence: list[_Evidence], reruns: Iterable[Rerun], timeline: Timeline
) -> tuple[int, list[str]]:
    """Compare each rerun with the real run. Give how many could be compared, and why the others could not."""
    tried, failures = 0, []
    for rerun in reruns:
        tables = {} if rerun.failure else dict(tables_in(rerun.value))
        pairs = [
            (evidence, output_like(evidence.output, tables.get(evidence.path))) for evidence in all_evidence
        ]
        for evidence, output in pairs:
            if output is not None:
                evidence.comparisons.append(_compare(evidence, output, rerun.cut, timeline))
        lost = next((evidence.path for evidence, output in pairs if output is None), None)
        if lost is None:
            tried += 1
        else:
            failures.append(shorten(rerun.failure or f"no time-indexed table at {_place(lost)}", 300))
    return tried, failures


def _compare(evidence: _Evidence, rerun: Output, cut: int, timeline: Timeline) -> _Comparison:
    output = evidence.output
    withheld = timeline.first_withheld(cut)
    passed = output.stamps.searchsorted(cut, "right")
    latest = output.stamps[passed - 1] if passed else -NEVER
    following = output.stamps[passed] if passed < len(output.stamps) else NEVER

    # Rows that are due before the first withheld row had all their data in both runs.
    ours = output.due < withheld
    pairing = Pairing(output, ours, rerun, rerun.due < withheld)
    start, lost, added = pairing.start, pairing.theirs < 0, pairing.ours < 0
    excused = (lost | added) & (start > cut)
    excused |= added & (start < output.stamps[0])  # a tail() reaches further back
    if evidence.periodic:  # an unfinished period that is stamped with its last bar so far
        excused |= added & (start > latest)
    if len(rerun.stamps) and rerun.stamps[-1] in timeline.last_kept(cut):
        excused |= lost & (start > rerun.stamps[-1])  # the value ends where a frame does, as over a weekend
    difference = pairing.first_difference(~excused)

    is_open = evidence.periodic and withheld < following
    return _Comparison(
        cut,
        compared=any(pd.notna(column[ours]).any() for column in output.columns.values()),
        difference=difference,
        in_open_period=bool(is_open and difference and difference.start >= latest),
        labels_ahead=bool(
            rerun.stamps[rerun.stamps > cut].tolist() == [following] and following < output.stamps[-1]
        ),
    )


def _stops_at_whole_blocks(output: Output, leaks: list[tuple[int, Difference]], timeline: Timeline) -> bool:
    """Whether the reruns only lack a last, partial block, as a walk-forward loop over whole blocks does.

    Their values then stop on a regular grid of rows. One that looks n rows ahead stops n before each cut,
    and a backward fill is constant over the rows that are lacking.
    """
    if len(leaks) < 4 or not all(difference.only_absent for _, difference in leaks):
        return False
    stops = timeline.moments.searchsorted([difference.start for _, difference in leaks])
    lacking = timeline.moments.searchsorted([cut for cut, _ in leaks], "right") - stops
    if len(set(lacking)) < 3 or len(set(stops)) < 3 or np.gcd.reduce(stops - stops[0]) < lacking.max():
        return False
    for cut, difference in leaks:
        rows = (output.start >= difference.start) & (output.start <= cut)
        if len(pd.unique(output.columns[difference.column, 0][rows])) > 1:
            return True
    return False


def _leak_report(
    evidence: _Evidence, cut: int, difference: Difference, tried: int, timeline: Timeline
) -> dict[str, Any]:
    output = evidence.output
    moment = (
        pd.Timestamp(cut) if timeline.zone is None else pd.Timestamp(cut, tz="UTC").tz_convert(timeline.zone)
    )
    was, became = _shown(output, difference)
    reason = (
        f"{_cell(evidence.path, output, difference)} is {was} with all the data, but "
        f"{became} with only what was known at {moment.isoformat()}, "
        "so it depends on later rows"
    )
    column: Any = difference.column
    if output.is_series:
        column = evidence.path[-1] if evidence.path and isinstance(evidence.path[-1], str) else output.name
    return {
        **_report("leak", max(tried, len(evidence.comparisons)), reason),
        "first": plain.simplify(difference.time),
        "column": None if column is None else shorten(str(column), 200),
    }


def _place(path: Path) -> str:
    return shorten("result" + "".join(f"[{key!r}]" for key in path), 200)


def _cell(path: Path, output: Output, difference: Difference) -> str:
    place = _place(path if output.is_series else (*path, difference.column))
    return f"{place} at {plain.simplify(difference.time)}"


def _shown(output: Output, difference: Difference) -> list[str]:
    """The cell in the whole run, and in the other."""
    cells = [difference.original, difference.rerun]
    if output.is_boolean(difference.column):
        cells = [bool(cell) if cell in (0, 1) else cell for cell in cells]
    return ["missing" if cell is None else shorten(_text(cell), 60) for cell in cells]


def _text(cell: Any) -> str:
    return str(cell) if isinstance(cell, bool) else text_of(cell)
