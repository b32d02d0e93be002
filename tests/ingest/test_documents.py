"""Excel, JSON and HDF5."""

import datetime as dt
import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

DAYS = pd.DatetimeIndex(np.array(["2024-01-29", "2024-01-30", "2024-01-31"], "M8[ns]"), name="date")
BARS = pd.DataFrame({"code": ["007", "NA", "010"], "close": [1.234, 2.5, np.nan], "n": [1, 2, 3]}, DAYS)


def assert_bars(frame):
    assert list(frame.index) == list(DAYS)
    pd.testing.assert_frame_equal(frame.reset_index(drop=True), BARS.reset_index(drop=True), check_exact=True)


def workbook(**sheets):
    book, data = pytest.importorskip("openpyxl").Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


ROWS = [["date", *BARS], *BARS.reset_index().astype(object).where(pd.notna, None).values.tolist()]


def test_a_sheet_is_found_behind_a_cover_and_under_a_title(load):
    data = workbook(
        Cover=[["Released", dt.date(2024, 2, 1)]], Bars=[["Daily prices"], [], *ROWS, ["Source: us"]]
    )
    frame, notes = load(data)
    assert_bars(frame)
    assert "read 'Bars' from the workbook" in notes


def test_one_of_several_sheets_must_be_chosen_even_inside_an_archive(load, refusal):
    data, archive = workbook(A=ROWS[:1] + [[day, "x", 0, 0] for day in DAYS], B=ROWS), io.BytesIO()
    assert "'A', 'B'; choose one with --member" in refusal(data) and "--member" in refusal(data, member="C")
    assert_bars(load(data, member="B")[0])
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("book.xlsx", data)
    assert_bars(load(archive.getvalue(), member="B")[0])


def test_a_sheets_dates_and_clocks_are_joined_and_its_rows_are_cited(load, refusal):
    rows = [[], ["Date", "Time", "Close"], [dt.date(2024, 1, 31), dt.time(9, 30), 1.5]]
    assert load(workbook(A=rows))[0].index[0] == pd.Timestamp("2024-01-31 09:30")
    assert "line 4" in refusal(workbook(A=[*rows, [dt.date(2024, 2, 1), dt.time(9, 30), "halted"]]))


@pytest.mark.parametrize("dates", ["iso", "epoch"])
@pytest.mark.parametrize("orient", ["records", "lines", "columns", "index", "split", "table", "flat"])
@pytest.mark.filterwarnings("ignore:.*epoch")
def test_json_as_pandas_writes_it(load, orient, dates):
    if orient in ("records", "lines"):
        text = BARS.reset_index().to_json(orient="records", lines=orient == "lines", date_format=dates)
    elif orient == "flat":
        text = BARS.reset_index().to_json(date_format=dates)
    else:
        text = BARS.to_json(orient=orient, date_format="iso" if orient == "table" else dates)
    assert_bars(load(gzip.compress(text.encode()))[0])


