"""How one date or time may be written, and the calendar fields of a column of them."""

import re
import unicodedata
from functools import lru_cache

import numpy as np

from .shapes import Shapes, shape_of

_MONTHS = (
    "january januar janvier janv enero ene gennaio gen janeiro januari jänner",
    "february februar fevrier fevr fev febrero febbraio fevereiro februari",
    "march marz maerz mrz mars marzo marco maart mrt",
    "april avril avr abril abr aprile",
    "may mai mayo maggio mag maio mei",
    "june juni juin junio giugno giu junho",
    "july juli juillet juil julio luglio lug julho",
    "august aout agosto ago augustus",
    "september sept septembre septiembre settembre set setembro",
    "october oktober okt octobre octubre ottobre ott outubro out",
    "november novembre noviembre novembro",
    "december dezember dez decembre diciembre dic dicembre dezembro",
)


def _fold(word: str) -> str:
    return unicodedata.normalize("NFKD", word.lower()).encode("ascii", "ignore").decode()


MONTH_NUMBERS = {
    _fold(name): number for number, names in enumerate(_MONTHS, 1) for name in [names[:3], *names.split()]
}

_Y, _YY, _M, _D = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_NAME = r"(?P<name>[^\W\d_]{3,10})\.?"
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,:](?P<fraction>\d{1,9}))?)?"
    r"(?: ?(?P<half>[AaPp])\.?[Mm]\.?)?"
)
_PACKED_CLOCK = r"(?P<hour>\d\d)(?:(?P<minute>\d\d)(?:(?P<second>\d\d)(?:[. ]?(?P<fraction>\d{3,9}))?)?)?"
_ZONE = (
    r"(?: ?(?P<zone>Z|[A-Z]{2,5}|[A-Z]\w+/[\w/]+))?"
    r"(?: ?(?P<sign>[-+])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?)?"
)
_TIME = rf"(?:(?:[T_]|,? +|-){_CLOCK}{_ZONE})?"
_PACKED_DATE = rf"{_Y}(?P<month>\d\d)(?P<day>\d\d)"

# These are compiled on first use, since most files need only the first.
_FORMS = (
    rf"{_Y}[-/.年년] ?{_M}[-/.月월] ?{_D}[日일.]?{_TIME}",
    rf"{_WEEKDAY}(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<middle>\d\d?)(?P=mark) ?{_YY}{_TIME}",
    rf"{_PACKED_DATE}{_TIME}",
    rf"{_PACKED_DATE}[T _-]?{_PACKED_CLOCK}{_ZONE}",
    rf"{_Y}-{_M}-{_D} (?P<hour>\d\d?)[- ]?(?P<half>[AP])M",
    rf"{_Y}(?:[-/.年]| ?M){_M}月?",
    rf"{_Y}(?P<month>\d\d)?",
    rf"{_M}[-/]{_Y}",
    rf"{_Y}[- :]?[Qq](?P<quarter>\d)",
    rf"[Qq](?P<quarter>\d)[- /]{_Y}",
    rf"{_WEEKDAY}{_D}(?:st|nd|rd|th|\.)?[- /]?{_NAME},?[- /]?{_YY}{_TIME}",
    rf"{_WEEKDAY}{_NAME}[- /]{_D}(?:st|nd|rd|th)?(?:, ?|[- /]){_YY}{_TIME}",
    rf"{_WEEKDAY}{_NAME} +{_D} {_CLOCK}{_ZONE} {_Y}",
    rf"{_Y}[- /]{_NAME}(?:[- /]{_D}{_TIME})?",
    rf"{_NAME},?[- /]'?{_YY}",
)
Numbers = dict[str, np.ndarray]  # the value in each row, for each numeric group of a form
_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:[eE]\+?\d\d?)?", re.ASCII)
DATE_LIKE = re.compile(r"\D{0,2}\d{1,4}(?:([-/.])\d\d?\1|年\d\d?月)\d{1,4}(?![\d.])")  # in any calendar


@lru_cache(maxsize=4096)
def form_of(shape: str) -> re.Match[str] | None:
    if len(shape) > 80 or shape.count("9") < 2 or any(c.isdigit() and c != "9" for c in shape):
        return None
    for form in _FORMS:
        match = re.fullmatch(form, shape)
        name = match.groupdict().get("name") if match else None
        if match and (name is None or _fold(name) in MONTH_NUMBERS):
            return match
    return None


