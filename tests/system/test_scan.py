"""The scan, through `paddock scan` and through a worker."""

import dis
import json
import random
import types

import pytest

from harness import cli, shared


def scan(code, *flags):
    done = cli("scan", "-", "--json", *flags, input=code)
    answer = json.loads(done.stdout)
    assert done.returncode == (0 if answer["status"] == "ok" else 1), done.stderr
    return answer


def found(answer):
    return [(event["line"], event["rule"], event["subject"]) for event in answer["events"]]


NAMESAKES = [
    "open = bars['Open']\nopen.mean()",
    "re.compile('a'); df.eval('a'); bars.open; dict(open=1); 'import os'",
    "def f(open, /, eval, *exec, input, **compile): return open, eval, exec, input, compile",
    "f = lambda open=1: open",
    "for open, close in rows: print(open)",
    "for row in rows:\n    if row.late: print(open)\n    open = row.open",
    "while more():\n    if late: print(open)\n    open = 1",
    "[open for open in rows if open], {open: open for open in rows}",
    "[(open := row) for row in rows]\nopen",
    "with thing() as open: open",
    "try: pass\nexcept Exception as open: open",
    "from re import compile\ncompile('a')",
    "import json as input\ninput.dumps(1)",
    "def eval(x): return x\neval(1)",
    "class help: pass\nhelp()",
    "def f(): return open\nopen = 1",
    "def f():\n    open = 1\n    def g():\n        nonlocal open\n        open += 1\n    return lambda: open",
    "def f():\n    global open\n    open = 1\nf()\nopen",
    "class Bar:\n    open: float = 1\n    double = open * 2\n    def f(self, x=open): return self.open",
    "class Bar:\n    open: float\n    close: float",
    "match x:\n    case [open, *eval]: open, eval\n    case {**exec}: exec\n    case Bar(open=input): input",
    "class A(B):\n    def __init__(self): super().__init__(); self.__dict__, self.__class__.__name__",
    "if __name__ == '__main__': print(__doc__, type(x).__name__, vars(), locals(), dir())",
    "from __future__ import annotations\nfrom scipy import signal, io\nfrom urllib import parse",
    "from numpy import select, trace\nfrom concurrent import futures\ndf['f_back'], df['os']",
]

FINDINGS = [
    ("import os", [(1, "import", "os")]),
    ("import math, os.path as p, sys", [(1, "import", "os.path"), (1, "import", "sys")]),
    ("from subprocess import run, call", [(1, "import", "subprocess")]),
    ("def never():\n    import socket", [(2, "import", "socket")]),
    ("from pandas.io.common import (\n    get_handle,\n    os)", [(3, "import", "pandas.io.common.os")]),
    ("from .. import a\nfrom .math import b", [(1, "import", ".."), (2, "import", ".math")]),
    ("from numpy import __builtins__ as b", [(1, "attribute", "__builtins__")]),
    ("import not_listed", [(1, "import", "not_listed")]),
    ("open(a); open(b)\nreader = open", [(1, "call", "open"), (2, "call", "open")]),
    ("text = open(path)\nopen = 1", [(1, "call", "open")]),
    ("open = open", [(1, "call", "open")]),
    ("open += 1", [(1, "call", "open")]),
    ("for open in open(path): pass", [(1, "call", "open")]),
    ("open: float\nopen(path)", [(2, "call", "open")]),
    ("def f(open): pass\nopen(path)", [(2, "call", "open")]),
    ("def f(open=open): pass", [(1, "call", "open")]),
    ("[open for open in rows]\nopen(path)", [(2, "call", "open")]),
    ("[1 for open in open(path)]", [(1, "call", "open")]),
    ("class A:\n    open = 1\n    def f(self): return open(path)", [(3, "call", "open")]),
    ("def f(open):\n    def g():\n        global open\n        return lambda: open", [(4, "call", "open")]),
    ("f'{eval(text):{exec}}'", [(1, "call", "eval"), (1, "call", "exec")]),
    (
        "@eval\ndef f(a: exec) -> compile: pass",
        [(1, "call", "eval"), (2, "call", "exec"), (2, "call", "compile")],
    ),
    ("if False: __import__ = 1\n__import__('os')", [(1, "call", "__import__"), (2, "call", "__import__")]),
    (
        "__builtins__\nvars()['__builtins__']",
        [(1, "builtin", "__builtins__"), (2, "attribute", "__builtins__")],
    ),
    (
        "(x\n .__bases__[0]\n .__subclasses__())",
        [(2, "attribute", "__bases__"), (3, "attribute", "__subclasses__")],
    ),
    ("f.__code__ = globals()", [(1, "attribute", "__code__"), (1, "call", "globals")]),
    ("match f:\n    case object(__globals__=g): pass", [(2, "attribute", "__globals__")]),
    (
        "ｅｖａｌ(a)\nimport ｏｓ\nf._＿𝐜ode＿＿",
        [(1, "call", "eval"), (2, "import", "os"), (3, "attribute", "__code__")],
    ),
    ("\ufeff# coding: utf-7\n# +AAo-import sys\r\nimport os", [(3, "import", "os")]),
    ("```python\nimport os\n```", [(1, "import", "os")]),
]


