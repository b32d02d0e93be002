"""Advice on what a job should return in place of an object that cannot be sent.

Only the names of an object's attributes are read, so that none of its properties runs.
"""

import types
from collections.abc import Iterable, Iterator

from .text import shorten

_MOST_NAMED = 6
_OF_A_FIT = ("params", "pvalues", "tvalues", "rsquared", "aic", "summary()")
_OF_AN_ESTIMATOR = ("predict(X)", "transform(X)", "score(X, y)")
# The most useful attributes of a fitted estimator. They are suggested before its others.
_TELLING = (
    "best_params_",
    "best_score_",
    "coef_",
    "intercept_",
    "feature_importances_",
    "labels_",
    "components_",
    "explained_variance_ratio_",
)
_BY_MODULE = {
    "pandas.core.groupby": "finish it with an aggregation such as .mean(), .sum() or .size()",
    "pandas.core.window": "finish it with an aggregation such as .mean() or .std()",
    "pandas.core.resample": "finish it with an aggregation such as .last(), .sum() or .ohlc()",
    "polars.lazyframe": "finish it with .collect()",
    "numpy.polynomial": "return its coefficients with .convert().coef, or call it on your points",
    "numpy.random": "return numbers drawn from it, such as .normal(size=10)",
    "scipy.stats._distn_infrastructure": "return numbers from it, such as .mean(), .ppf(0.05) or .pdf(x)",
}
ANYTHING_PLAIN = "return numbers, strings, lists, dicts, dataclasses, arrays, Series or DataFrames"


class Advised(Exception):
    """An error whose message is a `problem` and, where there is any, the `advice` on what to do instead."""

    def __init__(self, problem: str, advice: str | None = None) -> None:
        super().__init__(f"{problem}; {advice}" if advice else problem)
        self.problem, self.advice = problem, advice


def comes_from(value: object, *modules: str) -> bool:
    """Whether the value's class or a base is from one of the modules. None of them is imported."""
    return any(str(kind.__module__).startswith(modules) for kind in type(value).__mro__)


def instead_of(value: object) -> str:
    for module, words in _BY_MODULE.items():
        if comes_from(value, module):
            return words
    if isinstance(value, Iterator):
        return "wrap it in list(...)"
    if comes_from(value, "statsmodels.base.model") and hasattr(type(value), "fit"):
        return "fit it and return the numbers that you need, such as .fit().params"
    if isinstance(value, types.MethodType | types.BuiltinMethodType | types.FunctionType):
        return f"call it, as in {shorten(value.__name__, 60)}(...), and return what it gives"
    if callable(value):
        return "call it and return what it gives"
    if parts := _parts(value)[:_MOST_NAMED]:
        listed = ", ".join(f".{shorten(part, 60)}" for part in parts)
        return f"return the parts that you need, alone or in a dict: {listed}"
    return ANYTHING_PLAIN


def _parts(value: object) -> list[str]:
    if isinstance(value, types.ModuleType):
        return []
    own = [name for name in getattr(value, "__dict__", ()) if str(name).isidentifier() and name[0] != "_"]
    if comes_from(value, "statsmodels."):
        return _among(_OF_A_FIT, dir(value)) or own
    if comes_from(value, "sklearn."):
        fitted = [name for name in own if name.endswith("_") and not name.endswith("_in_")]
        if not fitted and not hasattr(type(value), "named_steps"):
            return [f"fit(X, y).{call}" for call in _among(_OF_AN_ESTIMATOR, dir(value))]
        return (_among(_TELLING, dir(value)) or fitted)[:3] + _among(_OF_AN_ESTIMATOR, dir(value))
    return own


def _among(parts: Iterable[str], names: list[str]) -> list[str]:
    return [part for part in parts if part.partition("(")[0] in names]
