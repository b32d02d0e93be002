"""Find the prices and returns in a job's frames, by the columns' names and by how their numbers behave."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..names import LABEL, vocabulary, words
from ..rerun import RootFrame
from .moves import FORMULAS, Bars, Column, Derived, Returns, logs
from .rows import Rows, rows_of

_NAMES_OF_FIELDS = {
    "open": "open opens opening o openprc 开盘 开盘价 開盤價 始値 시가 eröffnung ouverture apertura abertura",
    "high": "high highs h askhi 最高 最高价 最高價 高値 고가 hoch máximo máxima",
    "low": "low lows l bidlo 最低 最低价 最低價 安値 저가 tief mínimo mínima",
    "vwap": "vwap vw wap",
    # Of several columns that could be the close, the one whose name comes first here is.
    "close": """close closes closing closelast c 收盘 收盘价 收盤價 終値 종가 schluss schlusskurs clôture
        cierre fechamento último last settle settlement prc price prices px nav mid bid ask""",
}
_FIELDS = {name: field for field, names in _NAMES_OF_FIELDS.items() for name in names.split()}
_RANKS = {name: rank for rank, name in enumerate(_FIELDS)}
_ADJUSTED = vocabulary("adj adjusted")
_FILLER = vocabulary("price prices px df")
_SIZE = vocabulary("""volume vol v n tickvol volumen qty quantity size count tradecount trades
    transactions amount turnover spread interest oi 成交量 成交额 成交金额 出来高 거래량""")
_IDENTIFIER = vocabulary("id sid permno gvkey code unix epoch time timestamp date year month day")
_NOT_TRADED = vocabulary("""cpi gdp unrate unemployment inflation payrolls pmi macro fundamentals eps earnings
    revenue sales book pe pb ratio cap shares sentiment rsi atr signal signals weight weights""")
_RETURN = vocabulary("ret rets retx return returns r pct chg change % mkt smb hml rmw cma rf 涨跌幅 收益率")
_OTHER_BAR = LABEL | vocabulary("lag lagged prev previous past")
_DIVIDEND = vocabulary("dividend dividends div divs")
_SPLIT = vocabulary("split splits")
_TICKERS = ("V", "N", "OI", "DAY")  # which are no sizes or dates
_FEWEST_ROWS = 20  # With fewer, a column's numbers do not show what it is.
_MOST_CLOSES_TRIED = 4


@dataclass
class Sheet:
    """The columns of all the frames that have the same rows."""

    rows: Rows
    columns: list[Column] = field(default_factory=list)
    bars: list[Bars] = field(default_factory=list)
    returns: list[Returns] = field(default_factory=list)
    constants: list[tuple[Column, float]] = field(default_factory=list)  # dividends and splits, taken out

    @property
    def moving(self) -> list[Bars | Returns]:
        return [*self.bars, *self.returns]


def as_frame(table: Any) -> pd.DataFrame | None:
    if isinstance(table, np.ndarray):
        return pd.DataFrame(table) if table.ndim in (1, 2) and table.dtype.kind in "iuf" else None
    return table.to_frame() if isinstance(table, pd.Series) else table


class Market:
    def __init__(self, frames: list[RootFrame]) -> None:
        self.frames = frames
        self.rows: dict[int, Rows] = {}
        self.sheets: list[Sheet] = []
        for number, frame in enumerate(frames):
            self._add(number, as_frame(frame.table))
        rest = [self._find_prices(sheet) for sheet in self.sheets]
        self._has_prices = any(sheet.bars for sheet in self.sheets)
        self._left: list[Column] = []
        for sheet, columns in zip(self.sheets, rest, strict=True):
            self._sort_the_rest(sheet, columns)
        self.sheets = [sheet for sheet in self.sheets if sheet.bars or sheet.returns]

    def _add(self, number: int, table: pd.DataFrame | None) -> None:
        rows = None if table is None else rows_of(table)
        if table is None or rows is None:
            return
        self.rows[number] = rows
        sheet = next((sheet for sheet in self.sheets if sheet.rows.same_as(rows)), None)
        if sheet is None:
            self.sheets.append(sheet := Sheet(rows))
        for place, (label, column) in enumerate(table.items()):
            if column.dtype.kind in "iuf":
                numbers = column.to_numpy(float, na_value=np.nan)[rows.order]
                sheet.columns.append(Column(number, place, label, numbers))

    def _words(self, column: Column) -> set[str]:
        return {*words(column.label), *words(self.frames[column.frame].name)}

    def _find_prices(self, sheet: Sheet) -> list[Column]:
        """Fill `sheet.bars`, and give the columns that are not part of any."""
        assets: dict[Any, list[tuple[str, bool, Column]]] = defaultdict(list)
        for column in sheet.columns:
            if parsed := _parse(column.label):
                assets[column.frame, parsed[2]].append((*parsed[:2], column))
            elif (parsed := _parse(self.frames[column.frame].name)) and not _is_size(column):
                # A wide frame for each field, such as `opens` and `closes`.
                assets[parsed[2], str(column.label), None].append((*parsed[:2], column))
        # Plain names go first, so that a `prev_close` finds the close that it was made from.
        for key, named in sorted(assets.items(), key=lambda asset: len(asset[0]) > 2 or bool(asset[0][1])):
            plainly_named = len(key) == 2 and not key[1]
            if bars := _bars_of(sheet.rows, named, plainly_named):
                close = bars.families[-1]["close"]
                is_copy = len(named) == 1 and not plainly_named and _add_if_derived(close, sheet)
                if not is_copy and (plainly_named or self._may_be_traded(close)):
                    sheet.bars.append(bars)
        taken = {id(column) for bars in sheet.bars for column in columns_of(bars)}
        rest, unnamed = [], []
        for column in sheet.columns:
            if id(column) in taken or _is_size(column):
                continue
            is_action = bool(sheet.bars) and not (_DIVIDEND | _SPLIT).isdisjoint(words(column.label))
            if (
                not is_action
                and self._may_be_traded(column)
                and _moves_like_a_price(column.numbers, sheet.rows)
            ):
                if not _add_if_derived(column, sheet):
                    unnamed.append(Bars(sheet.rows, {"close": column}, {}))
            else:
                rest.append(column)
        sheet.bars += unnamed
        return rest

    def _may_be_traded(self, column: Column) -> bool:
        """A frame that is published later than the others holds no prices. Capitals may be a ticker."""
        is_late = (self.frames[column.frame].lag_s or 0) > min(frame.lag_s or 0 for frame in self.frames)
        named = words(self.frames[column.frame].name)
        if not str(column.label).isupper() or column.label in ("CPI", "GDP", "UNRATE"):
            named += words(column.label)
        return not is_late and _NOT_TRADED.isdisjoint(named)

    def _sort_the_rest(self, sheet: Sheet, columns: list[Column]) -> None:
        found: dict[int, list[tuple[Column, bool]]] = defaultdict(list)
        for column in columns:
            own, named = set(words(column.label)), self._words(column)
            present = column.numbers[np.isfinite(column.numbers)]
            if not len(present) or _add_if_derived(column, sheet):
                continue
            if sheet.bars and own & (_DIVIDEND | _SPLIT) and "yield" not in own:
                sheet.constants.append((column, 0.0 if own & _DIVIDEND else float(np.median(present))))
            elif "rf" in own or (self._may_be_traded(column) and _varies_like_returns(present)):
                of_other_bar = bool(named & _OTHER_BAR)
                is_named = bool(named & _RETURN)
                if is_named or not self._has_prices or present.std() < 0.1:
                    found[column.frame].append(
                        (column, not of_other_bar and (is_named or not self._has_prices))
                    )
                else:
                    self._left.append(column)
            else:
                self._left.append(column)
        for of_frame in found.values():
            sizes = [np.nanmean(abs(column.numbers)) for column, _ in of_frame]
            for (column, of_its_row), size in zip(of_frame, sizes, strict=True):
                in_percent = max(size, np.median(sizes)) > 0.25
                sheet.returns.append(Returns(column, 100.0 if in_percent else 1.0, of_its_row))

    def changed_places(self) -> dict[int, list[int]]:
        """Give the columns that a surrogate changes, for each frame that has any."""
        places = defaultdict(list)
        for sheet in self.sheets:
            columns = [column for bars in sheet.bars for column in columns_of(bars)]
            columns += [returns.column for returns in sheet.returns]
            for column in columns + [column for column, _ in sheet.constants]:
                places[column.frame].append(column.place)
        return places

    def blind_spots(self) -> list[str]:
        """Name the frames and columns that do not follow the surrogate's prices. Sizes are not named."""
        changed = self.changed_places()
        unrelated = [item.column for sheet in self.sheets for item in sheet.returns if not item.of_its_row]
        return [frame.name for number, frame in enumerate(self.frames) if number not in changed] + [
            f"{self.frames[column.frame].name}[{column.label!r}]"
            for column in self._left + unrelated
            if column.frame in changed
        ]


