"""Code that comes inside other text, slips that raise no error, and hints that depend on the setting."""

import pandas as pd
import pytest

WRAPPED = {
    "prose": "Here it is:\n```python\nx = 2\nx * 3\n```\nThat gives six.",
    "several": "One:\n```py\nx = 2\n```\nOutput:\n```\nx = 9\n```\nTwo:\n```python\nx * 3\n```\nDone.",
    "fenced_at_both_ends": "```python\nx = 2\n```\nThen\n```python\nx * 3\n```",
    "bare_at_both_ends": "```\nx = 2\n```\nThen\n```\nx * 3\n```",
    "shell_first": "```bash\npip install x\n```\nThen run:\n```python\nx = 2\nx * 3\n```",
    "output_last": "```python\nx = 2\nx * 3\n```\nIt prints:\n```\n7\n```",
    "unclosed": "Sure.\n```python\nx = 2\nx * 3",
    "closed_only": "x = 2\nx * 3\n```",
    "closed_on_the_line": "Here: ```python\nx = 2\nx * 3```\nThanks!",
    "in_a_list": "1. Run:\n   ```python\n   x = 2\n   x * 3\n   ```\n2. Look.",
    "windows": "Here it is:\r\n~~~python\r\nx = 2\r\nx * 3\r\n~~~\r\n",
    "fence_in_a_string": "Here it is:\n```python\ntext = '''\n```\n'''\nlen(text) + 1\n```\nDone.",
    "tags": "Use <code>x</code> here.\n<code>\nx = 2\nx * 3\n</code>",
    "thought": "<think>\nPerhaps:\n```python\n1 / 0\n```\n</think>\nx = 2\nx * 3",
    "thought_end_only": "Let me see. It's easy.\n</think>\n\n```python\nx = 2\nx * 3\n```",
    "two_thoughts": "<think>Hm.</think>\n<think>\n```python\n1 / 0\n```\n</think>\n```python\n2 * 3\n```",
    "thought_between": "One:\n```python\nx = 2\n```\n<think>\nAnd then?\n</think>\n```python\nx * 3\n```",
    "thought_in_a_string": "Here:\n```python\ns = '''\n<think>\n</think>\n'''\nlen(s) // 3\n```",
    "indented": "    x = 2\n\n    if x:\n        x *= 3\n    x\n",
}


@pytest.mark.parametrize("name", WRAPPED)
@pytest.mark.parametrize("policy", ["strict", "script"])
def test_code_is_taken_out_of_other_text(served, name, policy):
    reply = served.run(WRAPPED[name], policy=policy)
    assert (reply["status"], reply["value"]) == ("ok", 6), reply["error"]
    assert ["taken out" in note for note in reply["notes"]] == [True]


def test_text_that_parses_is_left_alone(served):
    text = "\n```python\n1 / 0\n```\n<code>\n2\n</code>\n</think>\n"
    reply = served.run(f'"""{text}"""')
    assert (reply["value"], reply.get("notes")) == (text, None)


@pytest.mark.parametrize(
    ("code", "kind", "line"),
    [
        ("Here it is:\n\n```python\nx = 1\nx / 0\n```", "ZeroDivisionError", 5),
        ("Here it is:\n\n```python\nx = 1\nx +\n```", "SyntaxError", 5),
        ("Here it is:\n\n```python\nimport os\n```", "rejected", 4),
        ('"""Use:\n```python\nresult = 1\n```\n"""\nx +', "SyntaxError", 6),
        ("<think>\n```python\nresult = 1\n```\nBut wait", "SyntaxError", 1),
        ("x = = 1\nmark = '```python'\nresult = 2", "SyntaxError", 1),
        ("I cannot do that.", "SyntaxError", 1),
    ],
)
def test_an_error_has_its_line_in_the_text_as_sent(served, code, kind, line):
    reply = served.run(code)
    assert kind in (reply["status"], reply["error"]["type"])
    assert reply["error"]["line"] == line


