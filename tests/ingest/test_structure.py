import contextlib
import random

import pandas as pd
import pytest

from paddock import ingest

HEADER = "Date,Open,Close,Volume\n"
ROWS = ["2024-01-29,1.5,2.5,100\n", "2024-01-30,3.5,4.5,200\n", "2024-01-31,5.5,6.5,300\n"]
BODY = "".join(ROWS)
PLAIN = HEADER + BODY
VALUES = [[1.5, 2.5, 100], [3.5, 4.5, 200], [5.5, 6.5, 300]]


def among(line):
    return HEADER + ROWS[0] + line + ROWS[1] + ROWS[2]


DIALECTS = {
    "tabs": (PLAIN.replace(",", "\t"), "tab"),
    "pipes": (PLAIN.replace(",", "|"), "pipe"),
    "aligned with spaces": (PLAIN.replace(",", "   "), "space"),
    "decimal commas": (PLAIN.replace(",", ";").replace(".", ","), "decimal commas"),
    "tabs and decimal commas": (PLAIN.replace(",", "\t").replace(".", ","), "decimal commas"),
    "sep line": ("sep=;\n" + PLAIN.replace(",", ";"), "semicolon"),
    "padded": (PLAIN.replace(",", " , "), ""),
    "old Mac": (PLAIN.replace("\n", "\r"), ""),
    "separator ends every line": (PLAIN.replace("\n", ",\n"), ""),
    "separator ends the rows": (HEADER + BODY.replace("\n", ",\n"), ""),
    "separator ends the header": (HEADER.replace("\n", ",\n") + BODY, ""),
    "title": ("Prices, daily, as of 2024-02-01\n\n" + PLAIN, "from line 1"),
    "padded title": ("Prices,,,\nSymbol,AAPL,,\n,,,\n" + PLAIN, "2 lines above"),
    "dated title": ("2024-02-01\n" + PLAIN, "1 line above"),
    "long title": ("key,12\n" * 100 + PLAIN, "100 lines above"),
    "details as wide as the table": (
        "From,2024-01-01,1,2\nTo,2024-02-01,3,4\n,,,\n" + PLAIN,
        "2 lines above",
    ),
    "remark": (among("Note: split, adjusted\n"), "line 3"),
    "pages": (among("Page 2\n" + HEADER), "repeated header"),
    "units": (HEADER + ",USD,USD,shares\n" + BODY, "USD"),
    "groups": (",Prices,,Activity\n" + PLAIN, "Prices"),
    "comment below the header": (HEADER + "# adjusted\n" + BODY, "adjusted"),
    "one ticker": ("Price,Open,Close,Volume\nTicker,A,A,A\nDate,,,\n" + BODY, "Ticker"),
    "ticker above": ("Ticker,A,A,A\nPrice,Open,Close,Volume\nDate,,,\n" + BODY, "Ticker"),
    "blank rows": (among("\n  \n,,,\n") + "\n\n", "5 blank lines"),
    "comment": (among("# split, 2 for 1\n"), "line 3"),
    "header again": (among(HEADER), "repeated header"),
    "total": (PLAIN + "Total,10.5,13.5,600\n", "Total"),
    "footer": (PLAIN + '\n"Source: somewhere, 2024"\nAll rights reserved\n', "2 footer lines"),
    "second table": (PLAIN + "\nDividends\nDate,Amount\n2024-01-15,0.24\n", "--header 7"),
    "second table, same header": (PLAIN + "\nWeekly\n" + PLAIN, "--header 7"),
    "row counter": ("," + HEADER + "".join(f"{i},{row}" for i, row in enumerate(ROWS)), "counts rows"),
    "R's row names": (HEADER + "".join(f'"{i}",{row}' for i, row in enumerate(ROWS, 1)), "counts rows"),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_dialects_give_the_same_table_and_say_so(load, name):
    text, words = DIALECTS[name]
    frame, notes = load(text)
    pd.testing.assert_frame_equal(frame, load(PLAIN)[0])
    assert frame.values.tolist() == VALUES and words in notes


def test_no_header(load):
    frame, notes = load(BODY)
    assert frame.values.tolist() == VALUES and "no header" in notes
    assert list(frame.columns) == ["column_2", "column_3", "column_4"]
    pd.testing.assert_frame_equal(load(BODY, names="Date,Open,Close,Volume")[0], load(PLAIN)[0])


def test_no_header_and_epoch_times(load):
    frame, _ = load("1706693400000,1.5,1706693459999\n1706693460000,2.5,1706693519999\n")
    assert list(frame.index.minute) == [30, 31] and frame["column_2"].tolist() == [1.5, 2.5]


def test_no_header_under_a_title(load):
    assert load("Daily, adjusted\n" + BODY)[0].values.tolist() == VALUES


def test_no_header_and_the_time_far_to_the_right(load):
    frame, _ = load("1706693400,1.5,7,1706693400000,True\n1706693401,2.5,8,1706693460000,False\n")
    assert list(frame.index.minute) == [30, 31] and frame["column_5"].tolist() == [True, False]


def test_names_that_are_numbers(load):
    assert list(load("date,1,2,10\n" + BODY)[0].columns) == ["1", "2", "10"]
    assert list(load(",7203,6758,9984\n" + BODY)[0].columns) == ["7203", "6758", "9984"]


def test_field_over_ticker_becomes_two_levels(load):
    frame, _ = load("Price,Close,Close,Volume\nTicker,A,NA,A\nDate,,,\n" + BODY)
    assert frame["Close"]["NA"].tolist() == [2.5, 4.5, 6.5]
    assert frame.columns.names == ["Price", "Ticker"] and frame.index.name == "Date"


def test_a_name_that_comes_twice_loses_no_column(load):
    frame, notes = load("Date,x,x,x.1\n" + BODY)
    assert list(frame.columns) == ["x", "x.2", "x.1"] and frame.values.tolist() == VALUES and "twice" in notes


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("ticker,sector\nNA,Banks\nIBM,Tech\n", ["ticker", "sector"], [["NA", "Banks"], ["IBM", "Tech"]]),
        ("a,b\n1,2\n,4\n", ["a", "b"], [[1, 2], [0, 4]]),
        ("a,b\nx,2\na,4\n", ["a", "b"], [["x", 2], ["a", 4]]),
        ("Adj Close\n1.5\n2.5\n", ["Adj Close"], [[1.5], [2.5]]),
        ("name\nBank of America\nGeneral Motors\n", ["name"], [["Bank of America"], ["General Motors"]]),
        ("a,b\nx,\ny,4\nz,5\n", ["a", "b"], [["x", 0], ["y", 4], ["z", 5]]),
        ("land,1960,1961\nA,1.5,2\nB,3,4\n", ["land", "1960", "1961"], [["A", 1.5, 2], ["B", 3, 4]]),
        ("1,2\n3,4\n", ["column_1", "column_2"], [[1, 2], [3, 4]]),
    ],
)
def test_tables_with_no_time(load, text, columns, rows):
    frame, notes = load(text)
    assert list(frame.columns) == columns and frame.fillna(0).values.tolist() == rows
    assert "no time column" in notes


