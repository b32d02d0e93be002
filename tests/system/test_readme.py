"""The README's commands and snippet do what it says, and the docs' links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from harness import BUILD, PADDOCK, ROOT
from harness.machine import PATIENCE_S, environment

README = (ROOT / "README.md").read_text()
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("schemas/*.md")])


def block(language):
    return re.search(rf"```{language}\n(.*?)```", README, re.S)[1]


def run(command, cwd=ROOT, **settings):
    done = subprocess.run(
        command, cwd=cwd, env=environment(settings), capture_output=True, text=True, timeout=10 * PATIENCE_S
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_first_command_runs_the_example_and_the_second_is_cis():
    first, second = block("sh").splitlines()
    assert "sharpe" in run(shlex.split(first), **toolchain()).stdout
    assert second in (ROOT / ".ci/run").read_text()


def toolchain():
    """What makes scripts/paddock choose the build that is being tested."""
    kept = {name: os.environ[name] for name in ["PADDOCK_CACHE"] if name in os.environ}
    return kept | {"PADDOCK_TOOLCHAIN": BUILD.name}


def test_once_all_is_ready_the_script_is_silent_from_any_folder(tmp_path):
    run([ROOT / "scripts/paddock", "--version"], **toolchain())
    (tmp_path / "job.py").write_text("6 * 7")
    done = run([ROOT / "scripts/paddock", "scan", "job.py"], cwd=tmp_path, **toolchain())
    assert "building" not in done.stderr


def test_the_python_snippet():
    done = run(
        [sys.executable, "-c", block("python")], PYTHONPATH=str(ROOT / "client"), PADDOCK_BINARY=str(PADDOCK)
    )
    claimed = re.findall(r"  # (ok leak|[\d.]+)$", block("python"), re.M)
    lines = done.stdout.splitlines()
    assert [lines[0], lines[-1]] == claimed
    quoted = re.findall(r'"(.*?)"', " ".join(re.search(r"(?s)\*\*Two checks.*?\n\n", README)[0].split()))
    assert quoted and all(words in done.stdout for words in quoted)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in README] == []
