"""What an append makes of a frame, without Redis: the stored pieces are held in a dict."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddock.append_plan import Append, Misfit, Overlap
from paddock.codec import additions, layout

DAYS = pd.date_range("2024-01-01", periods=12, name="date")
SAMPLE = Path(__file__).parents[1] / "formats" / "frame.v2.pdkf"


def stored(table):
    return layout.decode(b"".join(layout.encode(table)))


class Store:
    def __init__(self, table):
        self.pieces = {}
        self._add(layout.encode(table))
        self.summary = layout.summary(self.pieces[self.id])

    def _add(self, pieces):
        data = b"".join(pieces)
        self.id = f"sha256:{hashlib.sha256(data).hexdigest()}"
        self.pieces[self.id] = data

    def append(self, rows, replace=False):
        plan = Append(rows, self.id, bytearray(self.pieces[self.id]))
        while older := plan.wanted(False):
            plan.add_older(bytearray(self.pieces[older]))
        self._add(additions.encode(plan.addition(replace)))
        self.summary = plan.summary(self.summary)
        return self

    def joined(self):
        """Also checks that joining one version at a time gives the same, and that the summary is true."""
        root, *later = self.pieces.values()
        at_once = additions.open_frame(b"".join([*later[::-1], root]))
        for addition in later:
            root = b"".join(layout.encode(additions.open_frame(addition, root)))
        assert_same(layout.decode(root), at_once)
        assert self.summary == layout.summary(root)
        return at_once


def assert_same(found, expected):
    check = pd.testing.assert_series_equal if expected.ndim == 1 else pd.testing.assert_frame_equal
    check(stored(found), stored(expected), check_freq=False, check_exact=True)


def bars():
    return pd.DataFrame({"close": np.arange(12) + 0.5, "volume": np.arange(12)}, DAYS)


def panel():
    index = pd.MultiIndex.from_product([DAYS, ["A", "B", "C"]], names=["date", "symbol"])
    return pd.DataFrame({"close": np.arange(36.0)}, index)


def every_type():
    return bars().assign(
        flag=[True, False] * 6,
        small=np.arange(12, dtype="float32"),
        masked=pd.array([1, None, 3] * 4, "Int64"),
        text=["x", None, "日経"] * 4,
        string=pd.array(["x", None, "z"] * 4, "string"),
        kind=pd.Categorical(list("aabbccddeeff")),
        grade=pd.Categorical(list("lh") * 6, ["l", "h"], ordered=True),
        seen=DAYS.tz_localize("Asia/Tokyo"),
        held=pd.to_timedelta(np.arange(12), "s"),
        month=DAYS.to_period("M"),
    )


SHAPES = {
    "bars": bars,
    "every type": every_type,
    "zoned": lambda: bars().tz_localize("America/New_York"),
    "periods": lambda: bars().to_period("D"),
    "dates": lambda: bars().set_axis(DAYS.date),
    "series": lambda: bars()["close"],
    "time in a column": lambda: bars().reset_index(),
    "no times": lambda: bars().reset_index(drop=True),
    "labels": lambda: bars().set_axis(list("abcdefghijkl")),
    "two levels of columns": lambda: panel().unstack(),
    "repeated names": lambda: bars().set_axis(["x", "x"], axis=1),
    "panel": panel,
    "symbol in a column": lambda: panel().reset_index("symbol"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_rows_appended_one_by_one_give_the_table(shape):
    table = SHAPES[shape]()
    store = Store(table.iloc[:6])
    for row in range(6, 12):
        store.append(table.iloc[row : row + 1])
    assert_same(store.joined(), table.iloc[:12])


def test_an_empty_frame_takes_rows():
    assert_same(Store(bars()[:0]).append(bars()).joined(), bars())


ORDERS = {
    "by time": lambda table: table,
    "by symbol": lambda table: table.swaplevel().sort_index(),
    "by file": lambda table: table.reset_index("symbol").sort_values(
        "symbol", ascending=False, kind="stable"
    ),
}


@pytest.mark.parametrize("order", ORDERS)
def test_a_panel_keeps_its_order_when_symbols_come_one_at_a_time(order):
    arranged, table = ORDERS[order], panel()
    store = Store(arranged(table[:12]))
    for symbol in "BCA":
        store.append(arranged(table[12:].xs(symbol, level="symbol", drop_level=False)))
    assert_same(store.joined(), arranged(table))


def test_a_frame_that_runs_backwards_still_does():
    assert_same(Store(bars()[:8][::-1]).append(bars()[8:]).joined(), bars()[::-1])


def test_new_symbols_extend_the_categories():
    table = panel().reset_index("symbol")
    first = table[table["symbol"] != "C"].astype({"symbol": "category"})
    joined = Store(first).append(table[table["symbol"] == "C"]).joined()
    assert_same(joined, table.astype({"symbol": "category"}))


@pytest.mark.parametrize("shape", ["panel", "symbol in a column"])
def test_replacing_one_symbols_row_leaves_the_others(shape):
    table = SHAPES[shape]()
    store = Store(table[:30]).append(table[30:])
    for row in (4, 31):
        table.iloc[row, -1] = -1.0
        with pytest.raises(Overlap, match=r"overlap 1 of the frame's, from 2024-01-\d\dT00:00:00, B"):
            store.append(table.iloc[[row]])
        store.append(table.iloc[[row]], replace=True)
    assert_same(store.joined(), table)


def test_rows_that_fall_between_the_frames_are_an_overlap_and_those_in_a_gap_are_not():
    with pytest.raises(Overlap):
        Store(bars()).append(bars().shift(16, "h"))
    assert_same(Store(bars().drop(DAYS[4:7])).append(bars()[4:7]).joined(), bars())


@settings(max_examples=25)
@given(st.lists(st.sets(st.integers(0, 35), min_size=1, max_size=6), min_size=1, max_size=4))
def test_any_replacements_give_what_a_dict_would(batches):
    table = panel()
    store, expected = Store(table[:9]), table[:9]["close"].to_dict()
    for number, batch in enumerate(batches):
        rows = table.iloc[list(batch)] + 100 * number
        store.append(rows, replace=True)
        expected |= rows["close"].to_dict()
    assert list(store.joined()["close"].items()) == sorted(expected.items())


def test_types_are_changed_where_no_value_is():
    table = every_type()
    table.loc[DAYS[11], ["close", "text"]] = [7.0, np.nan]
    changes = {"close": "int64", "volume": "float64", "kind": object, "string": object, "text": "float64"}
    rows = table[11:].astype(changes).iloc[:, ::-1]
    assert_same(Store(table[:11]).append(rows).joined(), table)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows.rename(columns={"close": "Close"}), "rows lack 'close'; the frame has no 'Close'"),
        (lambda rows: rows.assign(close="1"), "column 'close' is float64 in the frame, and (object|str) in"),
        (lambda rows: rows.assign(volume=1.5), "column 'volume' .* a value that int64 cannot hold"),
        (lambda rows: rows.assign(volume=np.nan), "'volume' is int64 .* cannot hold the new rows' missing"),
        (lambda rows: rows.assign(close=2**53 + 1), "a value that float64 cannot hold"),
        (lambda rows: rows.assign(small=0.1), "a value that float32 cannot hold"),
        (lambda rows: rows.assign(flag=1), "'flag' is bool in the frame, and int64"),
        (lambda rows: rows.assign(string=5), "'string' is string in the frame, and int64"),
        (lambda rows: rows.assign(grade="m"), "'m' has no place among them"),
        (lambda rows: rows.tz_localize("UTC"), "index has no zone in the frame, and the zone UTC in the new"),
        (
            lambda rows: rows.assign(seen=rows["seen"].dt.tz_convert("UTC")),
            "the zone Asia/Tokyo in the frame",
        ),
        (lambda rows: rows.reset_index(drop=True), r"the index is datetime64\[.s\] in the frame, and int64"),
        (lambda rows: rows.set_index("text", append=True), "index has 1 level"),
        (lambda rows: rows.set_axis(pd.DatetimeIndex([DAYS[11], None])), "1 of the new rows have no time"),
        (lambda rows: rows.iloc[0], "the new rows are a Series"),
    ],
)
def test_rows_that_do_not_fit_are_refused_with_the_cause(change, cause):
    with pytest.raises(Misfit, match=cause):
        Store(every_type()[:10]).append(change(every_type()[10:]))


def test_a_frame_with_no_times_has_no_rows_to_replace():
    with pytest.raises(Misfit, match="the frame has none"):
        Store(SHAPES["no times"]()).append(SHAPES["no times"](), replace=True)


def test_the_stored_sample_opens():
    """The sample is panel()[:30] with the rest appended, and then the fifth row replaced."""
    expected = panel()
    expected.iloc[4] = -1.0
    found = additions.open_frame(SAMPLE.read_bytes())
    assert list(found["close"].items()) == list(expected["close"].items())


@pytest.mark.parametrize("length", [8, 90, 300])
def test_an_addition_that_is_cut_short_is_refused(length):
    with pytest.raises(layout.LayoutError, match="an addition"):
        additions.open_frame(SAMPLE.read_bytes()[:length])
