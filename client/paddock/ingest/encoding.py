"""From text in any encoding, with any line ends, to UTF-8 with line feeds."""

import codecs
import re

from .report import IngestError, Report, quoted

# UTF-32's little-endian mark begins with UTF-16's, so it goes first.
MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

# Almost any bytes decode in these encodings. Only the right one turns them into words of the trade.
WORDS = {
    "gb18030": "日期 时间 代码 名称 开盘 收盘 最高 最低 成交 涨跌 价格 净值 股票 证券 指数 银行 股份 科技",
    "cp950": "日期 時間 代號 名稱 開盤 收盤 最高 最低 成交 漲跌 價格 淨值 股票 證券 指數 銀行",
    "cp932": "日付 年月日 時刻 銘柄 コード 始値 高値 安値 終値 出来高 売買 基準 株価 前日比",
    "euc_jp": "日付 年月日 時刻 銘柄 コード 始値 高値 安値 終値 出来高 売買 基準 株価 前日比",
    "cp949": "날짜 일자 시간 종목 시가 고가 저가 종가 거래 등락 대비 지수",
    "cp1251": "дата время цена откр закр макс объем объём тикер курс",
    "cp1250": "zamknięci najwyższ najniższ wartość obrót závěr otevírací změna",
    "cp1254": "açılış kapanış düşük değişim şimdi",
}
WESTERN = set("àáâãäåæçèéêëìíîïñòóôõöøùúûüßœ€£¥¢©®°§µ±ºª™–—‘’“”…´·\xa0")
SAMPLE = 1 << 16


def to_utf8(data: bytes, given: str | None, report: Report) -> bytes:
    name = given or _detect(data)
    if name != "utf-8" or given:
        data = _decode(data, name).encode(errors="replace")
        report.note(f"encoding: {name}" + ("" if given else " (--encoding overrides)"))
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise IngestError(f"line {line} holds a NUL byte: the file is binary, damaged, or needs --encoding")
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # Joined files carry a mark at each seam, and DOS programs end a file with Ctrl-Z.
    return (data if data.isascii() else data.replace(codecs.BOM_UTF8, b"")).removesuffix(b"\x1a")


def _decode(data: bytes, name: str) -> str:
    try:
        return data.decode(name)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise IngestError(f"line {line} is not valid {name}; name the encoding with --encoding") from None
    except (LookupError, ValueError):
        raise IngestError(f"--encoding: {quoted(name)} is not a text encoding") from None


def _detect(data: bytes) -> str:
    for mark, name in MARKS:
        if data.startswith(mark):
            return name
    even, odd = data[0:400:2].count(0), data[1:400:2].count(0)
    if max(even, odd) > len(data[:400]) / 4 > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    if data.isascii() or b"\0" in data:
        return "utf-8"
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return _legacy(data, error.start)
    return "utf-8"


def _legacy(data: bytes, first_bad: int) -> str:
    start = data.rfind(b"\n", 0, first_bad) + 1
    sample = data[start : start + SAMPLE]
    scores = {name: _words_in(sample.decode(name, "replace").lower(), name) for name in WORDS}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    # Earlier lines that are valid UTF-8 mean a damaged file rather than another encoding.
    if data[:start].isascii() or max(scores.values()) > 1:
        if len(best) == 1:
            return best[0]
        if _is_western(sample.decode("cp1252", "replace")):
            return "cp1252"
    line = data.count(b"\n", 0, start) + 1
    raise IngestError(
        f"line {line} is not UTF-8, and its encoding is unclear; "
        "name it with --encoding (such as cp1252, gbk, shift_jis or cp1251)"
    )


def _words_in(text: str, name: str) -> int:
    return sum(word in text for word in WORDS[name].split())


def _is_western(text: str) -> bool:
    """Accents come one or two at a time, within words. Other scripts give long runs of them."""
    for match in re.finditer(r"[^\x00-\x7f]+", text):
        run = match[0].lower()
        around = text[max(match.start() - 1, 0) : match.start()] + text[match.end() : match.end() + 1]
        letters = sum(map(str.isalpha, run))
        if not WESTERN.issuperset(run) or letters > (2 if any(map(str.isalpha, around)) else 1):
            return False
    return True
