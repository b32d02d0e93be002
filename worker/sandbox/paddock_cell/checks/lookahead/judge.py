"""Turn the reruns into a verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from paddock.codec import plain
from paddock.codec.text import shorten

from .clock import NEVER, Clock
from .compare import Difference, Pairing
from .tracks import NO_TIME_INDEX, Path, Track, tables_in, text_of, track_like, tracks_in

# Early cuts fail for code that needs a long history, which is no reason to distrust the rest.
_ENOUGH_CUTS = 4


@dataclass
class Rerun:
    cut: int
    value: Any
    failure: str | None


@dataclass
class _Trial:
    """What one cut showed of one table."""

    cut: int
    compared: bool
    difference: Difference | None
    in_open_period: bool  # the difference is in a period that the cut may have left unfinished
    labels_ahead: bool  # the rerun's last row is stamped after the cut, as periods labelled by their end are


@dataclass
class _Case:
    """One table of the value, and the evidence about it."""

    path: Path
    track: Track
    periodic: bool
    trials: list[_Trial] = field(default_factory=list)

    def leaks(self, clock: Clock) -> list[tuple[int, Difference]]:
        labelled_by_end = any(trial.labels_ahead for trial in self.trials)
        found = [
            (trial.cut, trial.difference)
            for trial in self.trials
            if trial.difference and (labelled_by_end or not trial.in_open_period)
        ]
        return [] if _stops_at_whole_blocks(self.track, found, clock) else found


def verdict(value: Any, repeat: Any, reruns: Iterable[Rerun], clock: Clock) -> dict[str, Any]:
    """Give the reply's `lookahead` map. `repeat` is the value of a second run on the uncut frames."""
    tracks = tracks_in(value, clock) if clock.sources else {}
    if not tracks:
        return _report("unchecked", 0, NO_TIME_INDEX)
    repeated = dict(tables_in(repeat))
    doubts = {path: _unsteadiness(path, track, repeated.get(path)) for path, track in tracks.items()}
    cases = [
        _Case(path, track, track.is_periodic(clock)) for path, track in tracks.items() if not doubts[path]
    ]
    tried, failures = _gather(cases, reruns, clock)
    leaks = [(case, cut, difference) for case in cases for cut, difference in case.leaks(clock)]
    if leaks:
        return _leak_report(*min(leaks, key=lambda leak: leak[2].start), tried, clock)
    if doubt := next(filter(None, doubts.values()), None):
        return _report("unchecked", 0, doubt)
    note = (
        f"{len(failures)} of {len(failures) + tried} reruns on cut frames failed: {failures[-1]}"
        if failures
        else None
    )
    if len(failures) > tried and tried < _ENOUGH_CUTS:
        return _report("unchecked", tried, note)
    if not any(trial.compared for case in cases for trial in case.trials):
        return _report("unchecked", tried, "the value holds nothing but missing values before the cuts")
    return _report("clean", tried, note)


def _report(outcome: str, cuts: int, reason: str | None) -> dict[str, Any]:
    return {"verdict": outcome, "first": None, "column": None, "cuts": cuts, "reason": reason}


def _unsteadiness(path: Path, track: Track, table: Any) -> str | None:
    """Say how a table differs from itself on the same data."""
    again = track_like(track, table)
    if again is None:
        return f"a second run on the same data failed, or gave no table at {_place(path)}"
    pairing = Pairing(track, np.ones(len(track.start), bool), again, np.ones(len(again.start), bool))
    difference = pairing.first_difference(np.ones(len(pairing.start), bool))
    if difference is None:
        return None
    was, became = _shown(track, difference)
    return (
        f"the code differs from itself on the same data and seed: {_cell(path, track, difference)} was "
        f"{was}, then {became}; does it read the clock?"
    )


def _gather(cases: list[_Case], reruns: Iterable[Rerun], clock: Clock) -> tuple[int, list[str]]:
    """Add each rerun's trials to the cases. Give how many reruns served, and why the others did not."""
    tried, failures = 0, []
    for rerun in reruns:
        tables = {} if rerun.failure else dict(tables_in(rerun.value))
        pairs = [(case, track_like(case.track, tables.get(case.path))) for case in cases]
        for case, track in pairs:
            if track is not None:
                case.trials.append(_trial(case, track, rerun.cut, clock))
        lost = next((case.path for case, track in pairs if track is None), None)
        if lost is None:
            tried += 1
        else:
            failures.append(shorten(rerun.failure or f"no time-indexed table at {_place(lost)}", 300))
    return tried, failures