def notes(queue, code, **fields):
    reply = queue.run(code, **fields)
    assert reply["status"] == "ok", reply["error"]
    return reply.get("notes", [])


def test_a_last_expression_that_loses_to_result_is_noted(served):
    [note] = notes(served, "result = [1, 2]\nsum(result)")
    assert "last expression was dropped" in note
    for code in ("result = [1]\nresult", "result = 1\nprint(result)", "result = 1\npd.Series([1]).plot()"):
        assert notes(served, code) == []


def test_an_empty_window_is_noted(served):
    served.put_frame("noted", pd.Series([1.0, 2.0], pd.date_range("2020-01-01", periods=2)))
    [note] = notes(served, "p.sum()", frames={"p": {"ref": "noted", "until": "1999"}})
    assert "`p` is empty" in note
    assert notes(served, "p.sum()", frames={"p": "noted"}) == []


@pytest.mark.parametrize(
    ("code", "unused"),
    [
        ("fast, slow = 5, 20", "'fast', 'slow'"),
        ("params['fast'] + params.get('slwo', 20)", "'slow'"),
        ("def run(p):\n    return p['slow']\nrun(params)", "'fast'"),
        ("params['fast'] + params.get(\"slow\")", None),
        ("p = params\np['fast'], p['slow']", None),
        ("dict(**params)", None),
        ("[params[key] for key in ('fast', 'slow')]", None),
    ],
)
def test_a_param_that_is_never_read_is_noted(served, code, unused):
    found = notes(served, code, params={"fast": 1, "slow": 2})
    assert [f"never reads {unused} from" in note for note in found] == [True] * bool(unused)


def test_a_param_that_a_module_or_another_step_reads_is_no_slip(served):
    files = {"rule.py": "def size(settings):\n    return settings['n']"}
    assert notes(served, "import rule\nrule.size(params)", params={"n": 1}, files=files) == []
    first = {"run": "noted", "id": "first", "checkpoint": True, "params": {"n": 1}}
    assert notes(served, "def size():\n    return params.get('n')\nx = 1", **first) == []
    assert notes(served, "size()", run="noted", after="first", params={"n": 2}) == []


@pytest.mark.parametrize(
    "code",
    [
        "pd.Series([1]).plot().figure.savefig('out/charts/a.png')",
        "pd.Series([1]).to_csv('out/charts/a.csv')",
        "open('out/charts/a.txt', 'w')",
    ],
)
def test_saving_into_a_missing_folder_says_to_make_it(served, code):
    hint = served.run(code, policy="script")["error"]["hint"]
    assert "pathlib.Path('out/charts').mkdir(parents=True" in hint


def test_reading_from_a_missing_folder_does_not(served):
    assert "Data arrives as frames" in served.run("pd.read_csv('data/a.csv')")["error"]["hint"]


def test_a_kept_frame_that_is_not_bound_says_how_to_bind_it(served):
    served.value("pd.Series([1.0])", run="unbound", keep="signal")
    assert "`frames` names it" in served.run("signal.sum()", run="unbound")["error"]["hint"]


@pytest.mark.skipif(not pd.__version__.startswith("1."), reason="this pandas has these features")
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("df.resample('ME').last()", "write 'M', 'Q' and 'A'"),
        ("df.resample('YE').last()", "write 'M', 'Q' and 'A'"),
        ("df.map(abs)", "applymap"),
        ("df.stack(future_stack=True)", "leave out future_stack="),
        ("df.groupby('a').apply(lambda g: 1, include_groups=False)", "leave out include_groups="),
        ("pd.to_datetime(['2020-01-02'], format='mixed')", "leave out format='mixed'"),
        ("df.index.as_unit('s')", "nanoseconds"),
    ],
)
def test_an_idiom_of_a_later_pandas_gets_the_older_one(served, code, words):
    frame = "df = pd.DataFrame({'a': [1, 2]}, pd.date_range('2020', periods=2))\n"
    assert words in served.run(frame + code)["error"]["hint"]
