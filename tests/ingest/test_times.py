import contextlib
import random

import pandas as pd
import pytest

from paddock.ingest import IngestError


def table(stamps, name="Date"):
    return f"{name},Close\n" + "".join(f'"{stamp}",{i}.5\n' for i, stamp in enumerate(stamps))


def iso(frame):
    return [stamp.isoformat().removesuffix("T00:00:00") for stamp in frame.index]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *(
            (form, "2024-01-31")
            for form in ("2024-01-31", "2024/1/31", "2024.01.31", "20240131", "20240131.0")
        ),
        *((form, "2024-01-31") for form in ("31/01/2024", "1/31/2024", "31.01.2024", "1/31/24", "45322")),
        *((form, "2024-01-31") for form in ("31-Jan-24", "31JAN2024", "Jan 31, 2024", "31 janv. 2024")),
        *((form, "2024-01-31") for form in ("Wednesday, January 31st, 2024", "2024年1月31日", "2024-Jan-31")),
        *(
            (form, "2024-04-01")
            for form in ("202404", "2024-04", "2024M04", "04/2024", "Apr 2024", "2024.04")
        ),
        *((form, "2024-04-01") for form in ("2024Q2", "2024-Q2", "Q2 2024")),
        ("1/31/65", "1965-01-31"),
        ("2024-01-31T09:30:15.123456789", "2024-01-31T09:30:15.123456789"),
        ("1/31/2024 12:05 AM", "2024-01-31T00:05:00"),
        ("1/31/2024 1:05:09 pm", "2024-01-31T13:05:09"),
        ("2024-01-31 08-PM", "2024-01-31T20:00:00"),
        ("Wed Jan 31 09:30:00 2024", "2024-01-31T09:30:00"),
        ("20240131093000250", "2024-01-31T09:30:00.250000"),
        ("2024-01-31 24:00", "2024-02-01"),
        ("20240131 093000", "2024-01-31T09:30:00"),
        ("202401310930", "2024-01-31T09:30:00"),
        ("20240131 093000250", "2024-01-31T09:30:00.250000"),
        ("2024-01-31T09:30:00Z", "2024-01-31T09:30:00+00:00"),
        ("2024-01-31 09:30+0530", "2024-01-31T09:30:00+05:30"),
        ("31.01.2024 09:30:00.000 GMT-0500", "2024-01-31T09:30:00-05:00"),
        ("2024-01-31 09:30 EST", "2024-01-31T09:30:00-05:00"),
        ("20240131 09:30:00 America/New_York", "2024-01-31T09:30:00-05:00"),
        ("1706693400", "2024-01-31T09:30:00"),
        ("1706693400.25", "2024-01-31T09:30:00.250000"),
        ("1706693400250", "2024-01-31T09:30:00.250000"),
        ("1706693400000250", "2024-01-31T09:30:00.000250"),
        ("1706693400000000251", "2024-01-31T09:30:00.000000251"),
    ],
)
def test_forms(load, written, expected):
    assert iso(load(table([written]))[0]) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "Date,Time,Close\n2024-01-31,09:30,1.5\n2024-01-31,16:00,2.5",
        "Time,Close,Date\n9:30 AM,1.5,01/31/2024\n4:00 PM,2.5,01/31/2024",
        "<TICKER>,<PER>,<DATE>,<TIME>,<CLOSE>\nA,5,20240131,093000,1.5\nA,5,20240131,160000,2.5",
        "Date,Time,Close\n20240131,930,1.5\n20240131,1600,2.5",
        "2024.01.31,09:30,1.5\n2024.01.31,16:00,2.5",
        "20240131 093000;1.5;7\n20240131 160000;2.5;8",
    ],
)
def test_date_and_time_apart(load, text):
    assert iso(load(text)[0]) == ["2024-01-31T09:30:00", "2024-01-31T16:00:00"]


def test_year_month_and_day_apart(load):
    assert iso(load("Year,Month,Day,x\n2023,12,31,1\n2024,1,2,2")[0]) == ["2023-12-31", "2024-01-02"]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%y/%m/%d"])