def columns_of(bars: Bars) -> list[Column]:
    prices = [column for family in bars.families for column in family.values()]
    return prices + bars.quotes + [derived.column for derived in bars.derived]


def _is_size(column: Column) -> bool:
    """Whether it is a volume, a count or an identifier, which every surrogate keeps."""
    parts = column.label if isinstance(column.label, tuple) else (column.label,)
    named = {word for part in parts if part not in _TICKERS for word in words(part)}
    return bool(named & (_SIZE | _IDENTIFIER)) and not named & (_RETURN - {"r"})


def _parse(label: object) -> tuple[str, bool, tuple[str, ...]] | None:
    """Read a name such as `AAPL_AdjClose` as its field's word, whether it is adjusted, and the asset."""
    parts = label if isinstance(label, tuple) else (label,)
    readings = []
    for place, part in enumerate(parts):
        named = [word for word in words(part) if word not in _ADJUSTED and not word.isdigit()]
        whole = "".join([word for word in named if word not in _FILLER] or named)
        is_adjusted = bool(_ADJUSTED.intersection(words(part)))
        others = tuple(map(str, parts[:place] + parts[place + 1 :]))
        if whole.removeprefix("adj") in _FIELDS:
            name = whole.removeprefix("adj")
            # Where a ticker such as LOW or C stands beside a field, the field is the one not in capitals.
            doubt = (str(part).isupper(), len(name) == 1)
            readings.append((doubt, name, is_adjusted or name != whole, others))
        elif fields := [word for word in named[:1] + named[-1:] if len(word) > 1 and word in _FIELDS]:
            name = min(fields, key=_RANKS.__getitem__)
            asset = [word for word in words(part) if word not in _ADJUSTED | _FILLER | {name}]
            readings.append(((True, True), name, is_adjusted, (*others, *asset)))
    return min(readings)[1:] if readings else None


