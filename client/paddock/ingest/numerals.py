"""How one number may be written: signs, currencies, thousands marks, `1.2M`, `5%`, or missing."""

import re
from functools import lru_cache
from typing import NamedTuple

MISSING = frozenset(
    ["", "#n/a n/a", "#n/a field not applicable", "no data", "not available"]
    + re.split(
        " ", r". .. ... - -- --- – — ? \n na n/a n.a. n.a n/d nd nan -nan nat null none nil <na> missing"
    )
    + re.split(" ", "#n/a #na #value! #div/0! #ref! #num! #name? #null! #nv #wert! $- -%")
)

_CODES = "USD|EUR|GBP|GBp|GBX|JPY|CHF|CAD|AUD|NZD|CNY|RMB|HKD|SGD|INR|KRW|BRL|MXN|RUB|SEK|NOK|DKK|PLN|ZAR|TRY"
_CURRENCY = rf"(?:[A-Z]{{0,2}}\$|[€£¥￥₹₩₽₺₪₫฿₿¢元円원]|Rs\.?|kr\.?|zł|Kč|{_CODES})"
_POWERS = {"k": 3, "m": 6, "mm": 6, "mn": 6, "mio": 6, "b": 9, "bn": 9, "mrd": 9, "t": 12, "tn": 12}
_POWERS |= {"万": 4, "萬": 4, "亿": 8, "億": 8, "万亿": 12}
_GAPS = " \xa0\u202f\u2009'’"
_NUMBER = (
    rf"(?P<before>[-+−–(]?\s?(?P<lead>{_CURRENCY})?\s?[-+−–(]?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,{_GAPS}]{{0,60}}\d)?\.?)(?P<exponent>[eE][-+]?\d{{1,3}})?"
    rf"\s?(?P<scale>(?i:{'|'.join(_POWERS)})\.?)?"
    rf"(?P<after>\)?\s?(?:(?P<percent>[%％])|(?P<trail>{_CURRENCY}))?[-)]?)"
)
# By decimal mark. Groups of two are Indian: 12,34,567.
_GROUPED = {
    ".": rf"(?:\d*|[1-9]\d{{0,2}}(?:[,{_GAPS}]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})(?:\.\d*)?",
    ",": rf"(?:\d*|[1-9]\d{{0,2}}(?:[.{_GAPS}]\d{{3}})+)(?:,\d*)?",
}
_TO_FLOAT = {mark: str.maketrans(mark, ".", other + _GAPS) for mark, other in (".,", ",.")}


class Numeral(NamedTuple):
    start: int
    end: int
    negative: bool
    power: int
    marks: str  # the decimal marks under which it is a number
    punctuated: bool
    currency: str
    percent: bool

    def plain(self, cells: list[str], mark: str) -> list[str]:
        """Cells of this shape as `float` reads them. `1.29e6` is exact where `1.29 * 1e6` is not."""
        sign, power = "-" if self.negative else "", f"e{self.power}" if self.power else ""
        start, end = self.start, self.end
        joined = f"{power}\0{sign}".join([cell[start:end] or "0" for cell in cells])
        return f"{sign}{joined}{power}".translate(_TO_FLOAT[mark]).split("\0")


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


@lru_cache(maxsize=4096)
def numeral(cell: str) -> Numeral | None:
    if cell.lower().lstrip("+-") in ("inf", "infinity"):
        return Numeral(0, len(cell), False, 0, ".,", False, "", False)
    if cell.lower() == "unch":  # a change of zero
        return Numeral(0, 0, False, 0, ".,", False, "", False)
    match = any(map(str.isdigit, cell)) and re.fullmatch(_NUMBER, cell)
    if not match or (match["exponent"] and match["scale"]):
        return None
    around = match["before"] + match["after"]
    signs = sum(map(around.count, "-−–("))
    digits = match["digits"]
    marks = "".join(mark for mark, pattern in _GROUPED.items() if re.fullmatch(pattern, digits))
    if not marks or signs + around.count("+") > 1 or around.count("(") != around.count(")"):
        return None
    return Numeral(
        start=match.start("digits"),
        end=max(match.end("digits"), match.end("exponent")),
        negative=signs == 1,
        power=_POWERS[match["scale"].lower().rstrip(".")] if match["scale"] else 0,
        marks=marks,
        punctuated="." in digits or "," in digits or bool(match["exponent"]),
        currency=match["lead"] or match["trail"] or "",
        percent=bool(match["percent"]),
    )
