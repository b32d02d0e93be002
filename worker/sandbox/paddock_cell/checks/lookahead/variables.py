"""Find the variables of a script that are plainly its signals, its positions or what they earned."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from paddock.codec import timeaxis

from ..names import DECISION, LABEL, vocabulary, words

_ORDERS = vocabulary("buy sell enterlong entershort exitlong exitshort")
_EARNINGS = vocabulary("""equity equitycurve portfoliovalue strategyreturns strategyreturn strategyret
    stratret portfolioreturns pnl""")
_MOST_VARIABLES = 12


def is_earnings(name: object) -> bool:
    return "".join(words(name)) in _EARNINGS or words(name)[-1:] == ("equity",)


def _is_plain(name: object) -> bool:
    named = [word for word in words(name) if not word.isdigit()]
    if not named or LABEL.intersection(named) or "macd" in named:  # MACD's `signal` is an average
        return False
    return named[-1] in DECISION or "".join(named) in _ORDERS or is_earnings(name)


def _is_numeric(item: Any) -> bool:
    if isinstance(item, pd.DataFrame):
        return all(dtype.kind in "biuf" for dtype in item.dtypes)
    if isinstance(item, list):
        return all(isinstance(entry, int | float | np.number | np.bool_) for entry in item)
    if isinstance(item, pd.Series) and item.dtype == object:  # as shifted booleans are
        return pd.api.types.infer_dtype(item) in ("boolean", "floating", "integer")
    return isinstance(item, pd.Series | np.ndarray) and item.ndim > 0 and item.dtype.kind in "biuf"


def _candidates(namespace: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Give each one's variable, its column or None, and its content."""
    for name, item in namespace.items():
        if name.startswith("_") or name == "result" or LABEL.intersection(words(name)):
            continue
        if not isinstance(item, pd.DataFrame):
            if _is_plain(name) and _is_numeric(item):
                yield name, None, item
            continue
        places = [place for place, label in enumerate(item.columns) if _is_plain(label)]
        for place in places:
            column = item.iloc[:, place]
            if timeaxis.index_times(item.index) is None and (times := timeaxis.row_times(item)) is not None:
                column = column.set_axis(times)
            if _is_numeric(column):
                yield name, str(item.columns[place]), column
        if not places and (_is_plain(name) or words(name)[-1:] == ("weights",)) and _is_numeric(item):
            # A column for each symbol. One in capitals, such as Y, is a ticker and no label.
            kept = [str(label).isupper() or LABEL.isdisjoint(words(label)) for label in item.columns]
            yield name, None, item.loc[:, kept]


def pick(namespace: Mapping[str, Any]) -> list[list[Any]]:
    """Give [variable, column or None, content] for each. A column that a model learns from is left out."""
    namespace = dict(namespace)
    learnt = {
        str(item.name)
        for name, item in namespace.items()
        if isinstance(item, pd.Series) and item.name is not None and LABEL.intersection(words(name))
    }
    found = [list(entry) for entry in _candidates(namespace) if entry[1] not in learnt]
    return found[:_MOST_VARIABLES]
