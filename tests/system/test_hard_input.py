"""Code that is hard on an interpreter gets one clear reply, and the slot serves the next job."""

import re
from pathlib import Path

import pytest

from harness import wait_for

SEGFAULT = "np.lib.stride_tricks.as_strided(np.zeros(1), (2,), (2**62,))[1]"
SMALL = {"memory_mb": 64}


@pytest.fixture
def run(served):
    def run_once(code, **fields):
        job = served.submit(code, **fields)
        reply = served.reply(job)
        assert served.value("1 + 1") == 2
        assert served.redis.llen(served.reply_key(job)) == 0
        return reply

    return run_once


def rules(reply):
    return [event["rule"] for event in reply["events"]]


@pytest.mark.parametrize(
    "code",
    [
        "(" * 100_000 + ")" * 100_000,
        "-" * 100_000 + "1",
        "1" + "+1" * 100_000,
        "x" + ".y" * 100_000,
        "x = 1\0",
    ],
    ids=["brackets", "signs", "sum", "attributes", "nul"],
)
def test_source_that_cannot_be_compiled(run, code):
    reply = run(code)
    assert (reply["status"], reply["events"]) == ("error", [])
    assert reply["error"]["type"] in ("SyntaxError", "RecursionError") and reply["error"]["message"]
    assert len(reply["error"]["traceback"]) < 2000


def test_line_of_one_mebibyte(run):
    text = "é" * ((1 << 19) - 20)
    assert run(f"len('{text}')")["value"] == len(text)
    error = run(f"{{}}['{text}']")["error"]
    assert error["type"] == "KeyError" and len(error["traceback"]) < 6000


def test_look_alike_name(run):
    reply = run("ｅｖａｌ('1')")
    assert (reply["status"], reply["events"][0]["subject"]) == ("rejected", "eval")


def test_thousands_of_findings(run):
    reply = run("import os\n" * 20_000)
    assert reply["status"] == "rejected"
    assert re.fullmatch(r"line 1: .*\nand \d+ more", reply["error"]["message"], re.DOTALL)


@pytest.mark.parametrize("code", ["def f(): f()\nf()", "def f(): g()\ndef g(): f()\nf()"])
def test_endless_recursion(run, code):
    error = run(code)["error"]
    assert error["type"] == "RecursionError" and len(error["traceback"].splitlines()) < 50


def test_segfault(run):
    reply = run(f"print('before', end='')\n{SEGFAULT}")
    assert (reply["status"], reply["stdout"], reply["error"]["line"]) == ("crashed", "before", 2)


def test_native_stack_overflow(run):
    reply = run("it = iter([])\nfor _ in range(1_000_000): it = map(abs, it)\nlist(it)")
    assert (reply["status"], reply["error"]["line"]) == ("crashed", 3)


def test_value_that_contains_itself(run):
    reply = run("result = []\nresult.append(result)")
    assert reply["status"] == "error" and "contains itself" in reply["error"]["message"]


def test_value_whose_repr_hangs(run):
    slow = "class Slow(base):\n    def __repr__(self):\n        while True: pass\n"
    unsendable = run(f"base = object\n{slow}Slow()", limits={"cpu_s": 0.5})
    assert (unsendable["status"], unsendable["error"]["type"]) == ("error", "Unsendable")
    named_in_error = run(f"base = str\n{slow}{{Slow(): print}}", limits={"cpu_s": 0.5})
    assert (rules(named_in_error), named_in_error["error"]["line"]) == (["cpu"], 4)


def test_exception_whose_text_hangs(run):
    code = "class Slow(Exception):\n    def __str__(self):\n        while True: pass\nraise Slow"
    reply = run(code, limits={"cpu_s": 0.5})
    assert (reply["status"], rules(reply), reply["error"]["line"]) == ("limit", ["cpu"], 3)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("raise ValueError('\\udc80\\0' * 10**6)", "ValueError"),
        ("class Odd(Exception):\n    def __str__(self): raise SystemExit\nraise Odd", "Odd"),
        ("class Odd:\n    def __repr__(self): 1 / 0\n{}[Odd()]", "KeyError"),
        ("error = ValueError()\nerror.__cause__ = error\nraise error", "ValueError"),
        ("raise ExceptionGroup('all', [KeyError(n) for n in range(999)])", "ExceptionGroup"),
        ("raise SyntaxError('mine', ('<job>', 'one', None, None))", "SyntaxError"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("import traceback\ntraceback.walk_tb = None\n1 / 0", "ZeroDivisionError"),
    ],
)
def test_awkward_exception(run, code, kind):
    reply = run(code)
    assert (reply["status"], reply["error"]["type"]) == ("error", kind)


def test_print_flood(run):
    reply = run(
        "while True:\n    try: print('x' * 999)\n    except BaseException: pass", limits={"output_mb": 1}
    )
    assert (reply["status"], rules(reply)) == ("limit", ["output"])
    assert reply["stdout"].startswith("x" * 999 + "\n")


@pytest.mark.parametrize("body", ["time.sleep(999)", "while True: pass", "while True: print(1)"])
def test_thread_that_outlives_the_job(run, body):
    reply = run(
        f"import threading, time\ndef linger():\n    {body}\nthreading.Thread(target=linger).start()\n7"
    )
    assert (reply["status"], reply["value"]) == ("ok", 7)


@pytest.mark.parametrize(
    "greed",
    [
        "kept.append(bytes(2**20))",
        "kept.append(np.ones(2**17))",
        "kept = (kept, 1.5)",
        "kept.append(str(len(kept)))",
        "threading.Thread(target=time.sleep, args=[99]).start()",
    ],
)
def test_memory_limit_cannot_be_caught(run, greed):
    code = f"import threading, time\nkept = []\nwhile True:\n    try: {greed}\n    except BaseException: pass"
    reply = run(code, limits=SMALL)
    assert (reply["status"], rules(reply), reply["error"]["line"]) == ("limit", ["memory"], 4)


@pytest.mark.parametrize(
    "code", ["np.zeros(10**20)", "np.zeros((10**10, 10**10))", "[0] * 2**62", "'x' * 10**12"]
)
def test_absurd_request(run, code):
    reply = run(code)
    assert (reply["status"], rules(reply), reply["error"]["line"]) == ("limit", ["memory"], 1)


def test_source_that_exhausts_memory_in_the_parser(run):
    reply = run("[" + "0," * 400_000 + "]", limits={"memory_mb": 16})
    assert (reply["status"], rules(reply)) == ("limit", ["memory"])


def test_library_that_does_not_fit(run):
    pytest.importorskip("matplotlib")
    reply = run("getattr(pd.Series([1, 2]), 'pl' + 'ot')()", limits={"memory_mb": 8})
    assert (reply["status"], rules(reply)) == ("limit", ["memory"])


def test_workers_memory_stays_flat(served):
    def resident_mb():
        return int(Path(f"/proc/{served.worker.pid}/statm").read_text().split()[1]) / 256

    def hard_round():
        for code in ("while True: print('x' * 9999)", "(" * 500_000, SEGFAULT, "bytes(3 << 20)"):
            assert served.run(code, limits={"output_mb": 2}, dead_letter="none")["status"] != "ok"

    hard_round()
    before = resident_mb()
    for _ in range(10):
        hard_round()
    wait_for(lambda: resident_mb() < before + 10, "the last job's memory to be freed")