@pytest.mark.parametrize(
    "days",
    [
        pd.date_range("2021-01-01", periods=30, freq="MS"),
        pd.date_range("2021-01-01", periods=30, freq="MS").delete(7)[::-1],
        pd.date_range("2021-01-01", periods=9, freq="QS"),
        pd.bdate_range("2024-01-02", "2024-01-12"),
        pd.bdate_range("2023-11-01", "2024-03-01"),
    ],
)
def test_order_and_spacing_never_settle_the_wrong_way(load, days, form):
    try:
        frame, _ = load(table(days.strftime(form)))
    except IngestError as error:  # with two-digit years, a run of days is also a run of years
        assert "%y" in form and "--dayfirst" in str(error)
    else:
        assert list(frame.index) == sorted(days)


def test_two_digit_years_come_last_unless_the_rows_say_otherwise(load, refusal):
    assert iso(load(table(["13/01/24", "14/01/24"]))[0]) == ["2024-01-13", "2024-01-14"]
    assert "year first" in refusal(table(["24/01/13", "24/01/14"]))
    days = pd.bdate_range("2024-01-02", periods=40)
    assert list(load(table(days.strftime("%y/%m/%d")))[0].index) == list(days)


def test_order_alone_can_settle(load):
    frame, notes = load(table(["11/01/2024", "03/02/2024", "07/05/2024"]))
    assert iso(frame) == ["2024-01-11", "2024-02-03", "2024-05-07"] and "in order" in notes


@pytest.mark.parametrize("count", [2, 5, 12])
def test_what_stays_ambiguous_is_refused_with_its_flags(load, refusal, count):
    text = table(f"01/{n:02}/2024" for n in range(1, count + 1))
    assert "line 3" in refusal(text) and "--dayfirst or --monthfirst" in refusal(text)
    assert iso(load(text, dayfirst=True)[0])[1] == "2024-02-01"
    assert iso(load(text, monthfirst=True)[0])[1] == "2024-01-02"


@pytest.mark.parametrize(
    ("stamps", "words"),
    [
        (["13/01/2024", "01/14/2024"], "line 3: '01/14/2024' cannot be day first"),
        (["2024-02-28", "2024-02-30"], "line 3: '2024-02-30' is not a valid time"),
        (["2024-02-28 10:00", "2024-02-28 25:00"], "line 3"),
        (["2024-02-28", "9999-12-31"], "line 3"),
        (["2024-02-28", "", "2024-03-01"], "line 3"),
        (["", "2024-02-28", "2024-03-01"], "line 2"),
        (["2024-02-28", "2024-03-01", "2024-03-0x"], "line 4"),
        (["2024-02-28", "2024-03"], "is a month"),
        (["2024-02-28 10:00Z", "2024-02-28 11:00"], "--tz"),
        (["2024-02-28 10:00 CST"], "--tz"),
        (["200102", "200103", "200106"], "--time-format"),
        (["31012024", "01022024"], "--time-format"),
        (["1706693400", "0", "1706693460"], "line 3"),
        (["week 5", "week 6"], "--time-format"),
    ],
)
def test_bad_times_are_refused(refusal, stamps, words):
    assert words in refusal(table(stamps))


def test_bad_times_can_be_left_out_with_a_word(load):
    frame, notes = load(table(["2024-02-28", "2024-02-30", "2024-03-01"]), skip_bad_rows=True)
    assert frame["Close"].tolist() == [0.5, 2.5] and "left out 1 row" in notes and "line 3" in notes


def test_time_format(load):
    assert iso(load(table(["31012024", "01022024"]), time_format="%d%m%Y")[0]) == ["2024-01-31", "2024-02-01"]
    assert iso(load(table(["86400000"]), time_format="ms")[0]) == ["1970-01-02"]


