"""What vendors call their columns. A name only ever breaks a tie or adds a check; values decide."""

import re
from functools import lru_cache

TIME = """date datetime timestamp time ts dt day month year quarter period unix epoch unixtime unixtimestamp
    tradedate tradingdate tradingday tradetime datadate pricedate asof asofdate observationdate timeperiod
    caldt dates windowstart opentime gmttime localtime dtyyyymmdd yyyymmdd yyyymm datum data fecha
    tarih tanggal дата 日期 交易日期 时间 時間 日付 年月日 날짜 일자"""
CLOCK = "time hour tradetime zeit uhrzeit heure hora ora czas время 时间 時間 時刻 시간"
SYMBOL = """symbol ticker sym tic code tscode stockcode securitycode secid isin cusip sedol ric figi wkn
    тикер 代码 股票代码 证券代码 代號 證券代號 コード 銘柄コード 종목코드"""
HOLDING = "stock security instrument asset pair contract permno gvkey id"
LABEL = "tenor term maturity interval timeframe frequency freq"
COUNT = "volume vol tickvol shares trades tradecount quantity qty volumen stück 成交量 出来高 거래량"
PRICE = "open high low close last price adjclose closelast bid ask vwap settle value amount return"

_TIME, _CLOCK, _SYMBOL, _HOLDING, _LABEL, _COUNT, _PRICE = (
    frozenset(words.split()) for words in (TIME, CLOCK, SYMBOL, HOLDING, LABEL, COUNT, PRICE)
)


@lru_cache(maxsize=1024)
def key(name: object) -> str:
    """`<DATE>`, `Date (UTC)` and `date` are one name."""
    return re.sub(r"(?<=.)[(\[].*|[\W_]", "", str(name).lower())


def is_time(name: object) -> bool:
    return key(name) in _TIME


def hints_at_time(name: object) -> bool:
    """Also `close_time`, `ts_event` or `TimestampMs`, but not `update_count`."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())
    marks = {"date", "time", "timestamp", "datetime", "ts", "epoch", "unix"}
    return is_time(name) or not marks.isdisjoint(words)


def is_clock(name: object) -> bool:
    return key(name) in _CLOCK


def is_symbol(name: object) -> bool:
    return key(name) in _SYMBOL


def may_be_symbol(name: object) -> bool:
    """Also `Stock` or `Asset`, which may as well hold amounts."""
    return is_symbol(name) or key(name) in _HOLDING


def is_label(name: object) -> bool:
    """A column in which `3M` is a word."""
    return key(name) in _LABEL


def is_count(name: object) -> bool:
    return key(name) in _COUNT


def is_measure(name: object) -> bool:
    return key(name) in _PRICE or is_count(name)