def test_json_as_services_send_it(load, refusal):
    seconds = [day.value // 10**9 for day in DAYS]
    bars = [{"t": t * 1000, "quote": {"bid": 0.1 + 0.2}, "id": 2**62 + 1} for t in seconds]
    frame, _ = load(json.dumps({"status": "OK", "data": {"bars": bars}}, indent=1))
    assert list(frame.index) == list(DAYS)
    assert frame["quote.bid"].iloc[0] == 0.1 + 0.2 and frame["id"].iloc[0] == 2**62 + 1
    assert load(json.dumps({"s": "ok", "t": seconds, "c": [1, 2, 3]}))[0]["c"][DAYS[2]] == 3
    assert load(json.dumps({"2024-01-30": 1.5, "2024-01-31": 2.5}))[0].iloc[:, 0].tolist() == [1.5, 2.5]
    two = json.dumps({"data": {"A": bars, "B": bars[:2] + bars}})
    assert "'data.A', 'data.B'" in refusal(two) and len(load(two, member="data.B")[0]) == 5


@pytest.mark.parametrize("as_arrays", [False, True])
def test_json_that_groups_its_rows_by_symbol_is_one_panel(load, as_arrays):
    bars = [{"t": str(day.date()), "close": 1.5} for day in DAYS]
    bars = [list(bar.values()) for bar in bars] if as_arrays else bars
    groups = [{"symbol": "A", "bars": None}, {"symbol": "B", "bars": bars}, {"symbol": "C", "bars": bars[1:]}]
    frame, notes = load(json.dumps({"data": groups}))
    assert list(frame.index) == [DAYS[n] for n in (0, 1, 1, 2, 2)] and "read 'data.bars'" in notes
    assert frame.values.tolist() == [[1.5, symbol] for symbol in "BBCBC"]


def test_json_whose_groups_hold_columns_is_one_panel(load):
    seconds = [day.value // 10**9 for day in DAYS]
    groups = [
        {"meta": {"symbol": symbol, "updated": seconds[2]}, "t": seconds[:n], "quote": [{"close": [n] * n}]}
        for symbol, n in (("A", 2), ("B", 3))
    ]
    frame, _ = load(json.dumps({"result": groups}))
    assert list(frame.index) == [DAYS[n] for n in (0, 0, 1, 1, 2)]
    assert frame.to_dict("list") == {"quote.close": [2, 3, 2, 3, 3], "meta.symbol": list("ABABB")}


@pytest.mark.parametrize("bars", ["none", [{"t": "2024-01-30"}, 5]])
def test_json_with_a_group_of_another_shape_is_refused(refusal, bars):
    assert "'bars' is not always a list" in refusal(
        json.dumps([{"bars": [{"t": "2024-01-29"}]}, {"bars": bars}])
    )


def test_json_with_times_in_its_groups_and_in_their_rows_needs_a_choice(load, refusal):
    orders = [{"date": str(day.date()), "n": 7, "fills": [{"t": f"2025-01-{day.day}"}]} for day in DAYS]
    assert "'fills', '.'; choose one with --member" in refusal(json.dumps(orders))
    assert list(load(json.dumps(orders), member=".")[0].index) == list(DAYS)
    fills, _ = load(json.dumps(orders), member="fills")
    assert set(fills.index.year) == {2025} and fills.to_dict("list") == {"n": [7] * 3}


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("kind", ["workbook", "JSON"])
def test_a_stored_number_keeps_its_value_beside_text_with_decimal_commas(load, kind, decimal):
    rows = [{"date": str(day.date()), "rate": 1.234, "fee": "1,5", "id": 2**40} for day in DAYS]
    data = json.dumps(rows) if kind == "JSON" else workbook(a=[[*rows[0]], *([*r.values()] for r in rows)])
    assert load(data, decimal=decimal)[0].values.tolist() == [[1.234, 1.5, 2**40]] * 3


def test_nested_fields_are_columns_in_each_layout(load):
    days = [str(day.date()) for day in DAYS]
    by_time = {day: {"n": 1, "quote": {"bid": 1.5}} for day in days}
    by_column = {"date": days, "n": [1] * 3, "quote": {"bid": [1.5] * 3}, "meta": {"tags": ["a"]}, "s": "ok"}
    for layout in (by_time, by_column):
        frame, notes = load(json.dumps(layout))
        assert frame.to_dict("list") == {"n": [1] * 3, "quote.bid": [1.5] * 3}
        assert list(frame.index) == list(DAYS) and "left out" not in str(notes)


@pytest.mark.parametrize(
    "text", ['[{"a": 1}, {"a"', '{"a": 1}\n{"a": }\n', "[" * 100_000, '[{"a": 1}, 2]', "[]"]
)
def test_broken_json_is_refused(refusal, text):
    assert "JSON" in refusal(text)


@pytest.fixture
def hdf5(tmp_path):
    pytest.importorskip("tables")

    def hdf5(frame, key="bars", **options):
        frame.to_hdf(tmp_path / "a.h5", key=key, **options)
        return (tmp_path / "a.h5").read_bytes()

    return hdf5


@pytest.mark.parametrize("form", ["fixed", "table"])
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo", dt.timezone(dt.timedelta(hours=-5))])
def test_hdf5_keeps_its_times(load, hdf5, form, zone):
    series = pd.Series([1.5, 2.5], pd.bdate_range("2024-01-30", periods=2, tz=zone), name="close")
    frame, _ = load(hdf5(series, format=form))
    assert frame["close"].tolist() == [1.5, 2.5] and list(map(str, frame.index)) == list(
        map(str, series.index)
    )


def test_hdf5_with_text_and_several_tables(load, refusal, hdf5):
    assert_bars(load(hdf5(BARS, format="table"))[0])
    panel = BARS.astype({"n": "category"}).set_index("code", append=True)
    data = hdf5(panel, "panel", format="table")
    assert "holds 'bars', 'panel'; choose" in refusal(data) and "cut short" in refusal(data[:900])
    assert load(data, member="panel")[0].index.tolist() == panel.index.tolist()


class Touch:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.filterwarnings("ignore::pandas.errors.PerformanceWarning")
@pytest.mark.parametrize("place", ["attribute", "column"])
def test_hdf5_is_never_unpickled(load, refusal, hdf5, tmp_path, place):
    path, touched = tmp_path / "a.h5", tmp_path / "touched"
    if place == "column":
        assert "never loaded" in refusal(hdf5(BARS.assign(code=Touch(touched))))
    else:
        hdf5(BARS, format="table")
        with pytest.importorskip("tables").open_file(path, "a") as file:
            file.root._v_attrs.extra = file.root.bars._v_attrs.extra = Touch(touched)
        assert_bars(load(path.read_bytes())[0])
    assert not touched.exists()
    pd.read_hdf(path)  # the control
    assert touched.exists()