def test_epochs_that_cross_1970_keep_one_unit(load):
    days = pd.date_range("1968-01-01", periods=80, freq="MS")
    millis = [stamp.value // 10**6 for stamp in days]
    assert list(load(table(millis, "timestamp"))[0].index) == list(days)


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin", "Europe/London", "Australia/Sydney"])
def test_offsets_that_follow_daylight_saving_keep_their_local_days(load, zone):
    days = pd.date_range("2023-01-01", "2023-12-31", tz=zone)
    frame, notes = load(table(days))
    assert [stamp.isoformat() for stamp in frame.index] == [stamp.isoformat() for stamp in days]
    assert zone in notes


def test_offsets_of_no_one_zone_become_utc(load):
    frame, notes = load(table(["2024-01-02 09:00+09:00", "2024-01-02 09:00-05:00"]))
    assert iso(frame) == ["2024-01-02T00:00:00+00:00", "2024-01-02T14:00:00+00:00"] and "UTC" in notes


@pytest.mark.parametrize("step", [1, -1])
def test_tz_tells_the_repeated_hour_apart_by_order(load, step):
    hours = pd.date_range("2023-11-05 00:00", periods=8, freq="30min", tz="America/New_York")
    assert list(load(table(hours.tz_localize(None)[::step]), tz="America/New_York")[0].index) == list(hours)


def test_tz(load, refusal):
    assert iso(load(table(["1706693400"]), tz="Asia/Tokyo")[0]) == ["2024-01-31T18:30:00+09:00"]
    assert "daylight saving" in refusal(table(["2024-03-10 02:30"]), tz="America/New_York")
    assert "not a time zone" in refusal(table(["2024-03-10"]), tz="Mars/Olympus")


def test_two_date_columns_need_a_choice(load, refusal):
    text = "ticker,period_end,filed,eps\nA,2023-12-31,2024-02-15,1.5\nA,2024-03-31,2024-05-10,1.7\n"
    assert "--time-column" in refusal(text)
    frame, _ = load(text, time_column="filed")
    assert iso(frame) == ["2024-02-15", "2024-05-10"] and frame["period_end"].dt.month.tolist() == [12, 3]


def test_the_finer_of_two_time_columns_is_the_index(load):
    frame, _ = load("date,timestamp,x\n2024-01-31,1706693400,1\n2024-01-31,1706693460,2\n")
    assert iso(frame) == ["2024-01-31T09:30:00", "2024-01-31T09:31:00"]


def test_volumes_are_not_taken_for_epochs(load):
    frame, notes = load("name,volume\nA,1706693400\nB,1706693460\n")
    assert frame["volume"].tolist() == [1706693400, 1706693460] and "no time column" in notes


def test_ticks_that_share_a_stamp_end_up_oldest_first(load):
    frame, notes = load(table(["2024-01-02 10:00:01", "2024-01-02 10:00:01", "2024-01-02 10:00:00"]))
    assert frame["Close"].tolist() == [2.5, 1.5, 0.5] and "kept 1 row" in notes


def test_a_long_panel_keeps_its_symbol(load):
    frame, notes = load("who,Date,x\nNA,2024-01-03,1\nNA,2024-01-02,2\nMS,2024-01-03,3\nMS,2024-01-02,4\n")
    assert frame.values.tolist() == [["NA", 2], ["MS", 4], ["NA", 1], ["MS", 3]]
    assert "panel of 2 symbols" in notes and "kept" not in notes


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"])
def test_a_sorted_file_is_read_rightly_or_refused(load, form):
    rng = random.Random(form)
    read = 0
    for _ in range(80):
        start = pd.Timestamp(rng.randint(2001, 2025), rng.randint(1, 12), rng.randint(1, 8))
        days = pd.date_range(start, periods=rng.randint(2, 14), freq=rng.choice(["D", "B", "W", "MS", "QS"]))
        days = days[[rng.random() < 0.85 for _ in days]][:: rng.choice([1, -1])]
        with contextlib.suppress(IngestError):
            assert list(load(table(days.strftime(form)))[0].index) == sorted(days)
            read += 1
    assert read > 15


def test_random_instants_agree_with_pandas(load):
    rng = random.Random(3)
    times = pd.to_datetime(sorted(rng.randrange(-(2**62), 2**62) for _ in range(2000)))
    assert list(load(table(stamp.isoformat() for stamp in times))[0].index) == list(times)