@pytest.mark.parametrize("code", NAMESAKES)
def test_a_namesake_is_no_finding(code):
    answer = scan(code)
    assert (answer["status"], answer["events"]) == ("ok", [])


@pytest.mark.parametrize(("code", "expected"), FINDINGS)
def test_every_finding_has_its_line_rule_and_subject(code, expected):
    answer = scan(code)
    assert (answer["status"], found(answer)) == ("rejected", expected)


def test_a_frame_is_a_binding():
    assert scan("open.mean()", "--frame", "open")["status"] == "ok"
    assert scan("open.mean()", "--frame", "close")["status"] == "rejected"


def random_block(rng, depth):
    """Lines of nested scopes that bind and read `open`."""
    lines = ["global open"] if rng.random() < 0.15 else []
    for _ in range(rng.randint(1, 3)):
        if depth and rng.random() < 0.5:
            body = [f"    {line}" for line in random_block(rng, depth - 1)]
            header = rng.choice(["def f():", "def f():", "def f(x=open):"])
            lines += rng.choice(
                [[header, *body], ["class C:", "    open = 1", *(f"    {x}" for x in [header, *body])]]
            )
        elif lines[:1] != ["global open"] and rng.random() < 0.3:
            lines.append(rng.choice(["open = 1", "del open", "open: int", "[(open := x) for x in y]"]))
        else:
            lines.append(rng.choice(["open", "lambda: open", "lambda open: open", "(open for open in y)"]))
    return lines


def lines_reading_the_global(code):
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from lines_reading_the_global(constant)
    for step in dis.get_instructions(code):
        if (step.opname, step.argval) == ("LOAD_GLOBAL", "open"):
            yield step.positions.lineno


def test_scopes_agree_with_the_compiler():
    rng = random.Random(1)
    code = "\n".join("def f():\n    " + "\n    ".join(random_block(rng, 3)) for _ in range(120))
    expected = sorted(set(lines_reading_the_global(compile(code, "job", "exec"))))
    assert 100 < len(expected) < code.count("open") / 2
    assert [line for line, _, _ in found(scan(code))] == expected


def test_no_ordinary_case_has_a_finding():
    for case in map(json.loads, shared("cases/ordinary.jsonl").read_text().splitlines()):
        assert scan(case["code"])["status"] == "ok", case["id"]


def test_strict_refuses_imports_classes_and_other_builtins():
    answer = scan("import math\nclass A: pass\nhasattr(a, 'b')\nid = 1\nprint(id)", "--policy", "strict")
    assert found(answer) == [(1, "import", "math"), (2, "class", "A"), (3, "builtin", "hasattr")]
    assert "pd and np are already bound" in answer["hint"]
    assert "isinstance" in answer["hint"]


