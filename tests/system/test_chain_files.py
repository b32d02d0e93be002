"""A job's `files` and modules, in a chain."""

import pytest

from harness.steps import step, try_step

PATH = "from pathlib import Path\n"


def test_a_step_has_earlier_files_and_modules_and_may_bring_more(served):
    files = {"used.py": "x = 1", "unused.py": "x = 2", "a": "old", "large": bytes(100_000)}
    first = step(served, PATH + "import used", files=files)
    code = "import unused, more\n"
    code += "[used.x, unused.x, more.x, Path('a').read_text(), Path('large').stat().st_size]"
    more = {"unused.py": "x = 3", "more.py": "from used import x", "a": "new"}
    second = step(served, code, first, files=more)
    assert (second["value"], second["artifacts"]) == ([1, 3, 1, "new", 100_000], {})
    branch = step(served, "import unused\n[unused.x, Path('a').read_text()]", first)
    assert (branch["value"], branch["artifacts"]) == ([2, "old"], {})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"used.py": "x = 2"}, "another version of the module used"),
        ({"used/a.py": ""}, "both a module and a package"),
        ({"a/b": ""}, "an earlier step left"),
        ({"folder": ""}, "an earlier step left"),
    ],
)
def test_what_clashes_with_an_earlier_step_is_refused(served, files, cause):
    first = step(served, "import used", files={"used.py": "x = 1", "a": "", "folder/b": ""})
    reply = try_step(served, "1", first, files=files)
    assert reply["status"] == "invalid"
    assert cause in reply["error"]["message"]
    assert step(served, "used.x", first, files={"used.py": "x = 1"})["value"] == 1


def test_a_step_at_a_limit_keeps_only_its_own_files(served):
    first = step(served, PATH + "Path('earlier').write_text('1')")
    reply = try_step(served, "Path('own').write_text('2')\nwhile True: pass", first, limits={"cpu_s": 0.3})
    assert (reply["status"], reply["artifacts"]) == ("limit", {"own": b"2"})
