"""What to do instead, in words for the model that wrote the job."""

import difflib
import itertools
import os
import re
import traceback
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from paddock.codec.text import shorten

from . import JOB_FILENAME, files, mistakes, steps, tracebacks

_MOST_LISTED = 30
_MOST_COMPARED = 5000
_MOST_FRAMES = 8

Frames = Mapping[str, Any]


def for_denial(rule: str | None, frames: Frames) -> str:
    if rule == "process":
        return "A job cannot start a program or a process. Do the work in Python itself; threads are allowed."
    if rule == "network":
        return f"There is no network here. {_data_arrives(frames)}"
    if rule == "file":
        return (
            "Only the job's own folder can be used. To return a file, save it under a bare name such as "
            f"'table.csv', and it comes back as an artifact. {_data_arrives(frames)}"
        )
    return f"A job can only compute: it cannot change the system or reach outside. {_data_arrives(frames)}"


def for_unsendable(advice: str) -> str:
    """Two lines, since a reader that has shown the error's message leaves out the first."""
    return f"{advice}\n`result` is sent back as the job's value, so give a working object another name."


def for_error(error: BaseException, frames: Frames) -> str | None:
    if isinstance(error, KeyError):
        return _missing_key(error, frames)
    if isinstance(error, NameError) and not isinstance(error, UnboundLocalError):
        return _missing_name(error, frames)
    if _lacks_optional_library(error):
        return (
            "That method needs a library that is not installed here, and a job cannot install one. To show a "
            "table, return it or print df.to_string(); to save one, use df.to_csv('name.csv')."
        )
    if not tracebacks.raised_by_job(error) and (known := mistakes.for_message(tracebacks.message_of(error))):
        return known
    if isinstance(error, AttributeError):
        return _missing_attribute(error, frames)
    if isinstance(error, OSError) and (folder := _missing_folder(error)):
        return (
            f"The folder {shorten(folder, 200)!r} does not exist. Save under a bare name, or make the folder "
            f"first: pathlib.Path({shorten(folder, 200)!r}).mkdir(parents=True, exist_ok=True)."
        )
    if isinstance(error, FileNotFoundError) and files.brought:
        paths = list(files.brought)
        return f"{_nearest(error.filename, paths)}The job's files are: {_listing(paths)}."
    if isinstance(error, FileNotFoundError) and steps.ended:
        return f"The job's folder holds only what this chain's steps put there. {_data_arrives(frames)}"
    if isinstance(error, FileNotFoundError):
        return (
            f"The job's folder starts empty, and no file lasts from an earlier job. {_data_arrives(frames)}"
        )
    if isinstance(error, SyntaxError) and error.filename == JOB_FILENAME:
        return _bad_syntax(error)
    if isinstance(error, RecursionError):
        return "The calls or expressions nest too deeply. Check the recursion's base case, or use a loop."
    if isinstance(error, SystemExit):
        return (
            "Set `result` and let the code run to its end, or raise an exception that says what went wrong."
        )
    if isinstance(error, EOFError):
        return "Nobody can answer input() here. Take settings from `params`."
    if isinstance(error, ModuleNotFoundError):
        return "That module is not installed here, and a job cannot install one. " + mistakes.in_place_of(
            error.name
        )
    return None


def _missing_folder(error: OSError) -> str | None:
    """The folder that the job tried to write into, where that is what is missing."""
    if named := re.match(r"Cannot save file into a non-existent directory: '(.+)'", str(error)):
        return named[1]
    if not isinstance(error, FileNotFoundError) or not isinstance(error.filename, str | os.PathLike):
        return None
    called = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    writes = any(re.match(r"_?(save|write|dump|to_)", name) for name in called[1:]) or re.search(
        r"""open\(.*['"][wax][bt+]*['"]""", tracebacks.failing_source(error)
    )
    folder = os.path.dirname(os.fsdecode(error.filename))
    return folder if writes and folder and not os.path.isdir(folder) else None