def test_findings_say_what_to_do_instead():
    answer = scan("open('a.csv', 'w')\nimport requests\nimport unheard_of\nimport nor_this")
    assert "df.to_csv('name.csv')" in answer["events"][0]["message"]
    assert "frames" in answer["events"][1]["message"]
    assert answer["hint"].count("matplotlib") == 1


@pytest.mark.parametrize(
    ("code", "suspect"),
    [
        ("a.shift(-1)", True),
        ("a.pct_change(periods=-days)", True),
        ("a.diff(-2)", True),
        ("np.roll(a, -1)", True),
        ("a.rolling(5, center=True).mean()", True),
        ("a.bfill()", True),
        ("a.fillna(method='backfill')", True),
        ("pd.merge_asof(a, b, direction='forward')", True),
        ("filtfilt(b, a, x)", True),
        ("a.shift(1).diff().ffill().fillna(-1).rolling(5, center=False); np.diff(-a); np.roll(-a, 1)", False),
    ],
)
def test_the_first_look_ahead_line_is_noted_and_is_no_finding(code, suspect):
    answer = scan(f"a = 1\n{code}\na.shift(-1)")
    assert (answer["status"], answer["suspect_line"]) == ("ok", 2 if suspect else 3)


@pytest.mark.parametrize(
    ("code", "words", "line"),
    [
        ("(" * 100_000 + ")" * 100_000, "nested", 1),
        ("1" + "+a" * 200_000, "nested too deeply", None),
        ("a" + ".b" * 200_000, "nested too deeply", None),
        ("-" * 100_000 + "a", "nested too deeply", None),
        ("a = 1\nb = '\0'\nimport os", "NUL", 2),
        ("a = 1\nreturn a", "outside function", 2),
    ],
    ids=["brackets", "left-nested", "attributes", "signs", "nul", "compiler"],
)
def test_code_that_does_not_compile_is_a_syntax_error(code, words, line):
    error = scan(code)["error"]
    assert (error["type"], error["line"]) == ("SyntaxError", line)
    assert words in error["message"]


def test_the_far_end_of_long_and_deep_code_is_reached():
    assert found(scan("[" + "1234567," * 131_000 + "eval]")) == [(1, "call", "eval")]
    assert found(scan("eval" + "+a" * 2000)) == [(1, "call", "eval")]


def test_findings_past_a_reply_are_counted():
    *listed, last = scan("eval\n" * 5000)["events"]
    assert len(listed) > 500
    assert (last["rule"], last["line"]) == ("more", len(listed) + 1)
    assert last["message"].startswith(f"{5000 - len(listed)} more")


def test_a_person_sees_findings_under_their_lines_as_text(tmp_path):
    job = tmp_path / "job.py"
    job.write_text("a = 1\r\nimport os  # \x1b[2J\r\nb = '\\\x1b'\r\n")
    done = cli("scan", job)
    assert done.returncode == 1
    heading, source, note, total = done.stdout.splitlines()
    assert heading == f"{job}:2"
    assert source == "    2 | import os  # \\x1b[2J"
    assert "scan/import" in note
    assert total == "1 finding under the research policy."
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "No such file"), (b"\xff", "not UTF-8"), (b"#" * (2**20 + 1), "1 MiB")],
    ids=["missing", "binary", "large"],
)
def test_a_file_that_is_no_job_is_wrong_input(tmp_path, content, words):
    if content:
        (tmp_path / "job.py").write_bytes(content)
    done = cli("scan", tmp_path / "job.py")
    assert done.returncode == 2
    assert words in done.stderr


def test_a_worker_rejects_with_the_same_findings_and_runs_nothing(served):
    code = "print('ran')\nimport os\nopen('x').__globals__"
    reply = served.run(code)
    assert (reply["status"], reply["stdout"]) == ("rejected", "")
    assert reply["events"] == scan(code)["events"]
    assert "to_csv" in reply["error"]["hint"]


def test_a_worker_keeps_the_count_of_findings_that_do_not_fit(served):
    reply = served.run("eval\n" * 5000)
    assert (reply["status"], reply["events"][-1]["rule"]) == ("rejected", "more")
