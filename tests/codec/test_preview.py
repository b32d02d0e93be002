import collections

import numpy as np
import pandas as pd
import pytest
from codec.layout_samples import SAMPLES

from paddock.codec.preview import preview


def test_small_values_read_like_python():
    fill = collections.namedtuple("Fill", "symbol size")("A", np.int64(2))
    value = {"sharpe": np.float64(1.25), "day": pd.Timestamp("2024-01-02"), "fills": [fill], 3: None}
    assert (
        preview(value) == "{'sharpe': 1.25, 'day': 2024-01-02, 'fills': [Fill(symbol='A', size=2)], 3: None}"
    )


def test_a_long_table_shows_its_shape_and_both_ends():
    days = pd.date_range("2024-01-01", periods=100, name="day")
    lines = preview(pd.DataFrame({"close": np.arange(100) / 4, "side": "long"}, days)).split("\n")
    assert lines[:3] == [
        "DataFrame: 100 rows × 2 columns",
        "day         close  side",
        "2024-01-01      0  long",
    ]
    assert lines[7].split() == ["…"] * 3
    assert lines[-1] == "2024-04-09  24.75  long"


@pytest.mark.parametrize("name", SAMPLES)
def test_every_table_has_a_preview(name):
    assert preview(SAMPLES[name]).startswith(type(SAMPLES[name]).__name__)


def test_vast_values_are_not_walked():
    doubling = [0]
    for _ in range(60):
        doubling = [doubling] * 50
    endless = np.broadcast_to(0.5, (10**6, 10**6))
    wide = pd.DataFrame("x" * 500, range(50), [f"{'c' * 100}{n}" for n in range(300)])
    for value in (
        doubling,
        endless,
        range(10**18),
        "x" * 10**6,
        1 << 10**6,
        wide,
        {"a": wide, "b": [endless]},
    ):
        text = preview(value)
        assert 0 < len(text) <= 2000
        assert text != f"<{type(value).__name__}>"


def test_a_large_item_leaves_room_for_the_next():
    assert preview({"returns": list(range(10_000)), "sharpe": 1.5}).endswith("more], 'sharpe': 1.5}")


def test_text_is_safe_for_a_terminal():
    assert preview("a\x1b[2J\ud800\nb") == "a\\x1b[2J\\ud800\nb"
    assert "\x1b" not in preview(pd.DataFrame({"\x1b": ["\x1b"]}))


def test_an_object_that_raises_still_has_a_preview():
    class Broken(dict):
        def items(self):
            raise RuntimeError

    assert preview(Broken(a=1)) == "<Broken>"


def test_an_object_that_is_not_sent_says_what_to_return():
    assert preview((pd.Series([1]).rolling(1), 2)) == (
        "(<Rolling, not sent: finish it with an aggregation such as .mean() or .std()>, 2)"
    )


def test_records_show_every_field():
    table = pd.DataFrame({"close": [1.5], "up": True}, pd.to_datetime(["2024-01-02"]))
    assert preview(table.to_records()).endswith("[(2024-01-02, 1.5, True)]")