def _bad_syntax(error: SyntaxError) -> str | None:
    if tracebacks.failing_source(error).startswith(("```", "<think")):
        return "No Python was found in that text. Send the code, bare or in a ```python fence."
    if error.msg == "'await' outside function":
        return "This policy has no event loop. Write plain functions, without `async` and `await`."
    if re.match(r"%+\w|!\w", tracebacks.failing_source(error)):
        return (
            "This is a script, not a notebook: remove the lines that start with % or !. Charts come back "
            "without them, and nothing can be installed."
        )
    if error.msg == "'return' outside function":
        return "The code is a script, not a function's body: write `result = ...` in place of `return ...`."
    return None


def _lacks_optional_library(error: BaseException) -> bool:
    """As pandas says it for df.style, to_markdown(), to_excel() and to_parquet()."""
    return isinstance(error, ImportError | AttributeError) and bool(
        re.search(r"\b(jinja2|tabulate|openpyxl|fastparquet)\b", tracebacks.message_of(error), re.IGNORECASE)
    )


def _data_arrives(frames: Frames) -> str:
    return f"Data arrives as frames, already bound to variables. {_frames(frames)}"


def _frames(frames: Frames) -> str:
    if not frames:
        return "This job was given no frames."
    shown = [_describe(name, frame) for name, frame in itertools.islice(frames.items(), _MOST_FRAMES)]
    if len(frames) > _MOST_FRAMES:
        shown.append(f"The other frames are {_listing(list(frames)[_MOST_FRAMES:])}.")
    return " ".join(shown)


def _describe(name: str, item: Any) -> str:
    if isinstance(item, pd.DataFrame):
        return f"`{name}` has the columns {_listing(item.columns)}, and {_index(item.index)}."
    if isinstance(item, pd.Series):
        return f"`{name}` is a Series with {_index(item.index)}."
    if isinstance(item, dict):
        return f"`{name}` has the keys {_listing(item)}." if item else f"`{name}` is empty."
    return f"`{name}` is an array of shape {item.shape}."


def _index(index: pd.Index) -> str:
    names = [name for name in index.names if name is not None]
    called = f" ({_listing(names)})" if names else ""
    if index.empty:
        return f"an empty index{called}"
    return f"an index{called} from {_bound(index[0])} to {_bound(index[-1])}"


def _bound(label: object) -> str:
    return shorten(str(label).removesuffix(" 00:00:00"), 60)


def _listing(labels: Any) -> str:
    shown = ", ".join(shorten(repr(label), 60) for label in itertools.islice(labels, _MOST_LISTED))
    return (
        f"{shown} and {len(labels) - _MOST_LISTED:,} more"
        if len(labels) > _MOST_LISTED
        else shown or "(none)"
    )


def _nearest(word: object, names: Iterable[object]) -> str:
    """A 'Did you mean' sentence, or an empty string if no name is close."""
    if not isinstance(word, str):
        return ""
    known = {
        name.casefold(): name
        for name in itertools.islice(names, _MOST_COMPARED)
        if isinstance(name, str) and name != word and len(name) < 200
    }
    close = difflib.get_close_matches(word[:200].casefold(), known, n=1)
    return f"Did you mean {known[close[0]]!r}? " if close else ""


def _variables(error: BaseException) -> dict[str, Any]:
    """What the failing line could see."""
    frames = tracebacks.job_frames(error)
    return {**frames[-1][0].f_globals, **frames[-1][0].f_locals} if frames else {}


def _containers_on_line(error: BaseException) -> dict[str, Any]:
    variables = _variables(error)
    words = re.findall(r"(?<![.'\"\w])\w+", tracebacks.failing_source(error))
    return {
        word: variables[word]
        for word in words
        if isinstance(variables.get(word), pd.DataFrame | pd.Series | dict)
    }


def _labels(item: Any) -> list[object]:
    if not isinstance(item, pd.DataFrame | pd.Series | dict):
        return []
    labels = itertools.islice(item.keys(), _MOST_COMPARED)
    return [part for label in labels for part in (label if isinstance(label, tuple) else [label])]


