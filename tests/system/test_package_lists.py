"""Every way to install paddock starts from the same files, and gives jobs the same libraries."""

import re
import subprocess
import tomllib

import pytest

from harness import ROOT

NOT_FOR_JOBS = {"charset", "dev", "msgpack", "redis", "tables", "xlrd"}
ALIASES = {
    "sklearn": "scikit-learn",
    "matplotlib-base": "matplotlib",
    "seaborn-base": "seaborn",
    "tz": "pytz",
}


def names(pattern, text):
    return {ALIASES.get(name, name) for name in re.findall(pattern, text)}


def debian_libraries(path):
    """With NumPy, which pandas brings, and pyarrow and LightGBM, which Debian lacks."""
    return names(r"python3-(\w+)", (ROOT / path).read_text()) - NOT_FOR_JOBS | {
        "numpy",
        "pyarrow",
        "lightgbm",
    }


def test_a_checkout_needs_no_symbolic_link():
    """Git on Windows writes each one as a small text file."""
    listed = subprocess.run(["git", "-C", ROOT, "ls-files", "--stage"], capture_output=True, text=True)
    if listed.returncode != 0:
        pytest.skip("this is not a git checkout")
    assert [line for line in listed.stdout.splitlines() if line.startswith("120000")] == []
    assert (ROOT / "client/LICENSE").read_text() == (ROOT / "LICENSE").read_text()


def test_the_lists_of_libraries_agree():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    pip = {*extras["research"], "numpy", "pandas"}
    assert debian_libraries("debian-packages.txt") == pip
    assert debian_libraries("packaging/deb/control") == pip
    assert names(r"- ([\w-]+)", (ROOT / "environment.yml").read_text()) >= pip
