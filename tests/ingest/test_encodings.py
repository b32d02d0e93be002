import pytest

from paddock.ingest import IngestError


def table(header, name=""):
    cells = ",".join([name or "1.5"] + ["2.5"] * (header.count(",") - 1))
    return header + "\r\n" + "".join(f"2024-01-{day:02},{cells}\r\n" for day in range(1, 29))


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        *((name, "Date,Clôture") for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        *((name, "Date,Open,Close") for name in ("utf-16", "utf-16-le")),
        ("utf-16", "日付,始値,終値"),
        ("utf-8", "Date,ÅÄÖéè"),
        ("cp1252", "Datum,Eröffnung (€)"),
        ("cp1252", "Fecha,Último,Apertura,Máximo,Mínimo"),
        ("cp1252", "Data,Último,Abertura,Máxima,Mínima"),
        ("cp1252", "Date,Libellé,Clôture,Quantité échangée"),
        ("shift_jis", "年月日,基準価額,純資産総額,分配金"),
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
        *(("cp1250", name) for name in ("ČEZ", "ČEZ a.s. Praha", "ČEZ Group", "Akcie ČEZ", "ČSOB")),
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


@pytest.mark.parametrize(
    ("encoding", "header"),
    [("shift_jis", "日付,終値"), ("gbk", "日期,收盘价"), ("cp1250", "Data,Zamknięcie")],
)
def test_a_short_header_is_read_rightly_or_refused(load, encoding, header):
    try:
        assert [*load(table(header).encode(encoding))[0]] == header.split(",")[1:]
    except IngestError as error:
        assert "--encoding" in str(error)


def test_the_last_line_counts_as_much_as_the_first(load, refusal):
    """Windows-1250 and -1252 agree on é and differ on è."""
    text = "Number,Name\n" + "".join(f"{number},Nestlé\n" for number in range(500))
    assert load(text.encode("cp1252"))[0]["Name"].iloc[-1] == "Nestlé"
    assert "cp1252" in refusal((text + "500,Hermès\n").encode("cp1252"))


def test_utf8_with_a_line_in_another_encoding_is_refused(refusal):
    data = table("Datum,Eröffnung,Stück").encode() + "2024-02-01,é,1\n".encode("cp1252")
    assert "line 30 is not valid utf-8" in refusal(data)


def test_a_refusal_lists_the_readings_that_fit(refusal):
    assert "cp1250 or cp1252" in refusal(table("Date,Name,Close", "Mærsk").encode("cp1252"))


def test_a_wrong_flag_is_refused(refusal):
    data = table("Date,Name,Close", "ČEZ").encode("cp1250")
    assert "line 2 is not valid utf-8" in refusal(data, encoding="utf-8")
    assert "not a text encoding" in refusal(data, encoding="rot13")
