"""A reply as feedback for a prompt, and as HTML."""

from html.parser import HTMLParser

import msgpack
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.machine import PATIENCE_S
from paddock.reply import Reply, unpack

WHO = {"id": "j", "run": "r", "iteration": 0}
MARKUP = '"><script>alert(1)</script>\x1b[2J'


def reply_full_of(text, **fields):
    event = {"layer": "runtime", "rule": text, "line": 1, "message": text + "!"}
    error = {"type": "KeyError", "message": text, "line": 7, "traceback": text, "hint": text + "?"}
    texts = dict.fromkeys(("preview", "stdout", "stderr"), text)
    lookahead = {"verdict": "leak", "column": text}
    rest = {
        "error": error,
        "events": [event] * 50,
        "artifacts": {text: b"\x89PNG\r\n\x1a\n"},
        "lookahead": lookahead,
    }
    return Reply(WHO | {"status": "error"} | texts | rest | fields)


@settings(max_examples=50)
@given(st.text(max_size=20), st.integers(1, 1000), st.integers(100, 3000))
def test_feedback_is_bounded_and_printable(text, repeats, limit):
    feedback = reply_full_of(text * repeats).feedback(limit)
    assert len(feedback) <= limit
    assert "line 7: KeyError" in feedback
    assert not {"\x1b", "\0", "\r"} & set(feedback)


def test_a_flood_of_output_hides_neither_the_error_nor_its_own_end():
    feedback = reply_full_of("x", stdout="first\n" + "noise\n" * 10**6 + "last\n").feedback()
    assert all(part in feedback for part in ("KeyError: x", "hint: x?", "leak", "first", "[…]", "last"))


def test_a_job_that_gives_nothing_back_is_told_how_to(client):
    assert "Set `result`" in client.run("def main():\n    result = 1\nmain()").feedback()
    assert "hint" not in client.run("print(1)").feedback()


def test_a_rejection_tells_each_finding_once(client):
    reply = client.run("import socket\neval('1')", timeout=PATIENCE_S)
    assert [reply.feedback().count(event.message) for event in reply.events] == [1, 1]


def test_job_text_stays_text_in_a_notebook_and_a_terminal():
    tags = []

    class Parser(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)

    table = pd.DataFrame({MARKUP: [MARKUP]}, pd.Index([MARKUP], name=MARKUP))
    for value in (table, table[MARKUP], MARKUP):
        reply = reply_full_of(MARKUP, value=value)
        Parser().feed(reply._repr_html_())
        assert "\x1b" not in repr(reply)
    assert {"table", "img", "pre"} <= set(tags) and "script" not in tags


def test_an_unreadable_value_spares_the_other_fields_and_unknown_fields_are_kept():
    fields = WHO | {"status": "new", "stdout": "hi", "value": msgpack.ExtType(1, b"junk"), "later": 1}
    reply = Reply(unpack(msgpack.packb(fields)))
    assert (reply.feedback(), reply.fields["later"]) == ("status: new\nstdout: hi", 1)
    with pytest.raises(ValueError, match="cannot read the value of job j"):
        reply.value  # noqa: B018


def test_feedback_folds_the_warnings_of_a_loop(client):
    code = """
import warnings
for day in range(200):
    np.log(pd.Series([-1.0]))
    warnings.warn(f"day {day} has no bar.\\n\\nIt was skipped.")
    if day == 100:
        warnings.warn("prices are stale", FutureWarning)
"""
    reply = client.run(code, timeout=PATIENCE_S)
    feedback = reply.feedback()
    assert reply.stderr.count("It was skipped.\n") == 200
    assert feedback.count("It was skipped.\n") == feedback.count("invalid value encountered") == 1
    assert "day 0 has no bar" in feedback and "[and 199 more like it]" in feedback
    assert "prices are stale" in feedback and "[…]" not in feedback


@pytest.mark.parametrize(
    "stderr, shown",
    [
        ("no font\n" * 3 + "done\nno font\n", "no font\n[and 2 more like it]\ndone\nno font"),
        ("step 1\n\n\nstep 2\n", "step 1\n\n\nstep 2"),
        (
            "a.py:1: UserWarning: x\nkept\nb.py:2: UserWarning: x",
            "a.py:1: UserWarning: x\n[and 1 more like it]\nkept",
        ),
    ],
)
def test_feedback_folds_nothing_but_repeats(stderr, shown):
    reply = Reply(WHO | {"status": "ok", "stderr": stderr})
    assert reply.feedback() == f"status: ok\nstderr:\n{shown}"


def test_feedback_folds_both_ends_of_a_flood():
    feedback = Reply(WHO | {"status": "ok", "stderr": "first\n" + "again\n" * 10**6 + "last\n"}).feedback()
    assert "first\nagain\n[and " in feedback and "[…]" in feedback and feedback.endswith("like it]\nlast")


def test_dropped_is_empty_unless_the_reply_lost_something():
    assert Reply(WHO | {"status": "ok"}).dropped == {}
    assert Reply(WHO | {"status": "ok", "dropped": {"stdout": 9}}).dropped == {"stdout": 9}


@pytest.mark.parametrize(
    "check, shown",
    [
        ({"covered": list("abcdefg")}, "clean: this covers a, b, c, d, e, f, …"),
        ({"covered": ["a"], "uncovered": ["b"], "reason": "b has no times"}, "clean in part: b has no times"),
        ({}, "clean"),
    ],
)
def test_a_clean_verdict_says_what_it_covers(check, shown):
    fields = WHO | {"status": "ok", "lookahead": {"verdict": "clean"} | check}
    both = Reply(fields | {"placebo": {"verdict": "clean", "reason": "no profit", "p_value": 0.25}})
    placebo = "placebo check: clean: no profit; the p-value of the score is 0.25"
    assert both.feedback() == f"status: ok\nlook-ahead check: {shown}\n{placebo}"
    assert "look-ahead check: clean in part: " in Reply(fields).feedback()


def test_a_placebo_verdict_that_leaves_a_figure_out_is_clean_in_part():
    placebo = {"verdict": "clean", "reason": "not sharpe", "uncovered": ["sharpe"]}
    assert Reply(WHO | {"status": "ok", "placebo": placebo}).feedback().endswith("clean in part: not sharpe")


def test_notes_reach_the_feedback():
    noted = Reply(WHO | {"status": "ok", "preview": "1", "notes": ["`prices` is empty.", "`k` is unused."]})
    assert noted.notes == ["`prices` is empty.", "`k` is unused."]
    assert noted.feedback() == "status: ok\nnotes:\n`prices` is empty.\n`k` is unused.\nvalue: 1"
    assert Reply(WHO | {"status": "ok"}).notes == []
