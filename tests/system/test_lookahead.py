"""The look-ahead check through a real worker. tests/checks tries it on many more strategies."""

import os

import pytest
from checks.strategies import CLEAN, LEAKING, generate, job

EVERY = bool(os.environ.get("PADDOCK_LOOKAHEAD_ALL"))
SOME_LEAKING = ["rare_in_dict", "day_high_on_its_bars", "release_used_too_soon", "panel_next"]
SOME_CLEAN = ["seeded_noise", "month_start", "release_used_when_known"]


@pytest.fixture(scope="module")
def check(served):
    for name, frame in generate(0).items():
        served.put_frame(f"lookahead_{name}", frame)

    def run(strategy, window=None, **fields):
        code, frames, lags = job(strategy)
        refs = {
            name: {"ref": f"lookahead_{name}", "lag_s": lags.get(name), **(window or {})} for name in frames
        }
        return served.run(code, frames=refs, check=["lookahead"], **fields)

    return run


@pytest.mark.parametrize("name", LEAKING if EVERY else SOME_LEAKING)
def test_a_leak_is_caught_and_leaves_the_status_alone(check, name):
    reply = check(LEAKING[name])
    assert (reply["status"], reply["lookahead"]["verdict"]) == ("ok", "leak"), reply["lookahead"]


@pytest.mark.parametrize("name", CLEAN if EVERY else SOME_CLEAN)
def test_clean_code_passes(check, name):
    reply = check(CLEAN[name])
    assert reply["lookahead"]["verdict"] == "clean", reply["lookahead"]
    assert not [event for event in reply["events"] if event["layer"] == "lookahead"]


def test_a_leak_names_its_time_and_column_within_a_window(check):
    code = "print('once')\nresult = {'z': daily['Close'] - daily['Close'].mean()}"
    reply = check(code, {"since": "2021-03-01", "until": "2021-12-31"})
    report = reply["lookahead"]
    assert (report["verdict"], report["first"], report["column"]) == ("leak", "2021-03-01T00:00:00", "z")
    assert report["cuts"] == 12
    assert reply["stdout"] == "once\n"


def test_the_event_points_at_the_likely_line(check):
    reply = check("prices = daily['Close']\nresult = prices.shift(-1)")
    assert [event["line"] for event in reply["events"] if event["layer"] == "lookahead"] == [2]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("result = daily['Close'].mean()", "no time index"),
        ("result = daily['Close'] + pd.Timestamp.now().microsecond", "differs from itself"),
        ("result = daily['Close'] / daily['Close'].iloc[587]", "out-of-bounds"),
    ],
)
def test_unchecked_says_why(check, code, reason):
    reply = check(code)
    assert (reply["status"], reply["lookahead"]["verdict"]) == ("ok", "unchecked")
    assert reason in reply["lookahead"]["reason"]
