"""The libraries' docstring examples print the same in a `research` job as in plain Python.

A seeded sample runs by default. DIFFERENTIAL=all runs every example, and DIFFERENTIAL=N a sample of N.
"""

import hashlib
import os
import socket

import pytest
from differential.comparison import SEED, Comparison, PlainPython, read_examples
from differential.system_use import system_use

SAMPLE = os.environ.get("DIFFERENTIAL", "300")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Plain Python's home folder. Shared, so that matplotlib lists the fonts once."""
    return tmp_path_factory.mktemp("home")


def place_of(name):
    """Unlike a shuffle, this keeps the sample when a library's next release adds or drops an example."""
    return hashlib.sha256(f"{SEED} {name}".encode()).digest()


def test_examples_match(served, home):
    examples = sorted(read_examples(home).items(), key=lambda example: place_of(example[0]))
    assert len(examples) > 1000
    chosen = dict(examples if SAMPLE == "all" else examples[: int(SAMPLE)])
    comparison = Comparison(served, home)
    comparison.run(chosen)
    print(comparison.report())
    assert comparison.match_rate() >= 0.995, comparison.report()
    assert len(comparison.groups["match"]) > 0.7 * len(chosen), "too many examples were set aside"


def test_examples_are_sorted_by_what_plain_python_does(served, home):
    examples = {
        "match": "print(np.random.rand(), object())",
        "differ": "print('params' in dir())",
        "differ from themselves": "import time\nprint(time.time_ns())",
        "fail in plain Python": "1 / 0",
        "reach for the system": "import os",
    }
    comparison = Comparison(served, home)
    comparison.run({name: f"import numpy as np\n{code}" for name, code in examples.items()})
    assert {verdict: list(group) for verdict, group in comparison.groups.items()} == {
        name: [name] for name in examples
    }


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("from os.path import join", "os.path"),
        ("from sklearn.datasets import fetch_openml", "fetch_openml"),
        ("sm.datasets.get_rdataset('a')", "get_rdataset"),
        ("pd.read_csv('https://example.invalid/a.csv')", "https://example.invalid/a.csv"),
        ("np.save('/some/where', 1)", "/some/where"),
        ("open('a')", "open"),
        ("df.to_csv('a.csv'); df.eval('a / b'); re.compile('a'); x.__mro__", None),
    ],
)
def test_rule_for_system_use(code, found):
    assert system_use(code) == found


def test_plain_python_stays_in_its_folder(home, tmp_path):
    (tmp_path / "kept").write_text("kept")
    with socket.create_server(("127.0.0.1", 0)) as listener, PlainPython(home) as plain:
        assert plain.run("open('own', 'w').write('1'); print(open('own').read())")["stdout"] == "1\n"
        for code in (
            f"open('{tmp_path}/kept').read()",
            f"open('{tmp_path}/kept', 'w')",
            f"import os; os.remove('{tmp_path}/kept')",
            f"import socket; socket.create_connection({listener.getsockname()})",
        ):
            assert "PermissionError: outside the example's" in plain.run(code)["stderr"]
    assert (tmp_path / "kept").read_text() == "kept"
