import random

import numpy as np
import pytest

from paddock.ingest import parser

NAN = float("nan")


def table(cells, name="x", sep=","):
    rows = (f'2024-01-{day:02}{sep}"{cell}"\n' for day, cell in enumerate(cells, 1))
    return f"Date{sep}{name}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,234.50", "-$2.00", "$-3", "($4.25)", "$0.10"], [1234.5, -2, -3, -4.25, 0.1]),
        (["1.234,5 €", "-0,25 €", "12 €"], [1234.5, -0.25, 12]),
        (["R$ 5,10", "R$ 1.000"], [5.1, 1000]),
        (["USD 12.5", "13.5 USD"], [12.5, 13.5]),
        (["1.29M", "216.81K", "3B", "1.5bn", "2T", "950"], [1.29e6, 216810, 3e9, 1.5e9, 2e12, 950]),
        (["1,29M", "216,81K"], [1.29e6, 216810]),
        (["1.5万", "2亿"], [15000, 2e8]),
        (["2.89%", "-17.62%", "+0.5 %"], [2.89, -17.62, 0.5]),
        (["1.5%", "unch"], [1.5, 0]),
        (["1'234.5", "12’000.25"], [1234.5, 12000.25]),
        (["1\xa0234,5", "2\u202f000\u202f000", "1 000"], [1234.5, 2e6, 1000]),
        (["12,34,567.5", "1,00,000"], [1234567.5, 100000]),
        (["1,234,567", "1,000"], [1234567, 1000]),
        (["1.234.567", "1.000"], [1234567, 1000]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["−1.5", "2.5-", "1"], [-1.5, -2.5, 1]),
        (["1,5E+03", "2,5e-1"], [1500, 0.25]),
        (["１２.５", "3.5"], [12.5, 3.5]),
        (["1.5", ".", "NA", "null", "-", "#N/A", "#DIV/0!", "ND", "", " "], [1.5] + [NAN] * 9),
        (["inf", "-Infinity", "n/a", "1.5"], [np.inf, -np.inf, NAN, 1.5]),
    ],
)
def test_written_numbers(load, cells, expected):
    np.testing.assert_array_equal(load(table(cells))[0]["x"].to_numpy(), expected)


def test_floats_keep_every_digit(load):
    rng = random.Random(1)
    values = [rng.uniform(1, 1000) for _ in range(28)]
    assert load(table(values))[0]["x"].tolist() == values
    assert load(table(f"${value}" for value in values))[0]["x"].tolist() == values


def test_long_integers_beside_a_gap_are_not_rounded(load):
    column = load(table([2**60 + 1, ""]))[0]["x"]
    assert column.iloc[0] == 2**60 + 1 and column.isna().iloc[1]


@pytest.mark.parametrize(("cells", "sep"), [(["1,234", "5,678"], ","), (["1.234", "5.678"], ";")])
def test_a_mark_that_may_be_either_is_refused_until_given(load, refusal, cells, sep):
    assert "line 2" in refusal(table(cells, sep=sep)) and "--decimal" in refusal(table(cells, sep=sep))
    mark = cells[0][1]
    assert load(table(cells, sep=sep), decimal=mark)[0]["x"].tolist() == [1.234, 5.678]
    assert load(table(cells, sep=sep), decimal=",."[mark == ","])[0]["x"].tolist() == [1234, 5678]


def test_another_column_settles_the_mark(load):
    german, _ = load("Datum;Kurs;Umsatz\n30.01.2024;12,5;1.234\n31.01.2024;13,5;987\n")
    assert german["Umsatz"].tolist() == [1234, 987]
    english, _ = load('Date,Last,Size\n2024-01-30,12.5,"1,234"\n2024-01-31,13.5,987\n')
    assert english["Size"].tolist() == [1234, 987]


def test_a_column_that_mixes_marks_or_currencies_is_refused(refusal):
    assert "line 3" in refusal(table(["1.5", "2,5"]))
    assert "currencies" in refusal(table(["$1.5", "€2.5"]))


def test_a_word_among_numbers_is_refused_with_both_ways_out(load, refusal):
    text = table(["1.5", "halted", "2.5"])
    assert "line 3, column 'x': 'halted'" in refusal(text) and "--na 'halted'" in refusal(text)
    assert load(text, na=["halted"])[0]["x"].sum() == 4
    assert load(text, text=["x"])[0]["x"].tolist() == ["1.5", "halted", "2.5"]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", ["600000", "000001"], None),
        ("x", ["037833100", "38259P508"], None),
        ("x", ["'000001", '=""000002""'], ["000001", "000002"]),
        ("x", ["3M", "IBM", "NA"], None),
        ("x", ["1" * 25, "2" * 25], None),
        ("Ticker", ["NA", "NA"], None),
        ("Symbol", ["TRUE", "NULL", "INF", "1E5"], None),
        ("Stock", ["NA", "NA"], None),
        ("code", ["7203", "6758"], None),
        ("tenor", ["1M", "3M"], None),
    ],
)
def test_codes_stay_text(load, name, cells, expected):
    assert load(table(cells, name))[0][name].tolist() == (expected or cells)


def test_types_do_not_depend_on_where_a_chunk_ends(load, monkeypatch):
    monkeypatch.setattr(parser, "CELLS_AT_ONCE", 1)
    rows = [f"{1_700_000_000 + i},600000,1.5" for i in range(4500)] + ["1700009000,000001,null"]
    frame, _ = load("time,member,x\n" + "\n".join(rows))
    assert frame["member"].iloc[[0, -1]].tolist() == ["600000", "000001"]
    assert frame["x"].sum() == 6750 and frame["x"].isna().sum() == 1


def test_sentinels_are_missing_only_where_the_file_or_the_user_says_so(load):
    text = ",Food\n202401,  1.25\n202402, -99.99\n"
    kept, notes = load(text)
    assert kept["Food"].iloc[1] == -99.99 and "--na=-99.99" in notes
    assert load(text, na=["-99.99"])[0]["Food"].isna().tolist() == [False, True]
    titled, _ = load("Missing data are indicated by -99.99 or -999.\n\n" + text)
    assert titled["Food"].isna().tolist() == [False, True]
