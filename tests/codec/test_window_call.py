import io
import struct

import numpy as np
import pandas as pd
import pytest
from codec.layout_samples import SAMPLES, assert_same

from paddock.codec import layout
from paddock_cell.calls import CALLS, Refused

HOURS = pd.date_range("2024-11-02", "2024-11-04 23:00", freq="60min", tz="America/New_York")
HOURLY = pd.Series(np.arange(len(HOURS)), HOURS, name="n")
DAYS = pd.date_range("2024-01-30", periods=4, name="day")
PANEL = pd.DataFrame(
    {"close": [1.0, 2.0, 3.0, 4.0, 987654.321], "note": ["a", "b", "c", "d", "TOMORROW"]},
    pd.MultiIndex.from_arrays(
        [DAYS[[0, 1, 1, 2, 3]], ["B", "A", "B", "A", "UNLISTED"]], names=["day", "symbol"]
    ),
)


def window_bytes(frame, **args):
    out = io.BytesIO()
    CALLS["window"](args, [memoryview(b"".join(layout.encode(frame)))], out)
    return out.getvalue()


def window(frame, **args):
    return layout.decode(window_bytes(frame, **args))


@pytest.mark.parametrize(
    ("args", "first", "last"),
    [
        ({"since": "2024-11-03", "until": "2024-11-03"}, 24, 48),  # a day of 25 hours
        ({"since": "20241103", "until": "2024-11"}, 24, 72),
        ({"since": "2024-11-02T05:00", "until": "2024-11-02 07:00:00"}, 5, 7),
        ({"since": "2024-11-02T05:00:00.000000001"}, 6, 72),
        ({"until": "2024-11-02T12:00:00Z"}, 0, 8),
        ({"until": "2024-11-02T21:00+09:00"}, 0, 8),
        ({"until": "2024-11-03T01:00"}, 0, 25),  # the first of the two
        ({"until": "2024-11-03T01:00-05:00"}, 0, 26),
        ({"since": "2024-11-02T03:00", "until": "2024-11-02T10:00", "lag_s": 7200}, 3, 8),
        ({"until": "2024-11-02T10:00", "lag_s": 0.5}, 0, 9),
        ({"since": "0001-01-01", "until": "9999-12-31", "lag_s": 3600}, 0, 72),
    ],
)
def test_bounds(args, first, last):
    assert_same(window(HOURLY, **args), HOURLY.iloc[first : last + 1])


def test_a_day_whose_midnight_is_skipped():
    hours = pd.date_range("2018-11-03 12:00", periods=48, freq="60min", tz="America/Sao_Paulo")
    assert len(window(pd.Series(0, hours), since="2018-11-04", until="2018-11-04")) == 23


def test_a_period_is_known_when_it_ends():
    months = pd.Series([1, 2, 3], pd.period_range("2024-01", periods=3, freq="M"))
    assert window(months, until="2024-02-28").tolist() == [1]
    assert window(months, since="2024-02-10", until="2024-02-29").tolist() == [2]


def test_unsorted_rows_keep_their_order_and_rows_without_a_time_go():
    series = pd.Series([1, 2, 3, 4], pd.DatetimeIndex([DAYS[1], DAYS[3], None, DAYS[0]]))
    assert window(series, until="2024-01-31").tolist() == [1, 4]


def test_a_window_may_be_empty():
    assert window(PANEL, until="2020").shape == (0, 2)


@pytest.mark.parametrize(
    "frame",
    [
        PANEL,
        PANEL.swaplevel().sort_index(),
        PANEL.reset_index("symbol"),
        PANEL.reset_index(),
        PANEL.reset_index().astype({"symbol": "category", "note": "string"}),
        PANEL.reset_index().astype({"symbol": "category"}).set_index(["day", "symbol"]),
        PANEL.reset_index().astype({"symbol": "category"}).set_index("symbol"),
        PANEL.reset_index().astype({"symbol": "category"}).set_index("day")["symbol"],
        PANEL.reset_index("symbol").set_axis(PANEL.index.get_level_values(0).date),
    ],
    ids=range(9),
)
def test_withheld_rows_leave_no_trace(frame):
    units = (np.datetime64(DAYS[3], unit).tobytes() for unit in ("s", "us", "ns"))
    traces = [b"UNLISTED", b"TOMORROW", b"2024-02-02", struct.pack("<d", 987654.321), *units]
    assert sum(trace in window_bytes(frame) for trace in traces) >= 2
    data = window_bytes(frame, until="2024-02-01")
    assert [trace for trace in traces if trace in data] == []
    assert len(layout.decode(data)) == 4


def test_a_sorted_panel_can_still_be_sliced():
    cut = window(PANEL, until="2024-02-01")
    assert cut.loc[(DAYS[1], "A") : (DAYS[1], "B"), "close"].tolist() == [2.0, 3.0]


def test_every_dtype_survives():
    frame = SAMPLES["every_dtype"].drop(columns=["category", "bins"]).set_axis(DAYS)
    assert_same(window(frame, since="2024-01-31", until="2024-02-01"), frame.iloc[1:3])


def test_columns_come_in_the_order_asked():
    frame = pd.DataFrame({"a": 1.0, 2020: 2.0, "WITHHELD": 3.0}, DAYS)
    data = window_bytes(frame, columns=["2020", "a", "a", "day"])
    assert layout.decode(data).columns.tolist() == [2020, "a"]
    assert b"WITHHELD" not in data


def test_a_name_picks_its_columns_under_several_header_rows():
    frame = pd.DataFrame(0.0, DAYS, pd.MultiIndex.from_product([["Open", "Close"], ["SPY", "QQQ"]]))
    assert window(frame, columns=["Close"]).columns.tolist() == [("Close", "SPY"), ("Close", "QQQ")]
    assert b"QQQ" not in window_bytes(frame, columns=["SPY"])


@pytest.mark.parametrize(
    ("frame", "args", "message"),
    [
        (PANEL, {"columns": ["CLOSE"]}, "no column 'CLOSE'; the nearest: 'close'"),
        (PANEL, {"columns": ["zzz"]}, "it has 'close', 'note'"),
        (HOURLY, {"columns": ["close"]}, "it has 'n'"),
        (PANEL, {"until": "01/02/2024"}, "until must be an ISO 8601"),
        (PANEL, {"since": "2024-02-30"}, "since must be an ISO 8601"),
        (PANEL, {"since": "2024-13"}, "since must be an ISO 8601"),
        (PANEL, {"since": "2024-02-02", "until": "2024-02-01"}, "is after until"),
        (pd.Series([1]), {"until": "2024"}, "has none"),
        (np.eye(2), {"until": "2024"}, "ndarray"),
    ],
    ids=range(9),
)
def test_mistakes_are_refused(frame, args, message):
    with pytest.raises(Refused, match=message):
        window(frame, **args)
