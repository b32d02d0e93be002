"""A sweep's points in order of a score, and how much the best of them owes to luck."""

import numbers
from collections.abc import Sequence
from html import escape

import numpy as np
import pandas as pd

from . import evaluation
from .reply import Reply


class Ranking:
    """`table` has the best point first, under its place in the sweep, and `best` is that point's reply."""

    def __init__(self, replies: Sequence[Reply], table: pd.DataFrame, score: str, lowest: bool) -> None:
        if score not in table.columns:
            raise ValueError(f"there is no column {score!r}; there are {', '.join(map(str, table.columns))}")
        scores = np.array(
            [cell if isinstance(cell, numbers.Real) else np.nan for cell in table[score]], float
        )
        if np.isnan(scores).all():
            raise ValueError(f"no point has a number in the column {score!r}")
        order = np.argsort(scores if lowest else -scores, kind="stable")  # NaN comes last
        self.table = table.iloc[order]
        self.best = replies[order[0]]
        self._selection = evaluation.selection([reply.value for reply in replies], int(order[0]))
        self.trials = self._selection.trials
        self.deflated_sharpe = self._selection.deflated_sharpe  # None where the points gave no returns

    def _shown(self) -> pd.DataFrame:
        """Leave out the columns that hold whole series."""
        is_plain = [all(map(pd.api.types.is_scalar, cells)) for _, cells in self.table.items()]
        return self.table.loc[:, is_plain]

    def _summary(self) -> str:
        warning = "; but a check found a leak in the best point, so its score means nothing"
        return f"{self._selection}{warning if self.best.leaks else ''}"

    def __repr__(self) -> str:
        return f"{self._shown()!r}\n{self._summary()}"

    def _repr_html_(self) -> str:
        return f"{self._shown().to_html(max_rows=20, notebook=True)}<p>{escape(self._summary())}</p>"