def _bars_of(rows: Rows, named: list[tuple[str, bool, Column]], plainly_named: bool) -> Bars | None:
    """Make one asset's bars, from those of the columns whose numbers bear out their names."""
    families: tuple[dict[str, Column], dict[str, Column]] = ({}, {})
    quotes = []
    named = sorted(named, key=lambda item: (_FIELDS[item[0]] != "close", _RANKS[item[0]]))
    letters = {name for name, _, _ in named if len(name) == 1}
    for name, is_adjusted, column in named:
        if len(name) == 1 and not (letters >= set("ohlc") and _lows_are_lowest(named)):
            continue
        family = families[is_adjusted] or families[not is_adjusted]
        if _FIELDS[name] == "close" and not families[is_adjusted]:
            is_positive = (column.numbers > 0).sum() > 0.9 * np.isfinite(column.numbers).sum()
            if is_positive and (plainly_named or _moves_like_a_price(column.numbers, rows)):
                families[is_adjusted]["close"] = column
        elif family and _typical(abs(logs(column.numbers) - logs(family["close"].numbers))) < 0.5:
            if _FIELDS[name] in family:
                quotes.append(column)
            else:
                family[_FIELDS[name]] = column
    if not any(families):
        return None
    bars = Bars(rows, *families)
    bars.quotes = quotes
    return bars


def _lows_are_lowest(named: list[tuple[str, bool, Column]]) -> bool:
    """O, H, L and C are also tickers."""
    letters = {name: column.numbers for name, _, column in named}
    return bool(np.mean((letters["l"] <= letters["c"]) & (letters["c"] <= letters["h"])) > 0.8)


def _typical(numbers: np.ndarray) -> float:
    """The median of a sample of the numbers; NaN if there are none."""
    present = numbers[np.isfinite(numbers)]
    sample = np.sort(present[:: len(present) // 256 + 1])
    return float(sample[len(sample) // 2]) if len(sample) else np.nan


def _autocorrelation(numbers: np.ndarray) -> float:
    centred = numbers - numbers.mean()
    return float(centred[1:] @ centred[:-1] / (centred @ centred))


def _moves_like_a_price(numbers: np.ndarray, rows: Rows) -> bool:
    """A price is positive and wanders. It is not smooth like an average, nor still like a yearly figure."""
    level = logs(numbers)
    moves = level - rows.previous(level)
    moves = moves[np.isfinite(moves)]
    if len(moves) < _FEWEST_ROWS or (numbers <= 0).sum() > 0.02 * len(moves) or np.mean(moves != 0) < 0.1:
        return False
    directions = np.sign(moves[moves != 0])
    return bool(
        moves.var() < max(0.5, 25 / len(moves)) * np.nanvar(level)
        and _typical(abs(moves)) < 0.2
        and abs(directions.mean()) < 0.7
        and _autocorrelation(directions) < 0.4 + 1 / np.sqrt(len(directions))
    )


def _varies_like_returns(numbers: np.ndarray) -> bool:
    return bool(
        len(numbers) >= _FEWEST_ROWS
        and 0.15 < np.mean(numbers[numbers != 0] < 0) < 0.85
        and (numbers != numbers.round()).any()
        and _typical(abs(numbers)) < 30
        and _autocorrelation(numbers) < 0.97
    )


def _add_if_derived(column: Column, sheet: Sheet) -> bool:
    """If the column was worked out from an asset's closes, as a vendor's `Change %` is, tie it to them."""
    candidates = sheet.bars
    if len(candidates) > _MOST_CLOSES_TRIED:
        candidates = [bars for bars in candidates if bars.families[0]["close"].label == column.label]
    size = _typical(abs(column.numbers[column.numbers != 0]))
    # Closes are themselves near the previous closes, so a price must match far more exactly than a return.
    best, least_error = None, np.inf
    for bars in candidates:
        for close in (family["close"] for family in bars.families):
            usual_step = _typical(abs(np.diff(close.numbers)))
            for formula in FORMULAS:
                numbers = formula(close.numbers, sheet.rows)
                for scale in (1.0, 100.0):
                    errors = abs(numbers * scale - column.numbers)
                    error = _typical(errors[column.numbers != 0])
                    if error < min(least_error, 0.02 * min(size, usual_step * scale)):
                        best, least_error = (bars, Derived(column, close, formula, scale)), error
    if best:
        best[0].derived.append(best[1])
    return best is not None