def is_plain_number(cell: str) -> bool:
    return _PLAIN_NUMBER.fullmatch(cell) is not None


def is_written_time(cell: str) -> bool:
    """A date that cannot be taken for a number."""
    return not is_plain_number(cell) and form_of(shape_of(cell)) is not None


def is_counted_time(cell: str) -> bool:
    """A number that looks like YYYYMM, YYYYMMDD with or without a time, or an epoch from 1995 to 2033."""
    packed = r"(?:1[89]|20)\d\d(?:0[1-9]|1[012])(?:[0-3]\d(?:\d{4}|\d{6}|\d{9})?)?"
    return re.fullmatch(rf"(?:{packed}|(?:[89]|1\d)\d{{8}}(?:\d{{3}}){{0,3}})(?:\.\d+)?", cell) is not None


def has_clock(cell: str) -> bool:
    match = form_of(shape_of(cell))
    return match is not None and match.groupdict().get("hour") is not None


def is_clock(cell: str) -> bool:
    return ":" in cell and re.fullmatch(_CLOCK + _ZONE, cell) is not None


class Fields:
    """Calendar fields, one array each. In `unordered` rows, `day` and `month` are as yet only
    the first and the second number."""

    def __init__(self, cells: np.ndarray) -> None:
        count = len(cells)
        self.year, self.month, self.day = (np.ones(count, np.int32) for _ in range(3))
        self.nanos = np.zeros(count, np.int64)
        self.offset = np.full(count, np.nan, np.float32)  # minutes east of UTC
        self.valid, self.unordered, self.short_year = (np.zeros(count, bool) for _ in range(3))
        self.zones: dict[str, list[np.ndarray]] = {}  # rows by the zone that they name
        self.periods: dict[str, int] = {}  # a row for each of "day", "month", "quarter" and "year" seen
        for shape, rows in Shapes(cells).groups():
            if match := form_of(shape):
                self._take(match, cells[rows], rows)

    def _take(self, match: re.Match[str], cells: np.ndarray, rows: np.ndarray) -> None:
        parts = {name: text for name, text in match.groupdict().items() if text is not None}
        characters = cells.astype(f"U{match.end()}").view(np.int32).reshape(len(cells), -1)
        numbers = {
            name: (characters[:, slice(*match.span(name))] - ord("0")) @ 10 ** np.arange(len(text))[::-1]
            for name, text in parts.items()
            if text.isdigit()
        }
        self._take_date(parts, numbers, rows)
        self.valid[rows] = self._take_clock(parts, numbers, rows) if "hour" in parts else True

    def _take_date(self, parts: dict[str, str], numbers: Numbers, rows: np.ndarray) -> None:
        self.year[rows] = numbers["year"]
        self.short_year[rows] = len(parts["year"]) == 2
        self.unordered[rows] = "first" in parts
        self.day[rows] = numbers.get("day", numbers.get("first", 1))
        if "name" in parts:
            self.month[rows] = MONTH_NUMBERS[_fold(parts["name"])]
        elif "quarter" in parts:
            self.month[rows] = numbers["quarter"] * 3 - 2
        else:
            self.month[rows] = numbers.get("month", numbers.get("middle", 1))
        finest = {"day": "day", "first": "day", "month": "month", "name": "month", "quarter": "quarter"}
        self.periods.setdefault(next((finest[p] for p in finest if p in parts), "year"), int(rows[0]))

    def _take_clock(self, parts: dict[str, str], numbers: Numbers, rows: np.ndarray) -> np.ndarray:
        hour, minute, second = numbers["hour"], numbers.get("minute", 0), numbers.get("second", 0)
        valid = (minute < 60) & (second < 60) & (hour * 3600 + minute * 60 + second <= 86400)
        if "half" in parts:
            valid &= hour <= 12
            hour = hour % 12 + (12 if parts["half"] in "Pp" else 0)
        fraction = numbers.get("fraction", 0) * 10 ** (9 - len(parts.get("fraction", "")))
        self.nanos[rows] = (hour * 3600 + minute * 60 + second) * 10**9 + fraction
        if "sign" in parts:
            minutes = numbers["zone_hour"] * 60 + numbers.get("zone_minute", 0)
            self.offset[rows] = -minutes if parts["sign"] == "-" else minutes
            valid &= minutes <= 15 * 60
        elif "zone" in parts:
            self.zones.setdefault(parts["zone"], []).append(rows)
        return valid
