"""Where `rerun` says that two values first differ."""

import copy

import numpy as np
import pandas as pd
import pytest

from paddock._cli.runs import difference

DAYS = pd.date_range("2024-01-01", periods=2)
MIXED = pd.DataFrame(
    {
        "a": [np.nan, 1],
        "t": [pd.NaT, DAYS[0]],
        "n": pd.array([None, 1], "Int64"),
        "o": [None, {"k": [np.nan]}],
    },
    DAYS,
)


@pytest.mark.parametrize(
    "value",
    [
        None,
        float("nan"),
        {"a": [1, {2: b"x"}]},
        np.array([[np.nan, 1]]),
        np.array(3),
        MIXED,
        MIXED.n,
        pd.DataFrame(),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_is_the_same_as_its_copy(value):
    assert difference.first(value, copy.deepcopy(value)) is None


@pytest.mark.parametrize(
    ("was", "now", "said"),
    [
        (0.1 + 0.2, 0.3, "value was 0.30000000000000004, and is now 0.3"),
        (1, 1.0, "value was 1 (int), and is now 1.0 (float)"),
        ({"a": 1}, {"a": 1, "b": None}, "value['b'] was absent, and is now None"),
        ([1, [2, 3]], [1, [2]], "len(value[1]) was 2, and is now 1"),
        ("x" * 100 + "a", "x" * 100 + "b", "value[100:] was 'a', and is now 'b'"),
        (np.eye(2), np.ones((2, 2)), "value[0, 1] was 0.0, and is now 1.0"),
        (np.zeros(2), np.zeros((2, 1)), "value.shape was (2,), and is now (2, 1)"),
        (
            pd.Series([1.0, 2], DAYS),
            pd.Series([1, np.nan], DAYS),
            "value.loc[2024-01-02 00:00:00] was 2.0, and is now nan",
        ),
        (pd.Series([1, 2]), pd.Series([1, 2, 3]), "len(value) was 2, and is now 3"),
        (pd.Series([1, 2]), pd.Series([1, 2], [0, 5]), "value.index[1] was 1, and is now 5"),
        (pd.Series([1]), pd.Series([1.0]), "value.dtype was int64, and is now float64"),
        (pd.Series([1], name="a"), pd.Series([1], name="b"), "value.name was 'a', and is now 'b'"),
        (
            pd.Series([2**60], dtype="Int64").reindex([0, 1]),
            pd.Series([2**60 + 1], dtype="Int64").reindex([0, 1]),
            f"value.loc[0] was {2**60}, and is now {2**60 + 1}",
        ),
        (pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]}), "value.columns[0] was 'a', and is now 'b'"),
        (
            pd.DataFrame({"a": [1, 2], "b": [3, 4]}),
            pd.DataFrame({"a": [1, 0], "b": [0, 4]}),
            "value.loc[0, 'b'] was 3, and is now 0",
        ),
    ],
)
def test_the_first_difference_is_named(was, now, said):
    assert str(difference.first(was, now)) == said


def test_changes_name_versions_and_limits_but_not_the_worker():
    was = {"versions": {"pandas": "1.5.3", "numpy": "2.0"}, "limits": {"cpu_s": 9}, "worker": "a"}
    now = {
        "versions": {"pandas": "3.0.0", "numpy": "2.0", "scipy": "1"},
        "limits": {"cpu_s": 5},
        "worker": "b",
    }
    assert [tuple(change.values()) for change in difference.changes(was, now)] == [
        ("pandas", "1.5.3", "3.0.0"),
        ("cpu_s", 9, 5),
        ("scipy", None, "1"),
    ]
