"""What one command or client accepts, the others do too."""

import json

import msgpack
import pytest

import paddock
from harness import cli
from harness.operations import dead_letters


def test_scan_reads_a_file_as_run_does(served, tmp_path):
    path = tmp_path / "job.py"
    path.write_text("```python\nimport os\n```\n", encoding="utf-8-sig")
    scanned = json.loads(cli("scan", path, "--json").stdout)
    ran = json.loads(served.cli("run", path, "--json").stdout)
    assert scanned["events"] == ran["events"]
    assert [(event["subject"], event["line"]) for event in scanned["events"]] == [("os", 1)]


@pytest.mark.parametrize(
    "weights", [{5: 0.5}, msgpack.ExtType(4, b"1" * 30)], ids=["number-key", "extension"]
)
def test_a_dead_letter_shows_its_code_whatever_its_params(served, weights):
    reply = served.run("x = 1\n1 / 0", params={"weights": weights}, dead_letter="all")
    shown = served.cli("dlq", "show", reply["id"]).stdout
    assert "--- code\nx = 1\n1 / 0\n" in shown
    assert "--export FILE" in shown
    assert json.loads(served.cli("dlq", "show", reply["id"], "--json").stdout)["status"] == "error"
    assert served.cli("dlq", "purge", reply["id"]).returncode == 0


def test_an_id_means_the_letter_that_can_be_replayed(served):
    names = {"run": "twice", "id": "same", "dead_letter": "all"}
    assert served.run("1 / 0", **names)["status"] == "error"
    assert served.run("2 / 0", **names)["status"] == "invalid"
    assert [letter["status"] for letter in dead_letters(served, "--run", "twice")] == ["invalid", "error"]
    assert (
        json.loads(served.cli("dlq", "show", "same", "--run", "twice", "--json").stdout)["status"] == "error"
    )
    with paddock.connect(served.url, queue=served.name) as client:
        assert client.dead_letter("same", run="twice").status == "error"
        assert client.wait(client.replay("same", run="twice"), timeout=60).replay == 1
    assert served.cli("dlq", "purge", "--run", "twice").returncode == 0


def test_doctor_makes_a_scratch_folder_as_a_worker_does(tmp_path):
    done = cli("doctor", "--scratch-dir", tmp_path / "new/scratch", "--json")
    assert json.loads(done.stdout)["checks"], done.stderr
    assert not list((tmp_path / "new/scratch").iterdir())