def _trial(case: _Case, rerun: Track, cut: int, clock: Clock) -> _Trial:
    track = case.track
    withheld = clock.first_withheld(cut)
    passed = track.stamps.searchsorted(cut, "right")
    latest = track.stamps[passed - 1] if passed else -NEVER
    following = track.stamps[passed] if passed < len(track.stamps) else NEVER

    # Rows that are due before the first withheld row had all their data in both runs.
    ours = track.due < withheld
    pairing = Pairing(track, ours, rerun, rerun.due < withheld)
    start, lost, added = pairing.start, pairing.theirs < 0, pairing.ours < 0
    excused = (lost | added) & (start > cut)
    excused |= added & (start < track.stamps[0])  # a tail() reaches further back
    if case.periodic:  # an unfinished period that is stamped with its last bar so far
        excused |= added & (start > latest)
    if len(rerun.stamps) and rerun.stamps[-1] in clock.last_kept(cut):
        excused |= lost & (start > rerun.stamps[-1])  # the value ends where a frame does, as over a weekend
    difference = pairing.first_difference(~excused)

    is_open = case.periodic and withheld < following
    return _Trial(
        cut,
        compared=any(pd.notna(column[ours]).any() for column in track.columns.values()),
        difference=difference,
        in_open_period=bool(is_open and difference and difference.start >= latest),
        labels_ahead=bool(
            rerun.stamps[rerun.stamps > cut].tolist() == [following] and following < track.stamps[-1]
        ),
    )


def _stops_at_whole_blocks(track: Track, leaks: list[tuple[int, Difference]], clock: Clock) -> bool:
    """Whether the reruns only lack a last, partial block, as a walk-forward loop over whole blocks does.

    Their values then stop on a regular grid of rows. One that looks n rows ahead stops n before each cut,
    and a backward fill is constant over the rows that are lacking.
    """
    if len(leaks) < 4 or not all(difference.only_absent for _, difference in leaks):
        return False
    stops = clock.moments.searchsorted([difference.start for _, difference in leaks])
    lacking = clock.moments.searchsorted([cut for cut, _ in leaks], "right") - stops
    if len(set(lacking)) < 3 or len(set(stops)) < 3 or np.gcd.reduce(stops - stops[0]) < lacking.max():
        return False
    for cut, difference in leaks:
        rows = (track.start >= difference.start) & (track.start <= cut)
        if len(pd.unique(track.columns[difference.column, 0][rows])) > 1:
            return True
    return False


def _leak_report(case: _Case, cut: int, difference: Difference, tried: int, clock: Clock) -> dict[str, Any]:
    track = case.track
    moment = pd.Timestamp(cut) if clock.zone is None else pd.Timestamp(cut, tz="UTC").tz_convert(clock.zone)
    was, became = _shown(track, difference)
    reason = (
        f"{_cell(case.path, track, difference)} is {was} with all the data, but "
        f"{became} with only what was known at {moment.isoformat()}, "
        "so it depends on later rows"
    )
    column: Any = difference.column
    if track.is_series:
        column = case.path[-1] if case.path and isinstance(case.path[-1], str) else track.name
    return {
        **_report("leak", max(tried, len(case.trials)), reason),
        "first": plain.simplify(difference.time),
        "column": None if column is None else shorten(str(column), 200),
    }


def _place(path: Path) -> str:
    return shorten("result" + "".join(f"[{key!r}]" for key in path), 200)


def _cell(path: Path, track: Track, difference: Difference) -> str:
    place = _place(path if track.is_series else (*path, difference.column))
    return f"{place} at {plain.simplify(difference.time)}"


def _shown(track: Track, difference: Difference) -> list[str]:
    """The cell in the whole run, and in the other."""
    cells = [difference.original, difference.rerun]
    if track.is_boolean(difference.column):
        cells = [bool(cell) if cell in (0, 1) else cell for cell in cells]
    return ["missing" if cell is None else shorten(_text(cell), 60) for cell in cells]


def _text(cell: Any) -> str:
    return str(cell) if isinstance(cell, bool) else text_of(cell)
