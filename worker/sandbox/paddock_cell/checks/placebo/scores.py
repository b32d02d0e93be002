"""Find what the placebo check is to judge in a job's value or variables, and reduce it to a number."""

import decimal
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from paddock import evaluation
from paddock.codec import timeaxis
from paddock.codec.text import shorten

from ..names import DECISION, vocabulary, words

NUMBER, RETURNS, EQUITY, SUMMED = "number", "returns", "equity", "summed"
_KEYS = """strategyreturns strategyreturn returns equity sharpe sharperatio netreturns portfolioreturns
    strategy pnl equitycurve""".split()  # noqa: SIM905
# A variable called `returns` is usually the market's, and would pass whatever the strategy did.
_VARIABLES = [name for name in _KEYS if name != "returns"] + ["stratret", "strategyret", "portfoliovalue"]
_MOST_SCORES = 3
_MOST_UNCOVERED, _MOST_KEYS, _MOST_DEPTH = 50, 200, 4
_NEVER_ZERO = vocabulary(
    "win hit accuracy auc drawdown volatility turnover trades count wealth balance equity"
)
_FEWEST_RETURNS = 10
_ADVICE = "a number that is about zero with no skill, a Series of returns or an equity curve"

# Where a score is: ["value", key or None], ["variable", name], or ["variable", name, column].
Place = list[Any]


class NoScore(Exception):
    """The message says why, for the model."""


def describe(place: Place) -> str:
    root, keys = ("result", place[1:]) if place[0] == "value" else (place[1], place[2:])
    return shorten(root + "".join(f"[{key!r}]" for key in keys if key is not None), 100)


def _keys_of(item: Any) -> list[str]:
    if isinstance(item, pd.Series):
        return [key for key in item.index if isinstance(key, str)] if len(item) < 200 else []
    return [key for key in item if isinstance(key, str)] if isinstance(item, Mapping | pd.DataFrame) else []


def fetch(place: Place, value: Any, namespace: Mapping[str, Any]) -> Any:
    item = value if place[0] == "value" else namespace
    for key in place[1:]:
        if key is not None:
            if key not in _keys_of(item):
                raise NoScore(f"there is no {describe(place)}")
            item = item[key]
    return item


def _named(item: Any, wanted: list[str]) -> list[str]:
    keys = {"".join(words(key)): key for key in _keys_of(item)}
    return [keys[name] for name in wanted if name in keys]


