"""Readings that would load without an error, and be wrong."""

import sys

import pandas as pd
import pytest


def table(stamps):
    return "Date,Close\n" + "".join(f"{stamp},{i}.5\n" for i, stamp in enumerate(stamps))


HISTORY = [f"1/31/{year % 100:02}" for year in range(1928, 2025)]


@pytest.mark.parametrize("step", [1, -1])
def test_an_ordered_history_may_begin_before_the_usual_hundred_years(load, step):
    assert list(load(table(HISTORY[::step]))[0].index.year) == list(range(1928, 2025))


def test_a_century_is_never_guessed_where_order_cannot_show_it(load, refusal):
    assert "a century from the row before" in refusal(table(HISTORY * 2))
    assert "a century from the row before" in refusal(table(HISTORY), time_format="%m/%d/%y")
    assert set(load(table(HISTORY[32:] * 2))[0].index.year) == set(range(1960, 2025))


def test_october_that_has_lost_its_zero(load, refusal):
    text = table(["2021.09", "2021.1", "2021.11", "2021.12"])
    assert list(load(text)[0].index.month) == [9, 10, 11, 12]
    assert "line 3: '2021.1' would be 2021-01-01" in refusal(text, time_format="%Y.%m")
    assert "written differently" in refusal(table(["2021.1", "2021.01", "2021.11"]), time_format="%Y.%m")
    unpadded = table(f"2021.{month}" for month in range(1, 13))
    assert list(load(unpadded, time_format="%Y.%m")[0].index.month) == list(range(1, 13))


@pytest.mark.parametrize("options", [{}, {"time_format": "%y/%m/%d"}])
def test_many_rows_are_never_skipped(refusal, options):
    text = table([f"99/12/{day}" for day in range(20, 32)] + ["100/01/03", "100/01/04", "100/01/05"])
    assert "too many to leave out" in refusal(text, skip_bad_rows=True, **options)


def test_dates_of_another_calendar_are_neither_text_nor_a_footer(load, refusal):
    eras = "when,rate\nH31.4.25,1.5\nH31.4.26,2.5\nR1.5.7,3.5\n"
    assert "calendar" in refusal(eras) and len(load(eras, time_column="none")[0]) == 3
    assert "line 5 has 'R1.5.7'" in refusal(table(["2019.4.24", "2019.4.25", "2019.4.26", "R1.5.7"]))


def test_an_expiry_is_the_time_only_on_request(load, refusal):
    assert load("Expiry,Seen,x\n2024-06-21,2024-03-12,1\n")[0].index.name == "Seen"
    chain = "maturity_date,x\n2024-06-21,1\n"
    assert "expiry" in refusal(chain) and load(chain, time_column="maturity_date")[0].index[0].month == 6


def test_zeros_alone_are_a_number_and_among_codes_a_code(load):
    assert load("2024-01-30,500\n2024-01-31,000\n")[0]["column_2"].tolist() == [500, 0]
    assert load("2024-01-30,005\n2024-01-31,000\n")[0]["column_2"].tolist() == ["005", "000"]


@pytest.mark.parametrize(
    "cells",
    [
        "1 2",
        "1.5 ",
        "007 8",
        "0x1F 0x20",
        f"{2**63} 1",
        f"{2**60 + 1} ",
        "True False",
        "1.5 null",
        "NA A",
        "1e3 inf",
    ],
)
def test_pyarrow_changes_only_the_speed(load, monkeypatch, cells):
    pytest.importorskip("pyarrow")
    text = "time,x\n2024-01-30 09:30:00.5,{}\n2024-01-31T16:00,{}\n".format(*cells.split(" "))
    fast, _ = load(text)
    monkeypatch.delattr("pyarrow.csv")
    monkeypatch.setitem(sys.modules, "pyarrow.csv", None)
    pd.testing.assert_frame_equal(fast, load(text)[0], check_exact=True)