def test_quoted_text_keeps_separators_and_line_breaks(load):
    frame, _ = load('Date,note,x\n2024-01-30,"a, ""b""\nc",1\n2024-01-31,5" disk,2\n')
    assert frame.values.tolist() == [['a, "b"\nc', 1], ['5" disk', 2]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PLAIN + "2024-02-01,7.5", "line 5 has 2 fields where the table has 4"),
        (among("2024-01-29,1,234.5,2.5,100\n"), "line 3 has 5 fields"),
        (HEADER + "2024-01-26,1,234.5,2.5,100\n" + BODY, "line 2 has 5 fields"),
        (among("Subtotal,1.5,2.5,100\n"), "line 3 has 'Subtotal'"),
    ],
)
def test_bad_rows_are_refused_or_counted(load, refusal, text, words):
    assert words in refusal(text) and "--skip-bad-rows" in refusal(text)
    frame, notes = load(text, skip_bad_rows=True)
    assert frame.values.tolist() == VALUES and "skipped 1 bad line" in notes


def test_short_rows_can_be_padded(load):
    frame, _ = load(PLAIN + "2024-02-01,7.5", pad_short_rows=True)
    assert frame.iloc[-1].fillna(0).tolist() == [7.5, 0, 0]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("", {}, "empty"),
        (HEADER, {}, "no rows"),
        ('"Daily prices\n' + PLAIN, {}, "line 1: a quote is never closed"),
        (PLAIN + '2024-02-01,1,2,"3\n2024-02-02,1,2,3\n', {}, "line 5: a quote is never closed"),
        (HEADER + BODY.replace("00\n", ",000,000\n"), {}, "4 names, but the rows have 6"),
        (among("closed,for,a,holiday\n"), {}, "line 3 may be a remark"),
        ("Date,A,Date,B\n2024-01-30,1,2024-01-29,2\n", {}, "side by side"),
        (PLAIN, {"header": 99}, "--header"),
        (PLAIN, {"sep": "ab"}, "--sep"),
        (PLAIN, {"names": "a,b"}, "2 names for 4 columns"),
        (PLAIN, {"time_column": "When"}, "no column 'When'"),
        (PLAIN, {"time_column": "Open"}, "line 2"),
        (PLAIN, {"dayfirst": True, "monthfirst": True}, "not both"),
    ],
)
def test_refusals(refusal, text, options, words):
    assert words in refusal(text, **options)


def test_a_files_text_cannot_steer_the_terminal(load):
    _, notes = load("\x1b[2Jtitle\n" + PLAIN + "\x1b]0;footer\x07\n")
    assert "\x1b" not in notes and "\\x1b[2J" in notes


def test_damage_gives_a_table_or_a_refusal_and_never_a_crash(load):
    rng = random.Random(5)
    texts = [text for text, _ in DIALECTS.values()]
    pieces = [*',;\t"\n -.:/#e0\x01é', "", "NA", "1e999", "2024", "9" * 30, "\n\n", "10:00", "²"]
    loaded = 0
    for _ in range(600):
        text = rng.choice(texts)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 8]) :]
        with contextlib.suppress(ingest.IngestError):
            loaded += len(load(text)[0]) > 0
    assert 100 < loaded < 600