def find(score: str | None, value: Any, namespace: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Give each score's place, form and content. Without a name all the usual ones are taken, since an
    honest Series says nothing of the Sharpe ratio beside it."""
    if score is not None:
        if score not in _keys_of(value) and score not in namespace:
            raise NoScore(f"`score` is {shorten(score, 60)!r}, but the job has no such key or variable")
        return [_read(["value" if score in _keys_of(value) else "variable", score], value, namespace)]
    in_value: list[Place] = [["value", key] for key in _named(value, _KEYS)]
    in_value = in_value or [["value", None]]
    in_variables: list[Place] = [["variable", name] for name in _named(namespace, _VARIABLES)]
    for name, item in list(namespace.items()):
        if isinstance(item, pd.DataFrame) and not name.startswith("_"):
            in_variables += [["variable", name, column] for column in _named(item, _VARIABLES)]
    problems = []
    for places in (in_value, in_variables):
        found = []
        for place in places:
            try:
                found.append(_read(place, value, namespace))
            except NoScore as problem:
                problems.append(problem)
        if found:
            # Several series usually say the same, and must not crowd out the number.
            later = sorted(found[1:], key=lambda each: each["form"] != NUMBER)
            return [found[0], *later][:_MOST_SCORES] if len(found) > _MOST_SCORES else found
    if value is None or (isinstance(value, Mapping) and in_value == [["value", None]]):
        raise NoScore(
            f"the job gives no `returns`, `equity` or `sharpe`; return one, or set `score` to {_ADVICE}"
        )
    raise problems[0]


def _figures(item: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    """Give the parts of a value that a reader may take for its score."""
    if isinstance(item, float | np.floating):
        if math.isfinite(item) and _NEVER_ZERO.isdisjoint(words(place[-1])):
            yield place, item
    elif isinstance(item, Mapping) and len(place) <= _MOST_DEPTH:
        for key in list(item)[:_MOST_KEYS]:
            yield from _figures(item[key], [*place, key])
    elif type(item) in (list, tuple) and len(item) < _FEWEST_RETURNS and len(place) <= _MOST_DEPTH:
        for position, entry in enumerate(item):
            yield from _figures(entry, [*place, position])
    elif isinstance(item, pd.Series) and (keys := _keys_of(item)):
        yield from _figures({key: item[key] for key in keys}, place)
    elif isinstance(item, pd.Series | np.ndarray) and "".join(words(place[-1])) in _KEYS:
        yield place, item


def uncovered(judged: list[dict[str, Any]], value: Any, namespace: Mapping[str, Any]) -> list[str]:
    """Name the other figures of the value, and the Sharpe ratios that the job may have printed."""
    figures = list(_figures(value, ["value"]))
    for name, item in list(namespace.items()):
        if "sharpe" in words(name) and isinstance(item, float | np.floating):
            figures += _figures(item, ["variable", name])
    names = {describe(score["place"]) for score in judged}
    seen = {score["content"] for score in judged if score["form"] == NUMBER}
    others = []
    for place, item in figures:
        is_number = isinstance(item, float | np.floating)
        if describe(place) not in names and not (is_number and item in seen):
            others.append(describe(place))
            seen |= {item} if is_number else set()
    return others[:_MOST_UNCOVERED]


def _read(place: Place, value: Any, namespace: Mapping[str, Any]) -> dict[str, Any]:
    item, name = fetch(place, value, namespace), describe(place)
    content = as_score(item, name)
    named = set(words(place[-1]))
    if isinstance(content, float):
        if not math.isfinite(content):
            raise NoScore(f"{name} is {content}")
        if named & _NEVER_ZERO:
            raise NoScore(f"{name} is not about zero for a strategy with no skill; give {_ADVICE}")
        return {"place": place, "form": NUMBER, "content": content}
    if len(content) < _FEWEST_RETURNS:
        raise NoScore(f"{name} has only {len(content)} numbers, too few for a Sharpe ratio")
    levels = content.to_numpy()
    if levels.min() == levels.max():
        raise NoScore(f"{name} never changes")
    named |= set(words(getattr(item, "name", None))) if place[-1] is None else set()
    is_whole = (levels == levels.round()).all() and abs(levels).max() <= 2
    if is_whole or (named & DECISION and not named & {"returns", "return", "ret", "pnl"}):
        raise NoScore(f"{name} looks like positions, not what they earned; give {_ADVICE}")
    return {"place": place, "form": _form(levels), "content": content}


def _form(levels: np.ndarray) -> str:
    """Tell returns, which jump about, from a curve, whose neighbouring rows are close."""
    levels = levels / abs(levels).max()
    steps = np.diff(levels)
    if levels.min() > 0 and levels[0] > 3 * np.median(abs(steps[:_FEWEST_RETURNS])):
        return EQUITY
    return SUMMED if steps.var() < 0.3 * levels.var() else RETURNS


def as_score(item: Any, name: str) -> float | pd.Series:
    """Give a number, or a Series of finite floats in order of time. A panel is averaged over its symbols."""
    if isinstance(item, pd.DataFrame) and item.shape[1] == 1:
        item = item.iloc[:, 0]
    if isinstance(item, list | tuple) and all(isinstance(entry, numbers.Real) for entry in item):
        item = np.array(item, float)
    if isinstance(item, np.ndarray) and item.dtype.kind in "iuf" and item.size == max(item.shape, default=1):
        item = pd.Series(item.ravel())
    if isinstance(item, pd.Series) and item.dtype == object:
        item = item.infer_objects()
    if isinstance(item, pd.Series) and item.dtype.kind in "iuf" and len(item) == 1:
        item = item.iloc[0]
    if isinstance(item, numbers.Real | decimal.Decimal) and not isinstance(item, bool):
        return float(item)
    if not isinstance(item, pd.Series) or item.dtype.kind not in "iuf":
        kind = f"Series of {item.dtype}" if isinstance(item, pd.Series) else type(item).__name__
        raise NoScore(f"{name} is a {kind}; give {_ADVICE}, or name one with `score`")
    floats, times = item.to_numpy(float, na_value=np.nan), timeaxis.index_times(item.index)
    finite = np.isfinite(floats)
    if times is None:
        return pd.Series(floats[finite], np.flatnonzero(finite))
    series = pd.Series(floats[finite], times[finite])
    in_order = series.index.is_monotonic_increasing and series.index.is_unique
    return series if in_order else series.groupby(level=0).mean()


def returns_of(series: pd.Series, form: str) -> np.ndarray:
    """Give a return for each row of returns, or for each row of a curve but its first."""
    levels = series.to_numpy()
    if form == RETURNS:
        return levels
    return np.diff(levels) / (levels[:-1] if form == EQUITY and (levels > 0).all() else 1)


def number_of(content: float | pd.Series, form: str) -> float:
    """Give a series' Sharpe ratio, which is zero if it never trades."""
    if isinstance(content, float) != (form == NUMBER):
        raise NoScore("the score is a number in one run and a series in another")
    if isinstance(content, float):
        return content
    ratio = evaluation.sharpe_ratio(returns_of(content, form), evaluation.yearly_periods(content.index))
    return 0.0 if math.isnan(ratio) else ratio
