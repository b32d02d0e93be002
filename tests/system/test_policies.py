"""Policy files: how they are read, shown, and served by a worker."""

import json
import re

import jsonschema
import pytest

from harness import ROOT, Worker, cli

SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "schemas/policy.schema.json").read_text()))


def write(folder, stem, **keys):
    path = folder / f"{stem}.json"
    path.write_text(json.dumps({"v": 1, "extends": "research"} | keys))
    return path


def show(*words, **options):
    done = cli("policy", "show", *words, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def resolved(*words, **options):
    return json.loads(show("--json", *words, **options))


def test_the_built_in_policies():
    research, strict = resolved(), resolved("--policy", "strict")
    assert research["limits"] == {"memory_mb": 2048, "cpu_s": 120, "wall_s": 300, "output_mb": 50}
    assert (strict["imports"], len(set(strict["builtins"]))) == ([], 53)
    required = (
        "abs min max sum round int float str dict list enumerate filter map zip range isinstance len type"
    )
    assert {*required.split(), "print", "ValueError"} <= set(strict["builtins"])
    assert not {"open", "getattr", "setattr", "delattr", "__import__"} & set(strict["builtins"])


def test_the_schema_knows_every_key():
    assert {*resolved(), "extends", "threads", "allow_unlisted"} == set(SCHEMA.schema["properties"])
    for path in (ROOT / "worker/policies").glob("*.json"):
        SCHEMA.validate(json.loads(path.read_text()))
        SCHEMA.validate(resolved(path.stem))


def test_the_manuals_example_loads(tmp_path):
    example = re.search(r"```json\n(.*?)```", (ROOT / "docs/policies.md").read_text(), re.DOTALL)[1]
    SCHEMA.validate(json.loads(example))
    (tmp_path / "lib").mkdir()
    (tmp_path / "desk.json").write_text(example)
    assert resolved("desk", "--policies", tmp_path)["python_path"] == [str(tmp_path.resolve() / "lib")]


def test_a_policy_changes_only_what_it_names(tmp_path):
    path = write(tmp_path, "desk", limits={"wall_s": 0.5}, imports={"add": ["house"], "remove": ["time"]})
    expected = resolved() | {"name": "desk", "description": ""}
    expected["limits"]["wall_s"] = 0.5
    expected["imports"] = [name for name in expected["imports"] if name != "time"] + ["house"]
    assert resolved("desk", "--policies", path) == expected
    assert resolved("desk", env={"PADDOCK_POLICIES": str(path)}) == expected


def test_what_is_shown_is_a_policy_file(tmp_path):
    (tmp_path / "copy.json").write_text(json.dumps(resolved("strict") | {"name": "copy"}))
    assert resolved("copy", "--policies", tmp_path) == resolved("strict") | {"name": "copy"}


def test_a_folders_files_extend_one_another_in_any_order(tmp_path):
    write(tmp_path, "a", extends="z", scratch_files=7)
    write(tmp_path, "z", scratch_mb=3)
    write(tmp_path, "research", limits={"cpu_s": 9})
    (tmp_path / "notes.txt").write_text("not a policy")
    policy = resolved("a", "--policies", tmp_path)
    assert (policy["scratch_files"], policy["scratch_mb"], policy["limits"]["cpu_s"]) == (7, 3, 9)
    listed = cli("policy", "list", "--json", "--policies", tmp_path).stdout.splitlines()
    assert sorted(json.loads(line)["name"] for line in listed) == ["a", "research", "script", "strict", "z"]


def test_a_parent_is_replaced_before_any_file_extends_it(tmp_path):
    write(tmp_path, "desk")
    write(tmp_path, "research", imports={"remove": ["time"]})
    assert "time" not in resolved("desk", "--policies", tmp_path)["imports"]


def test_a_circle_of_parents_is_named(tmp_path):
    write(tmp_path, "a", extends="b")
    write(tmp_path, "b", extends="a")
    assert "circle" in refusal(tmp_path)


def refusal(path):
    done = cli("policy", "list", "--policies", path)
    assert (done.returncode, done.stdout) == (2, "")
    assert str(path) in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"import": []}, 'unknown key "import"; did you mean "imports"?'),
        ({"limits": {"memory": 1}}, 'unknown key "limits.memory"; did you mean "memory_mb"?'),
        ({"imports": {"ad": []}}, 'unknown key "imports.ad"; did you mean "add"?'),
        ({"forbidden_calls": [{"names": [], "advise": ""}]}, 'did you mean "advice"?'),
        ({"limits": {"cpu_s": "60"}}, '"limits.cpu_s" must be a number above 0'),
        ({"limits": {"cpu_s": 0}}, '"limits.cpu_s" must be a number above 0'),
        ({"scratch_files": 1.5}, '"scratch_files" must be a whole number'),
        ({"scan": "false"}, '"scan" must be true or false'),
        ({"imports": "os"}, '"imports" must be a list'),
        ({"imports": ["scikit-learn"]}, 'module names, not "scikit-learn"'),
        ({"preload": [1]}, '"preload" must be a list of non-empty strings'),
        ({"name": "my desk"}, '"name" must be'),
        ({"extends": 1}, '"extends" must be a string'),
        ({"v": 2, "later": 1}, '"v" must be 1'),
    ],
)
def test_a_wrong_shape_is_named_and_fails_the_schema_too(tmp_path, keys, words):
    path = write(tmp_path, "bad", **keys)
    assert words in refusal(path)
    assert not SCHEMA.is_valid(json.loads(path.read_text()))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"extends": "reserch"}, 'no policy "reserch"; the policies are: research, strict, script'),
        ({"extends": "bad"}, 'no policy "bad"'),
        ({"imports": {"remove": ["threding"]}}, 'did you mean "threading"?'),
        ({"imports": {"remove": ["scipy.io"]}}, 'add it to "forbidden_imports"'),
        ({"imports": ["a"], "forbidden_imports": ["a"]}, '"a" is in both'),
        ({"builtins": {"add": ["opne"]}}, '"opne" is not a builtin'),
        ({"python_path": ["absent"]}, "absent: No such file"),
    ],
)
def test_a_wrong_name_is_named(tmp_path, keys, words):
    assert words in refusal(write(tmp_path, "bad", **keys))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not JSON"),
        ('{"scan": true,\n "scan": false}', "line 2"),
        ("[]", "must be a JSON object"),
        ("{}", 'add "extends": "research"'),
        ("[" * 100_000, "depth"),
        (" " * 2**21, "over 1 MiB"),
    ],
    ids=["empty", "repeated", "list", "bare", "deep", "large"],
)
def test_a_file_that_is_no_policy_is_named(tmp_path, text, words):
    (tmp_path / "bad.json").write_text(text)
    assert words in refusal(tmp_path / "bad.json")


