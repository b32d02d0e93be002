"""The second layer, in a real worker. Most tests switch the scan off, so that the job gets this far."""

import builtins
import json

import pytest

from harness import Queue, Worker, cli

POLICIES = {
    "unscanned": {"extends": "research", "scan": False},
    "unscanned-strict": {"extends": "strict", "scan": False},
    "unguarded": {"extends": "unscanned", "whitelist": False},
    "importer": {"extends": "research", "builtins": {"add": ["__import__"]}},
}


@pytest.fixture(scope="module")
def jobs(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("policies")
    for name, policy in POLICIES.items():
        (folder / f"{name}.json").write_text(json.dumps(policy))
    queue = Queue(server)
    with Worker(queue, "--policies", folder, slots=1):
        yield queue


def denials(reply):
    return [(event["layer"], event["rule"], event["subject"], event["line"]) for event in reply["events"]]


def test_strict_code_can_use_exactly_53_builtins(jobs):
    names = [
        name for name in dir(builtins) if not name.startswith("_") and name not in ("True", "False", "None")
    ]
    probes = "".join(f"try: {name}; result.append({name!r})\nexcept NameError: pass\n" for name in names)
    usable = jobs.value(f"result = []\n{probes}", policy="unscanned-strict")
    assert sorted(usable) == sorted(json.loads(cli("policy", "show", "strict", "--json").stdout)["builtins"])
    assert len(usable) == 53
    assert "open" in jobs.value(f"result = []\n{probes}", policy="unguarded")


def test_research_has_every_exception_type(jobs):
    names = [name for name, value in vars(builtins).items() if isinstance(value, type) and name[0].isupper()]
    assert jobs.value(f"len([{', '.join(names)}])") == len(names) > 60


@pytest.mark.parametrize("policy", ["research", "strict"])
def test_compiled_code_imports_through_the_jobs_frame(jobs, policy):
    code = """
day = pd.Timestamp("2024-03-27")
a = np.array([1.5, 2.0])
parsed = day.to_pydatetime().strptime("21 Jun 2024", "%d %b %Y")
[day.strftime("%d %b"), f"{day:%Y}", str(a.dtype), repr(a.dtype), str(a), a.sum(), parsed.month]
"""
    reply = jobs.run(code, policy=policy)
    assert reply["value"] == ["27 Mar", "2024", "float64", "dtype('float64')", "[1.5 2. ]", 3.5, 6], reply[
        "error"
    ]
    assert reply["events"] == []


@pytest.mark.parametrize(
    ("code", "rule", "subject"),
    [
        ("import os", "import", "os"),
        ("from os import path", "import", "os"),
        ("from pandas.io.common import os", "import", "pandas.io.common.os"),
        ("from numpy import __builtins__", "attribute", "__builtins__"),
        ("__import__('math')", "call", "__import__"),
        ("vars()['__builtins__']['__import__']('os', {}, {}, None, 0)", "import", "os"),
        ("getattr(object, '__sub' + 'classes__')", "attribute", "__subclasses__"),
        ("setattr(lambda: 1, '__code__', (lambda: 2).__code__)", "attribute", "__code__"),
        ("delattr(np.random, '__loader__')", "attribute", "__loader__"),
        (
            "getattr(len, type('S', (str,), {'__hash__': lambda s: hash(s[:])})('__self__'))",
            "attribute",
            "__self__",
        ),
    ],
)
def test_overreach_is_denied_and_named(jobs, code, rule, subject):
    reply = jobs.run(f"pass\n{code}", policy="unscanned")
    assert (reply["status"], denials(reply)) == ("denied", [("runtime", rule, subject, 2)])
    assert reply["error"]["hint"]
    assert jobs.run(f"{code}\nresult = 1", policy="unguarded")["value"] == 1


def test_strict_denies_even_a_harmless_import(jobs):
    reply = jobs.run("import math", policy="unscanned-strict")
    assert (reply["status"], denials(reply)) == ("denied", [("runtime", "import", "math", 1)])


def test_a_withheld_builtin_that_the_scan_could_not_see_is_denied(jobs):
    reply = jobs.run("if params: open = 1\nopen('a.txt', 'w')")
    assert (reply["status"], denials(reply)) == ("denied", [("runtime", "call", "open", 2)])
    assert "to_csv" in reply["error"]["hint"]


def test_posing_as_compiled_code_gives_no_module(jobs):
    code = "type(__import__('os', {}, {}, [], 0)).__name__"
    assert jobs.value(code, policy="unscanned") == "NoneType"
    assert jobs.value(code, policy="unguarded") == "module"


def test_a_policy_that_allows_the_import_function_still_judges_the_module(jobs):
    assert jobs.value("__import__('math').floor(1.5)", policy="importer") == 1
    assert jobs.run("__import__('os')", policy="importer")["status"] == "denied"


def test_a_caught_denial_is_still_an_event(jobs):
    reply = jobs.run("try: import os\nexcept ImportError: result = 'fell back'", policy="unscanned")
    assert (reply["value"], denials(reply)) == ("fell back", [("runtime", "import", "os", 1)])


def test_a_forbidden_attribute_acts_as_a_missing_one(jobs):
    reply = jobs.run("f = lambda: 1\n[hasattr(f, '__code__'), getattr(f, '__globals__', 'none')]")
    assert reply["value"] == [False, "none"]
    assert [event["subject"] for event in reply["events"]] == ["__code__", "__globals__"]


def test_vars_leaves_forbidden_attributes_out(jobs):
    code = (
        "['__builtins__' in vars(np), 'pi' in vars(np), '__subclasses__' in vars(type), 'mro' in vars(type)]"
    )
    assert jobs.value(code) == [False, True, False, True]
    assert jobs.value(code, policy="unguarded") == [True] * 4


def test_the_guards_act_as_the_real_builtins_otherwise(jobs):
    code = """
class Box: pass
def own_names(a): return sorted(vars())
def failure(call, *args):
    try: call(*args)
    except Exception as error: return repr(error)
box = Box()
setattr(box, "a", 1)
setattr(box, "gone", 2)
delattr(box, "gone")
vars(box)["b"] = 3
result = [getattr(box, "b"), getattr(box, "c", 4), hasattr(box, "a"), hasattr(box, "gone")]
result += [vars(box), own_names(1)]
result += [failure(getattr, box, "c"), failure(getattr, box, 1), failure(getattr), failure(vars, 1)]
result += [failure(hasattr, box, "a", 1), failure(setattr, box, "a"), getattr.__name__]
"""
    plain = {"__name__": "__main__"}
    exec(code, plain)
    assert jobs.value(code) == plain["result"]


def test_a_changed_builtin_dies_with_its_job(jobs):
    assert jobs.value("__builtins__['abs'] = len\nabs([1, 2])", policy="unscanned") == 2
    assert jobs.value("abs(-3)", policy="unscanned") == 3
