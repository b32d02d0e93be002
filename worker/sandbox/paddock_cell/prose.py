"""Finds the code in a model's answer that is not itself Python.

All that is not code becomes blank lines, so a line number still points into the text as it was sent.
`paddock scan` uses this module too, so it imports no library.
"""

import ast
import re
import textwrap
import warnings
from typing import NamedTuple

_FENCE = re.compile(r"(?P<mark>`{3,}|~{3,})[ \t]*(?P<language>[\w+-]*)[^`]*$")
_PYTHON = re.compile(r"i?py(thon)?[\d.]*", re.IGNORECASE)
# Some servers put the opening tag in the prompt, so that the answer has only the closing one.
_THOUGHT_END = re.compile(r"^[ \t]*</think(ing)?>|</think(ing)?>(?![^\n]*['\"])", re.MULTILINE)
_THOUGHT_START = re.compile(r"^[ \t]*<think(ing)?>", re.MULTILINE)
_TAG = re.compile(r"<(/?)(?:code|python)(?: [^<>\n]{0,200})?>")


class _Block(NamedTuple):
    line: int  # counted from 0
    text: str
    language: str = "python"


def extract(text: str) -> str | None:
    """The code in `text`, which does not parse. The code may have a syntax error of its own."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    answer = _without_thoughts(text)
    if answer is None:
        return None
    blocks = [] if _parse(textwrap.dedent(answer)) else _fenced(answer) or _tagged(answer)
    lines: list[str] = []
    for block in blocks or [_Block(0, answer)]:
        lines += [""] * (block.line - len(lines))
        lines += textwrap.dedent(block.text).split("\n")
    code = "\n".join(lines)
    return code if code.strip() and code != text else None


def _without_thoughts(text: str) -> str | None:
    """None where the answer was cut short in a thought, so that its last code is a draft."""
    kept, at = [], 0
    while end := _THOUGHT_END.search(text, at):
        start = _THOUGHT_START.search(text[at : end.start()])
        if (start and _open_quote(text[at : at + start.start()], "")) or (at and not start):
            break  # These tags are in the code.
        begin = at + start.start() if start else at
        kept += [text[at:begin], "\n" * text.count("\n", begin, end.end())]
        at = end.end()
    rest = text[at:].lstrip(" ") if at else text
    return None if _THOUGHT_START.match(rest.lstrip()) else "".join([*kept, rest])


def _parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _is_code(text: str) -> bool:
    """A lone word or number parses too, and so does `Output: 5`."""
    tree = _parse(textwrap.dedent(text))
    return tree is not None and not all(
        (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Name | ast.Constant))
        or (isinstance(statement, ast.AnnAssign) and statement.value is None)
        for statement in tree.body
    )


def _open_quote(line: str, quote: str) -> str:
    """The triple quote that is open after `line`, given the one that was open before it."""
    for found in re.findall(r"\"\"\"|'''", line):
        quote = "" if found == quote else quote or found
    return quote


def _in_string(before: str, fence: str) -> bool:
    return before.endswith(("'", '"')) and before[-1] in fence


def _fenced(text: str) -> list[_Block]:
    """The blocks that are marked as Python, or else the unmarked ones that are code."""
    lines = text.split("\n")
    blocks = []
    start, language, quote = 0, None, ""  # There is no language outside a block.
    for number, line in enumerate(lines):
        quote = _open_quote(line, quote)
        fence = None if quote else _FENCE.search(line[-200:])
        if not fence:
            continue
        before = line[: len(line) - len(fence[0])]
        if language is not None and before.strip() and (fence[0].strip("`~ \t") or "#" in before):
            continue
        if (fence["mark"][0] == "~" and before.strip()) or (
            language is None and _in_string(before, fence[0])
        ):
            continue
        body = "\n".join([*lines[start:number], before])
        # Text that began and ended with a fence has lost those two, and so starts inside a block.
        if start == 0 and not fence["language"] and _is_code(body):
            language = "python"
        if language is not None and (language or not fence["language"]):
            blocks.append(_Block(start, body, language))
        start = number + 1
        language = fence["language"] if fence["language"] or language is None else None
    if language is not None:
        blocks.append(_Block(start, "\n".join(lines[start:]), language))
    marked = [block for block in blocks if _PYTHON.fullmatch(block.language)]
    unmarked = [block for block in blocks if not block.language and _is_code(block.text)]
    if marked and (marked[0].line > 0 or len(marked) > 1):
        return marked
    return marked + unmarked


def _tagged(text: str) -> list[_Block]:
    """A tag counts only where it opens a line. In a sentence it marks a name, and in code it is HTML."""
    blocks = []
    line, seen, start, quote = 0, 0, None, ""
    for tag in _TAG.finditer(text):
        quote = _open_quote(text[seen : tag.start()], quote)
        opens_line = not text[seen : tag.start()].rpartition("\n")[2].strip()
        line += text.count("\n", seen, tag.start())
        seen = tag.end()
        if quote:
            continue
        if start is None and not tag[1] and (opens_line or text.startswith("\n", seen)):
            start = line, seen
        elif start is not None and tag[1]:
            blocks.append(_Block(start[0], text[start[1] : tag.start()]))
            start = None
    return [*blocks, _Block(start[0], text[start[1] :])] if start else blocks
