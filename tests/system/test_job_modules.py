"""The modules that a job brings: importing them, their errors, and the guards around them."""

import importlib.util
import marshal

import pytest

PATH = "from pathlib import Path\n"
UNSCANNED = "import os\nx = 'unscanned'"
BYTECODE = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)  # of the kind never checked
BYTECODE += marshal.dumps(compile(UNSCANNED, "own.py", "exec"))


@pytest.mark.parametrize("policy", ["research", "strict"])
def test_modules_and_packages(served, policy):
    files = {
        "own.py": "\ufeffdef total(n):\r\n    return int(pd.Series(np.arange(n)).sum())\r\n",
        "kit/__init__.py": "from .a import one\nfrom . import b",
        "kit/a.py": "one = 1",
        "kit/b.py": "from own import total\nname = __name__",
        "kit/bare/c.py": "from ..a import one\ntwo = one + 1",
        "never-imported.py": "print('ran')",
    }
    code = "import own, kit\nfrom kit.bare.c import *\n[own.total(4), kit.one, kit.b.name, two]"
    reply = served.run(code, files=files, policy=policy)
    assert (reply["error"], reply["value"]) == (None, [6, 1, "kit.b", 2])
    assert (reply["artifacts"], reply["stdout"], reply["events"]) == ({}, "", [])


def test_module_belongs_to_its_job_alone(one_slot):
    assert [one_slot.value("import own\nown.x", files={"own.py": f"x = {n}"}) for n in (1, 2)] == [1, 2]
    assert one_slot.run("import own")["status"] == "rejected"


def test_classes_of_a_module_work_with_libraries(served):
    module = "from dataclasses import dataclass\n@dataclass\nclass Rule:\n    days: 'int' = 3"
    code = "import own\npd.to_pickle(own.Rule(5), 'rule')\npd.read_pickle('rule').days"
    assert served.value(code, files={"own.py": module}) == 5


def test_traceback_has_the_modules_lines(served):
    module = "def close(table):\n    return table['close']"
    code = "import kit.own\n\nkit.own.close(pd.DataFrame({'Close': [1]}))"
    error = served.run(code, files={"kit/own.py": module})["error"]
    assert error["line"] == 3
    assert "File \"kit/own.py\", line 2, in close\n    return table['close']\n" in error["traceback"]
    assert "Did you mean 'Close'" in error["hint"]


@pytest.mark.parametrize("line", ["def f(:", "return 1", "x = '\0'"])
def test_syntax_error_names_the_module(served, line):
    reply = served.run("print('ran')", files={"own.py": f"x = 1\n{line}"})
    error = reply["error"]
    assert (reply["status"], reply["stdout"], error["type"], error["line"]) == (
        "error",
        "",
        "SyntaxError",
        None,
    )
    assert error["message"].endswith("(own.py, line 2)") and 'File "own.py", line 2' in error["traceback"]


def test_findings_name_the_module_and_nothing_runs(served):
    files = {"own.py": "\n\nimport socket", "not-importable.py": "eval('1')"}
    reply = served.run("print('ran')\nimport os", files=files)
    assert (reply["status"], reply["stdout"], reply["error"]["line"]) == ("rejected", "", 2)
    assert [(event.get("file"), event["line"], event["subject"]) for event in reply["events"]] == [
        (None, 2, "os"),
        ("own.py", 3, "socket"),
        ("not-importable.py", 1, "eval"),
    ]
    assert 'File "own.py", line 3\n    import socket\n' in reply["error"]["traceback"]
    assert "line 3: own.py: " in reply["error"]["message"]


@pytest.mark.parametrize(
    ("code", "files"),
    [
        ("from own import os", {"own.py": "import os"}),
        ("from own import __builtins__", {"own.py": ""}),
        ("import own.os", {"own.py": ""}),
        ("import own", {"own.py": "__package__ = 'os'\nfrom . import getcwd"}),
        ("import kit.a", {"kit/a.py": "from .. import os"}),
        ("import own", {"own.pyc": BYTECODE}),
        ("import own", {"own.so": b"\x7fELF"}),
        ("import own", {"own.pth": "import os", "own.PY": ""}),
        (PATH + "Path('own.py').write_text('')\nimport own", {"other.py": ""}),
    ],
)
def test_ways_round_the_scan_are_rejected(served, code, files):
    assert served.run(code, files=files)["status"] == "rejected"


def test_strict_holds_in_a_module(served):
    reply = served.run("import own", files={"own.py": "import math\nclass A: pass"}, policy="strict")
    assert [event["rule"] for event in reply["events"]] == ["import", "class"]


def test_what_runs_is_what_was_scanned(served):
    files = {
        "own.py": "x = 'scanned'",
        importlib.util.cache_from_source("own.py"): BYTECODE,
        "own.pyc": BYTECODE,
        "coded.py": b"# coding: unicode_escape\nx = 'scanned' # \\nx = 'unscanned'",
        "kit/a.py": "__package__ = 'os'\nfrom . import path\nx = path.x",
        "kit/path.py": "x = 'scanned'",
    }
    code = (
        PATH
        + f"Path('own.py').write_text({UNSCANNED!r})\nimport own, coded, kit.a\n[own.x, coded.x, kit.a.x]"
    )
    assert served.value(code, files=files) == ["scanned"] * 3


@pytest.mark.parametrize("package", ["kit", "json"])
def test_folder_cannot_be_put_on_a_packages_path(served, package):
    code = PATH + f"import {package}\n{package}.__path__.append(str(Path.cwd()))\nfrom {package} import late"
    reply = served.run(code, files={"kit/__init__.py": "", "late.pyc": BYTECODE})
    assert (reply["status"], reply["error"]["type"]) == ("error", "ImportError")


def test_module_has_the_guarded_builtins(served):
    module = "def reach(f):\n    return getattr(f, '__glo' + 'bals__')"
    reply = served.run("import own\n\nown.reach(pd.concat)", files={"own.py": module})
    assert (reply["status"], reply["events"][0]["layer"], reply["events"][0]["line"]) == (
        "denied",
        "runtime",
        3,
    )
    reply = served.run("import own", files={"own.py": "\n\nif False: open = 1\nopen('a', 'w')"})
    assert (reply["status"], reply["events"][0]["subject"], reply["events"][0]["line"]) == (
        "denied",
        "open",
        1,
    )


def test_denial_while_a_module_is_imported_is_recorded(served, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("unread")
    module = PATH + f"try:\n    Path({str(outside)!r}).read_text()\nexcept OSError:\n    pass"
    events = served.run("import own", files={"own.py": module})["events"]
    assert [(event["layer"], event["subject"]) for event in events] == [("kernel", str(outside))]
