"""Every way to install paddock gives jobs the same libraries."""

import re
import tomllib

from harness import ROOT

NOT_FOR_JOBS = {"charset", "dev", "msgpack", "redis", "tables", "xlrd"}
ALIASES = {"sklearn": "scikit-learn", "matplotlib-base": "matplotlib"}


def names(pattern, text):
    return {ALIASES.get(name, name) for name in re.findall(pattern, text)}


def debian_libraries(path):
    """With NumPy, which pandas brings, and pyarrow, which Debian lacks."""
    return names(r"python3-(\w+)", (ROOT / path).read_text()) - NOT_FOR_JOBS | {"numpy", "pyarrow"}


def test_the_lists_of_libraries_agree():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    pip = {*extras["research"], "numpy", "pandas"}
    assert debian_libraries("debian-packages.txt") == pip
    assert debian_libraries("packaging/deb/control") == pip
    assert names(r"- ([\w-]+)", (ROOT / "environment.yml").read_text()) >= pip
