import pytest

from paddock.ingest import IngestError


def table(header, name=""):
    cells = ",".join([name or "1.5"] + ["2.5"] * (header.count(",") - 1))
    return header + "\r\n" + "".join(f"2024-01-{day:02},{cells}\r\n" for day in range(1, 29))


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        *((name, "Date,Clôture") for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        ("utf-8", "Date,ÅÄÖéè"),
        ("cp1252", "Datum,Eröffnung,Schluss,Stück"),
        ("gbk", "日期,开盘价,最高价,最低价,收盘价,成交量"),
        ("big5", "日期,成交股數,成交金額,開盤價,最高價,最低價,收盤價"),
        ("shift_jis", "日付,始値,高値,安値,終値,出来高"),
        ("euc_jp", "日付,始値,高値,安値,終値,出来高"),
        ("cp1251", "Дата,Цена,Откр.,Макс.,Мин.,Объём"),
        ("cp1254", "Tarih,Şimdi,Açılış,Yüksek,Düşük"),
    ],
)
def test_a_vendors_header_needs_no_flag(load, encoding, header):
    frame, notes = load(table(header).encode(encoding))
    assert [frame.index.name, *frame.columns] == header.split(",") and frame.iloc[0, 0] == 1.5
    assert ("encoding: " in notes) == (not encoding.startswith("utf-8"))


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1250", "ČEZ"),
        ("cp1250", "Komerční banka"),
        ("cp1250", "Żywiec"),
        ("cp1252", "Mærsk"),
        ("cp1252", "Hermès"),
        ("cp1252", "Price in £"),
        ("cp1254", "Şişecam"),
        ("cp949", "삼성전자"),
        ("gbk", "贵州茅台"),
    ],
)
def test_a_few_letters_are_read_rightly_or_refused(load, encoding, name):
    """Which of the two depends on the version of charset-normalizer."""
    data = table("Date,Name,Close", name).encode(encoding)
    try:
        assert load(data)[0]["Name"].iloc[0] == name
    except IngestError as error:
        assert "--encoding" in str(error)
    assert load(data, encoding=encoding)[0]["Name"].iloc[0] == name


def test_a_refusal_lists_the_readings_that_fit(refusal):
    assert "cp1250 or cp1252" in refusal(table("Date,Name,Close", "Mærsk").encode("cp1252"))


def test_a_wrong_flag_is_refused(refusal):
    data = table("Date,Name,Close", "ČEZ").encode("cp1250")
    assert "line 2 is not valid utf-8" in refusal(data, encoding="utf-8")
    assert "not a text encoding" in refusal(data, encoding="rot13")
