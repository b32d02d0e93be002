"""A job's scratch folder, and the files and charts that come back from it."""

import importlib.util
import os

import pytest

from harness.operations import GATED, gates

needs_matplotlib = pytest.mark.skipif(
    not importlib.util.find_spec("matplotlib"), reason="matplotlib is absent"
)
PNG = b"\x89PNG\r\n"


def test_files_come_back_under_relative_names(served):
    code = """
from pathlib import Path
pd.Series([1, 2], name="n").to_csv("table.csv", index=False)
Path("deep/er").mkdir(parents=True)
Path("deep/er/é.bin").write_bytes(bytes(range(256)) * 1000)
Path("empty").touch()
Path("bare").mkdir()
"""
    assert served.run(code)["artifacts"] == {
        "table.csv": b"n\n1\n2\n",
        "deep/er/é.bin": bytes(range(256)) * 1000,
        "empty": b"",
    }


def test_scratch_starts_empty_and_is_the_temporary_folder(served):
    code = """
import tempfile
from pathlib import Path
found = list(Path().iterdir())
with tempfile.NamedTemporaryFile() as file:
    result = [found, Path(file.name).parent == Path(tempfile.gettempdir()) == Path.cwd()]
Path("left").touch()
"""
    for _ in range(3):
        reply = served.run(code)
        assert (reply["value"], reply["artifacts"], reply["events"]) == ([[], True], {"left": b""}, [])


def test_file_left_open_is_flushed(served):
    code = "from pathlib import Path\nlog = Path('log.txt').open('w')\nlog.write('kept')"
    assert served.run(code)["artifacts"] == {"log.txt": b"kept"}


def test_files_come_back_from_a_job_that_raised(served):
    reply = served.run("from pathlib import Path\nPath('partial').write_text('1')\n1 / 0")
    assert (reply["status"], reply["artifacts"]) == ("error", {"partial": b"1"})


def test_job_that_left_its_folder(served):
    code = "os = pd.io.common.os\nos.mkdir('sub')\nos.chdir('sub')\nnp.savetxt('a', [1], '%d')"
    assert served.run(code)["artifacts"] == {"sub/a": b"1\n"}


def test_name_that_is_not_utf8(served):
    code = "from pathlib import Path\nPath('a\\udcff').write_text('1')\nPath('a\\udcfe').write_text('2')"
    assert served.run(code)["artifacts"] == {"a\\xff": b"1", "a\\xfe": b"2"}


def test_links_and_special_files_are_left(served, tmp_path):
    """A job cannot make them, so the test plants them while the job waits."""
    (tmp_path / "secret").write_text("secret")
    job = served.submit(GATED)
    (marker,) = gates(served.worker)
    (marker.parent / "plain").write_text("plain")
    (marker.parent / "inside").symlink_to("plain")
    (marker.parent / "file").symlink_to(tmp_path / "secret")
    (marker.parent / "folder").symlink_to(tmp_path)
    os.mkfifo(marker.parent / "pipe")
    marker.unlink()
    reply = served.reply(job)
    assert (reply["status"], reply["artifacts"]) == ("ok", {"plain": b"plain"})


def test_artifacts_count_as_output(served):
    reply = served.run("np.save('big', np.zeros(300_000))", limits={"output_mb": 1})
    assert (reply["status"], [event["rule"] for event in reply["events"]]) == ("limit", ["output"])


def test_oversized_file_ends_the_job_even_when_caught(served):
    code = """
from pathlib import Path
file = Path("huge").open("wb", buffering=0)
file.seek(2**40)
while True:
    try:
        file.write(b"x")
    except OSError:
        pass
"""
    reply = served.run(code)
    assert (reply["status"], reply["events"][0]["rule"], reply["error"]["line"]) == ("limit", "output", 7)


@needs_matplotlib
def test_open_figures_come_back(served):
    code = """
import matplotlib.pyplot as plt
pd.Series([1, 3, 2]).plot(title="first")
plt.show()
plt.figure()
plt.savefig("figure-2.png")
plt.figure()
plt.close()
"""
    reply = served.run(code)
    assert (reply["status"], reply["stderr"], reply["events"]) == ("ok", "", [])
    assert set(reply["artifacts"]) == {"figure-1.png", "figure-2.png", "open-figure-2.png"}
    assert all(content.startswith(PNG) for content in reply["artifacts"].values())


@needs_matplotlib
def test_figure_that_cannot_be_drawn_leaves_the_value(served):
    reply = served.run("import matplotlib.pyplot as plt\nplt.title(r'$\\nosuch$')\nresult = 1")
    assert (reply["status"], reply["value"], reply["artifacts"]) == ("ok", 1, {})
    assert "figure-1.png could not be drawn" in reply["stderr"]


@needs_matplotlib
def test_chart_in_a_zygote_that_has_not_loaded_matplotlib(served):
    reply = served.run("getattr(pd.Series([1, 2]), 'pl' + 'ot')()")
    assert (reply["status"], reply["stderr"], reply["events"]) == ("ok", "", [])
    assert reply["artifacts"]["figure-1.png"].startswith(PNG)
