"""Gives new rows the columns and types of the frame that they are added to, where that changes no value."""

from typing import Any

import numpy as np
import pandas as pd

from . import times
from .text import shorten

_MOST_NAMED = 8


class Misfit(ValueError):
    """The new rows cannot be added to the frame. The message gives the cause."""


def levels_of(index: pd.Index) -> list[pd.Index]:
    return [index.get_level_values(number) for number in range(index.nlevels)]


def index_of(levels: list[pd.Index], names: list[Any]) -> pd.Index:
    return pd.MultiIndex.from_arrays(levels, names=names) if levels[1:] else levels[0].rename(names[0])


def _listed(labels: Any) -> str:
    more = f" and {len(labels) - _MOST_NAMED} more" if len(labels) > _MOST_NAMED else ""
    return ", ".join(shorten(repr(label), 60) for label in list(labels)[:_MOST_NAMED]) + more


def _family(dtype: Any) -> str:
    """Types of one family may stand for each other."""
    if dtype.kind in "iuf":
        return "number"
    if dtype.kind in "bMm":
        return dtype.kind
    return "object" if pd.api.types.is_string_dtype(dtype) else str(dtype)


def _zone(dtype: Any) -> str:
    zone = getattr(dtype, "tz", None)
    return "no zone" if zone is None else f"the zone {times.zone_name(zone)}"


def _as_categories(values: pd.Series, dtype: pd.CategoricalDtype, place: str) -> pd.Series:
    codes, distinct = pd.factorize(values)
    if not len(distinct):
        return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype))
    seen = pd.Index(cast(pd.Series(distinct), dtype.categories.dtype, place), dtype=dtype.categories.dtype)
    if len(new := seen[~seen.isin(dtype.categories)]):
        if dtype.ordered:
            raise Misfit(f"{place} has ordered categories, and {_listed(new)} has no place among them")
        dtype = pd.CategoricalDtype(dtype.categories.append(new))
    codes = np.where(codes < 0, -1, dtype.categories.get_indexer(seen)[codes])
    return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype))


def _exactly_as(values: pd.Series, dtype: Any) -> pd.Series | None:
    """None where a value would change."""
    if isinstance(dtype, pd.StringDtype):
        return values.astype(dtype) if all(isinstance(item, str) for item in values.dropna()) else None
    try:
        with np.errstate(all="ignore"):
            changed = values.astype(dtype)
            # The comparison misses an integer that a float rounds, and the way back misses a lost sign.
            same = (changed.dropna() == values.dropna()).all() and changed.astype(values.dtype).equals(values)
    except (ValueError, TypeError, OverflowError):
        return None
    return changed if same else None


def cast(values: pd.Series, dtype: Any, place: str) -> pd.Series:
    """The values as `dtype`, which gains the categories that they need. `place` names them in a refusal."""
    if isinstance(dtype, pd.CategoricalDtype):
        return _as_categories(values, dtype, place)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = pd.Series(values.cat.categories).reindex(values.cat.codes).reset_index(drop=True)
    if values.dtype == dtype:
        return values
    differ = f"{place} is {dtype} in the frame, and {values.dtype} in the new rows"
    if values.isna().all():  # An empty column of a short file has no type of its own.
        blank = pd.Series([], dtype=dtype).reindex(values.index)
        if blank.dtype != dtype:
            raise Misfit(f"{place} is {dtype} in the frame, which cannot hold the new rows' missing values")
        return blank
    if _family(values.dtype) != _family(dtype):
        raise Misfit(differ)
    if _zone(values.dtype) != _zone(dtype):
        raise Misfit(f"{place} has {_zone(dtype)} in the frame, and {_zone(values.dtype)} in the new rows")
    if (changed := _exactly_as(values, dtype)) is None:
        raise Misfit(f"{differ}, which have a value that {dtype} cannot hold")
    return changed


def fit_types(rows: pd.DataFrame, model: pd.DataFrame) -> pd.DataFrame:
    """Gives the columns and the index of `rows`, which match the model's by position, the model's types."""
    rows = rows.copy(deep=False)
    for position, (found, wanted) in enumerate(zip(rows.dtypes, model.dtypes, strict=True)):
        if found != wanted or isinstance(wanted, pd.CategoricalDtype):
            column = rows.iloc[:, position].reset_index(drop=True)
            changed = cast(column, wanted, f"the column {_listed([model.columns[position]])}")
            rows.isetitem(position, changed.set_axis(rows.index))
    levels = levels_of(rows.index)
    for number, wanted in enumerate(levels_of(model.index[:0])):
        if levels[number].dtype != wanted.dtype or isinstance(wanted.dtype, pd.CategoricalDtype):
            place = f"level {number} of the index" if levels[1:] else "the index"
            changed = cast(pd.Series(levels[number]), wanted.dtype, place)
            levels[number] = pd.Index(changed, dtype=changed.dtype)
    rows.index = index_of(levels, list(model.index.names))
    rows.columns = model.columns
    return rows


def _fit_index(rows: pd.DataFrame, model: pd.Index) -> pd.DataFrame:
    names = list(model.names)
    if isinstance(rows.index, pd.RangeIndex) and all(name in rows and name is not None for name in names):
        return rows.set_index(names)  # An Arrow table has no index.
    if rows.index.nlevels != model.nlevels:
        raise Misfit(
            f"the frame's index has {model.nlevels} level(s) ({_listed(names)}), "
            f"and that of the new rows has {rows.index.nlevels} ({_listed(rows.index.names)})"
        )
    if len(set(names)) == len(names) > 1 and set(rows.index.names) == set(names):
        return rows.reorder_levels(names)
    return rows


def _fit_columns(rows: pd.DataFrame, wanted: pd.Index) -> pd.DataFrame:
    found = rows.columns
    if found.equals(wanted):
        return rows
    problems = [
        f"{words} {_listed(labels)}"
        for words, labels in (
            ("the new rows lack", wanted[~wanted.to_flat_index().isin(found.to_flat_index())]),
            ("the frame has no", found[~found.to_flat_index().isin(wanted.to_flat_index())]),
        )
        if len(labels)
    ]
    if problems:
        raise Misfit(f"the columns differ: {'; '.join(problems)}")
    if not (found.is_unique and wanted.is_unique):
        raise Misfit("some columns share a name, so the new rows must have them all in the frame's order")
    return rows.iloc[:, found.get_indexer(wanted)]


def _without_unused_categories(rows: pd.DataFrame) -> pd.DataFrame:
    """A day's rows need not carry the names of all the symbols that there ever were."""
    for position, dtype in enumerate(rows.dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
            rows.isetitem(position, rows.iloc[:, position].array.remove_unused_categories())
    return rows


def fit(rows: Any, model: Any) -> pd.DataFrame:
    """The new rows in the form of `model`, which is some of the frame's own. Either may be a Series."""
    if isinstance(model, pd.Series):
        model = model.to_frame(0)
        rows = _fit_index(pd.DataFrame(rows), model.index)
        if rows.shape[1] != 1:
            raise Misfit(f"the frame is a Series, and the new rows have {rows.shape[1]} columns")
    elif isinstance(rows, pd.Series) and model.shape[1] != 1:
        raise Misfit("the frame is a DataFrame, and the new rows are a Series; one row is df.iloc[[i]]")
    else:
        rows = _fit_columns(_fit_index(pd.DataFrame(rows), model.index), model.columns)
    return _without_unused_categories(fit_types(rows, model))