def _missing_key(error: KeyError, frames: Frames) -> str:
    key = error.args[0] if error.args else None
    if isinstance(key, str) and (
        quoted := re.search(r"\[(?:Index\(\[)?'(.+?)'|^Column not found: (.+)", key)
    ):
        key = quoted[1] or quoted[2]  # pandas gives a sentence where several labels were asked for
    used = _containers_on_line(error)
    items = used | {name: frame for name, frame in frames.items() if name not in used}
    for name, item in items.items():
        if isinstance(key, str) and isinstance(item, pd.DataFrame | pd.Series) and key in item.index.names:
            return (
                f"{key!r} is the index of `{name}`, not a column: use `{name}.index`, or "
                f"`{name}.reset_index()` to make it one. {_frames(items)}"
            )
    for name, item in used.items():
        if isinstance(item, pd.DataFrame | pd.Series) and (advice := _misused_key(key, name, item)):
            return f"{advice} {_frames(items)}"
    suggestion = _nearest(key, (label for item in (used or items).values() for label in _labels(item)))
    return suggestion + _frames(items)


def _misused_key(key: object, name: str, table: pd.DataFrame | pd.Series) -> str | None:
    timed = isinstance(table.index, pd.DatetimeIndex)
    if type(key) is int and timed:
        return f"[{key}] looks for a label. For a position, write .iloc[{key}]."
    if isinstance(key, str) and timed and re.fullmatch(r"\d{4}(-\d\d){0,2}", key):
        if key in table.index:
            return f"To pick rows by date, write {name}.loc[{key!r}]."
        return (
            f"No row has that date. {name}.loc[:{key!r}].iloc[-1] is the last one up to it, if there is one."
        )
    if isinstance(table, pd.Series):
        return None
    if isinstance(key, tuple) and key and all(isinstance(part, str) and part in table for part in key):
        return f"Several columns need two pairs of brackets: {name}[{list(key)!r}]."
    for label, column in itertools.islice(table.items(), _MOST_LISTED if isinstance(key, str) else 0):
        if column.dtype.kind == "O" and column.iloc[:_MOST_COMPARED].isin([key]).any():
            return f"{key!r} is a value in the column {label!r}: write {name}[{name}[{label!r}] == {key!r}]."
    return None


def _missing_name(error: NameError, frames: Frames) -> str:
    variables = _variables(error)
    for name, frame in frames.items():
        if isinstance(frame, pd.DataFrame) and error.name in _labels(frame):
            return f"{error.name!r} is a column: write {name}[{error.name!r}]. {_frames(frames)}"
    if isinstance(variables.get("params"), dict) and error.name in variables["params"]:
        return f"{error.name!r} is a parameter: write params[{error.name!r}]. {_frames(frames)}"
    if statement := mistakes.import_of(error.name):
        return f"Add `{statement}`: only `pd` and `np` are there without an import."
    suggestion = _nearest(error.name, (name for name in variables if not name.startswith("__")))
    if steps.ended:
        if error.name == "result":
            suggestion = "`result` belongs to one job, so keep what a later step needs under another name. "
        # The latest come first, since a long list is cut short.
        names = [name for name in reversed(variables) if isinstance(name, str) and not name.startswith("__")]
        return f"{suggestion}The variables that exist are {_listing(names)}. {_frames(frames)}"
    return (
        f"{suggestion}A job starts with only `pd`, `np`, `params` and its frames. A frame that an earlier "
        f"job kept is bound only where this job's `frames` names it. {_frames(frames)}"
    )


def _missing_attribute(error: AttributeError, frames: Frames) -> str | None:
    owner, name = error.obj, error.name
    if name is None:
        return None
    if isinstance(owner, dict) and name in owner:
        return f"{name!r} is a key of that dict: write [{name!r}]."
    public = [attribute for attribute in dir(owner) if not attribute.startswith("_")]
    if not isinstance(owner, pd.DataFrame):
        return _nearest(name, public).strip() or None
    variable = next((word for word, item in _variables(error).items() if item is owner), "the DataFrame")
    others = {word: frame for word, frame in frames.items() if word != variable}
    return (_nearest(name, _labels(owner)) or _nearest(name, public)) + _frames({variable: owner} | others)
