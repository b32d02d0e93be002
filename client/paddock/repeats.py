"""Folds the repeats in a job's stderr, so that a warning from a loop cannot crowd out everything else."""

import re
from collections import Counter

_MOST_READ = 200_000  # characters at each end; far more than any feedback shows

# As Python prints a warning: "FILE:LINE: Category: message", perhaps more lines of the message, and then the
# indented line of source.
_PLACE = r"\S.{0,300}?:\d+: "
_WARNING_OR_LINE = re.compile(
    rf"{_PLACE}(?P<message>[A-Z]\w*: .*(?:(?:\n(?!{_PLACE}).*){{0,12}}?(?=\n  \S))?)(?:\n  \S.*)?\n?|.+\n?|\n"
)


def fold(stderr: str) -> str:
    """Keeps the first of warnings that differ only in place and numbers, and of equal lines in a row."""
    if len(stderr) > 2 * _MOST_READ:
        return f"{fold(stderr[:_MOST_READ])}\n[…]\n{fold(stderr[-_MOST_READ:])}"
    first_texts: dict[str | int, str] = {}  # by a warning's message, or by another line's offset
    counts: Counter[str | int] = Counter()
    key: str | int = 0
    previous = ""
    for match in _WARNING_OR_LINE.finditer(stderr):
        if match["message"]:
            key = re.sub(r"\d+", "0", match["message"])
        elif match[0] != previous or previous.isspace():
            key = match.start()
        previous = match[0]
        first_texts.setdefault(key, previous)
        counts[key] += 1
    return "".join(
        text if counts[key] == 1 else f"{text.rstrip()}\n[and {counts[key] - 1:,} more like it]\n"
        for key, text in first_texts.items()
    )
