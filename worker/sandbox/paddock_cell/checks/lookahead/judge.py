"""Turn the reruns into a verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from paddock.codec import plain
from paddock.codec.text import shorten

from ..names import listed
from .compare import Difference, Pairing
from .items import Item, Path, Stamps, name_of, parts_of
from .outputs import Output, text_of
from .timeline import NEVER, Timeline
from .variables import is_earnings

# Early cuts fail for code that needs a long history, which is no reason to distrust the rest.
_ENOUGH_CUTS = 4
_MOST_NAMED = 50  # items in `covered` and in `uncovered`


@dataclass
class CutRerun:
    cut: int
    picked: dict[str, Any]
    failure: str | None


@dataclass
class _Comparison:
    """What one cut showed of one table."""

    cut: int
    compared: bool
    difference: Difference | None
    in_open_period: bool  # the difference is in a period that the cut may have left unfinished
    labels_ahead: bool  # the rerun's last row is stamped after the cut, as periods labelled by their end are
    doubt: str | None  # why a difference that was found may be no leak


@dataclass
class _Evidence:
    """One item, and what the cuts showed of it."""

    item: Item
    periodic: bool
    comparisons: list[_Comparison] = field(default_factory=list)

    def leaks(self, timeline: Timeline) -> list[tuple[int, Difference]]:
        labelled_by_end = any(comparison.labels_ahead for comparison in self.comparisons)
        found = [
            (comparison.cut, comparison.difference)
            for comparison in self.comparisons
            if comparison.difference and (labelled_by_end or not comparison.in_open_period)
        ]
        return [] if _stops_at_whole_blocks(self.item.output, found, timeline) else found

    def doubt(self) -> str | None:
        """Say why the item is neither clean nor a sure leak, if that is so."""
        if not any(comparison.compared for comparison in self.comparisons):
            return "it holds nothing but missing values before the cuts"
        return next((comparison.doubt for comparison in self.comparisons if comparison.doubt), None)


def verdict(
    items: list[Item],
    others: list[Path],
    repeat: dict[str, Any],
    reruns: Iterable[CutRerun],
    timeline: Timeline,
) -> dict[str, Any]:
    """Give the reply's `lookahead` map.

    `others` are the parts of the value that are no items, and `repeat` is a second run on the uncut frames.
    """
    repeated = parts_of(repeat)
    unsteady = {item.path: _difference_from_itself(item, repeated) for item in items}
    all_evidence = [
        _Evidence(item, item.output.is_periodic(timeline)) for item in items if not unsteady[item.path]
    ]
    tried, failures = _gather(all_evidence, reruns, timeline)
    doubts = unsteady | {evidence.item.path: evidence.doubt() for evidence in all_evidence}
    leaks = [
        (evidence, cut, difference)
        for evidence in all_evidence
        if evidence.item.stamps is not Stamps.FRAME or not doubts[evidence.item.path]
        for cut, difference in evidence.leaks(timeline)
    ]
    if leaks:
        first = min(leaks, key=lambda leak: (leak[0].item.is_variable, leak[2].start))
        return _leak_report(*first, tried, timeline)
    if doubt := next(
        (unsteady[item.path] for item in items if unsteady[item.path] and not item.is_variable), None
    ):
        return report("unchecked", 0, doubt)
    notes = []
    if failures:
        notes.append(
            f"{len(failures)} of {len(failures) + tried} reruns on cut frames failed: {failures[-1]}"
        )
        if len(failures) > tried and tried < _ENOUGH_CUTS:
            return report("unchecked", tried, notes[0])
    covered = [name_of(path) for path, doubt in doubts.items() if not doubt]
    doubted = [(name_of(path), doubt) for path, doubt in doubts.items() if doubt]
    notes += [f"{name} was not judged: {doubt}" for name, doubt in doubted[:2]]
    if not covered:
        return report("unchecked", tried, "; ".join(notes))
    untimed = [name_of(path) for path in others]
    if untimed:
        notes.append(
            f"{listed(untimed)} may still use later rows: only items with a row for each time are compared, "
            "and a score needs the placebo check"
        )
    if untimed or doubted or any(item.is_variable for item in items):
        notes.insert(0, f"this covers only {listed(covered)}")
    uncovered = untimed + [name for name, _ in doubted]
    coverage = {"covered": covered[:_MOST_NAMED], "uncovered": uncovered[:_MOST_NAMED]}
    return report("clean", tried, "; ".join(notes) or None) | coverage


def report(outcome: str, cuts: int, reason: str | None) -> dict[str, Any]:
    fields = {"verdict": outcome, "first": None, "column": None, "cuts": cuts, "reason": reason}
    return fields | {"covered": [], "uncovered": []}


def _difference_from_itself(item: Item, repeated: dict[Path, Any]) -> str | None:
    """Say how an item differs from itself on the same data."""
    output, again = item.output, item.in_rerun(repeated, NEVER)
    if again is None:
        return f"a second run on the same data failed, or gave no table at {name_of(item.path)}"
    pairing = Pairing(output, np.ones(len(output.start), bool), again, np.ones(len(again.start), bool))
    difference = pairing.first_difference(np.ones(len(pairing.start), bool))
    if difference is None:
        return None
    was, became = _shown(output, difference)
    return (
        f"the code differs from itself on the same data and seed: {_cell(item, difference)} was "
        f"{was}, then {became}; does it read the clock?"
    )


def _gather(
    all_evidence: list[_Evidence], reruns: Iterable[CutRerun], timeline: Timeline
) -> tuple[int, list[str]]:
    """Compare each rerun with the real run. Give how many could be compared, and why the others could not."""
    # A rerun may lack a variable, or an array that had a frame's length by chance, and serve all the same.
    paths = [evidence.item.path for evidence in all_evidence]
    required = [
        evidence.item.path
        for evidence in all_evidence
        if not evidence.item.is_variable and evidence.item.stamps is not Stamps.FRAME
    ]
    tried, failures = 0, []
    for rerun in reruns:
        parts, lost = parts_of(rerun.picked), []
        for evidence in all_evidence:
            output = evidence.item.in_rerun(parts, rerun.cut)
            if output is None:
                lost.append(evidence.item.path)
            else:
                evidence.comparisons.append(_compare(evidence, output, rerun.cut, timeline))
        if len(lost) < len(paths):
            lost = [path for path in lost if path in required]
        if lost:
            failures.append(shorten(rerun.failure or f"no time-indexed table at {name_of(lost[0])}", 300))
        else:
            tried += 1
    return tried, failures


def _compare(evidence: _Evidence, rerun: Output, cut: int, timeline: Timeline) -> _Comparison:
    output = evidence.item.output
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
    difference, doubt = pairing.first_difference(~excused), None
    if difference and evidence.item.is_variable:
        if (added & (start < output.stamps[0])).any():
            difference, doubt = (
                None,
                "it starts earlier on less data, as after a split at a share of the rows",
            )
        elif not (difference := pairing.first_difference(~excused & ~lost & ~added)):
            doubt = "its last rows need later ones, as after dropping the rows that have no label yet"
        elif difference.start >= latest and is_earnings(evidence.item.path[-1]):
            difference, doubt = None, "each row needs the next, as when a return is stamped with its decision"
    if difference and _may_be_reordered(evidence.item, difference, cut):
        doubt = "it has no times, and its rows may not be in the frame's order"

    is_open = evidence.periodic and withheld < following
    return _Comparison(
        cut,
        compared=any(pd.notna(column[ours]).any() for column in output.columns.values()),
        difference=difference,
        in_open_period=bool(is_open and difference and difference.start >= latest),
        labels_ahead=bool(
            rerun.stamps[rerun.stamps > cut].tolist() == [following] and following < output.stamps[-1]
        ),
        doubt=doubt,
    )


def _may_be_reordered(item: Item, difference: Difference, cut: int) -> bool:
    """Code often sorts a frame that is not simply in order of time. Its rows then differ from early on."""
    if item.frame is None or np.array_equal(item.frame.known_by_row, item.frame.known):
        return False
    stamps = item.output.stamps
    return bool(stamps.searchsorted(difference.start) < 0.75 * stamps.searchsorted(cut))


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
    item, output = evidence.item, evidence.item.output
    moment = (
        pd.Timestamp(cut) if timeline.zone is None else pd.Timestamp(cut, tz="UTC").tz_convert(timeline.zone)
    )
    was, became = _shown(output, difference)
    reason = (
        f"{_cell(item, difference)} is {was} with all the data, but "
        f"{became} with only what was known at {moment.isoformat()}, "
        "so it depends on later rows"
    )
    column: Any = difference.column
    if output.is_series:
        is_named = item.path != ("result",) and isinstance(item.path[-1], str)
        column = item.path[-1] if is_named else output.name
    return {
        **report("leak", max(tried, len(evidence.comparisons)), reason),
        "first": plain.simplify(difference.time),
        "column": None if column is None else shorten(str(column), 200),
    }


def _cell(item: Item, difference: Difference) -> str:
    place = name_of(item.path if item.output.is_series else (*item.path, difference.column))
    return f"{place} at {plain.simplify(difference.time)}"


def _shown(output: Output, difference: Difference) -> list[str]:
    """The cell in the whole run, and in the other."""
    cells = [difference.original, difference.rerun]
    if output.is_boolean(difference.column):
        cells = [bool(cell) if cell in (0, 1) else cell for cell in cells]
    return ["missing" if cell is None else shorten(_text(cell), 60) for cell in cells]


def _text(cell: Any) -> str:
    return str(cell) if isinstance(cell, bool) else text_of(cell)