def test_the_prompt_follows_the_policy(tmp_path):
    path = write(tmp_path, "desk", imports=["shlex"], builtins={"remove": ["id"]}, limits={"cpu_s": 7})
    prompt = show("desk", "--prompt", "--policies", path)
    for words in [
        "`pd`",
        "`params`",
        "`result`",
        "frame",
        "artifacts",
        "submodules: shlex.",
        " id,",
        "open",
        "7 s of CPU",
    ]:
        assert words in prompt
    assert "statsmodels" not in prompt
    assert resolved("desk", "--prompt", "--policies", path)["prompt"] == prompt
    assert "no import statements" in show("strict", "--prompt")
    assert len(show("--prompt")) < 3000


def test_the_prompt_names_only_modules_that_are_installed(tmp_path):
    (tmp_path / "lib/house").mkdir(parents=True)
    (tmp_path / "lib/house/__init__.py").write_text("raise SystemExit('looking must not import')")
    (tmp_path / "stray.py").touch()
    write(tmp_path, "desk", imports=["absent", "numpy", "house.risk", "stray"], python_path=["lib"])
    write(tmp_path, "bare", imports=["absent"])
    words = ["--prompt", "--policies", tmp_path]
    prompt = show("desk", *words, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert "only these, with their submodules: numpy, house.risk.\n" in prompt
    assert "no import statements" in show("bare", *words)
    unsure = show("desk", *words, env={"PADDOCK_PYTHON": str(tmp_path / "no-python")})
    assert "if installed, with their submodules: absent, numpy, house.risk, stray.\n" in unsure


def test_a_description_stays_text(tmp_path):
    write(tmp_path, "desk", description="red \x1b[31m")
    for words in (["list"], ["show", "desk"]):
        assert "red \\x1b[31m" in cli("policy", *words, "--policies", tmp_path).stdout


def test_the_scan_uses_an_operators_rules(tmp_path):
    rule = {"names": ["to_pickle"], "advice": "Use to_parquet."}
    write(tmp_path, "desk", builtins={"add": ["open"]}, forbidden_attributes={"add": [rule]})
    write(tmp_path, "unscanned", scan=False)
    code = "open('a')\ndf.to_pickle('a')"
    done = cli("scan", "-", "--policy", "desk", "--policies", tmp_path, "--json", input=code)
    [event] = json.loads(done.stdout)["events"]
    assert (event["line"], event["message"].endswith("to_pickle. Use to_parquet.")) == (2, True)
    assert cli("scan", "-", "--policy", "unscanned", "--policies", tmp_path, input=code).returncode == 0


def test_a_worker_serves_a_house_library(queue, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/house.py").write_text("import os\nLOADED_BY = os.getpid()\npid = os.getpid\n")
    (tmp_path / "fees.csv").write_text("bps\n3\n")
    house = {"add": ["house"]}
    keys = {"python_path": ["lib"], "read_paths": ["fees.csv"], "limits": {"wall_s": 100}}
    write(tmp_path, "desk", imports=house, preload=house, **keys)
    read_fees = f"int(pd.read_csv({str(tmp_path / 'fees.csv')!r}).bps[0])"
    with Worker(queue, "--policies", tmp_path, slots=1):
        assert queue.value("import house\nhouse.LOADED_BY != house.pid()", policy="desk") is True
        assert queue.value(read_fees, policy="desk") == 3
        assert queue.run("1", policy="desk", limits={"wall_s": 200})["status"] == "invalid"
        assert queue.run("import house")["status"] == "rejected"
        assert queue.run(read_fees)["status"] == "denied"
