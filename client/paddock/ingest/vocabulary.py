"""What vendors call their columns. A name only ever breaks a tie or adds a check; values decide."""

import re
from functools import lru_cache


@lru_cache(maxsize=1024)
def key(name: object) -> str:
    """`<DATE>`, `Date (UTC)` and `date` are one name."""
    return re.sub(r"(?<=.)[(\[].*|[\W_]", "", str(name).lower())


class Names:
    def __init__(self, words: str) -> None:
        self.words, self._keys = words, frozenset(words.split())

    def __contains__(self, name: object) -> bool:
        return key(name) in self._keys


TIME = Names("""date datetime timestamp time ts dt day month year quarter period unix epoch unixtime
    unixtimestamp tradedate tradingdate tradingday tradetime datadate pricedate asof asofdate observationdate
    timeperiod caldt dates windowstart opentime gmttime localtime dtyyyymmdd yyyymmdd yyyymm datum data fecha
    tarih tanggal дата 日期 交易日期 时间 時間 日付 年月日 날짜 일자""")
COARSE = Names("year quarter month period")
CLOCK = Names("time hour tradetime zeit uhrzeit heure hora ora czas время 时间 時間 時刻 시간")
SYMBOL = Names("""symbol ticker sym tic code tscode stockcode securitycode secid isin cusip sedol ric figi wkn
    тикер 代码 股票代码 证券代码 代號 證券代號 コード 銘柄コード 종목코드""")
MAY_BE_SYMBOL = Names(f"{SYMBOL.words} stock security instrument asset pair contract permno gvkey id")
LABEL = Names("tenor term maturity interval timeframe frequency freq")  # In these columns, `3M` is a word.
COUNT = Names("volume vol tickvol shares trades tradecount quantity qty volumen stück 成交量 出来高 거래량")
MEASURE = Names(f"""{COUNT.words} open high low close last price adjclose closelast bid ask vwap settle value
    amount return""")
EXPIRY = re.compile(r"(?i)expir|maturit|(?<![a-z])exp_?(date|dt)|到期|満期|만기")


def hints_at_time(name: object) -> bool:
    """Also `close_time`, `ts_event` or `TimestampMs`, but not `update_count`."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())
    return name in TIME or bool({"date", "time", "timestamp", "datetime", "ts", "epoch", "unix"} & set(words))
