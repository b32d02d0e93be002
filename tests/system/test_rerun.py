"""`paddock rerun`, from a queue and from an archive, and what an archive holds."""

import io
import json
import zipfile

import pandas as pd
import pytest

import paddock
from harness import ROOT, Queue, Worker, cli
from harness.operations import keys
from harness.study import IDS, PRICES, WEIGHTS, run_study


@pytest.fixture(scope="module")
def client(one_slot):
    with paddock.connect(one_slot.url, queue=one_slot.name) as connected:
        run_study(connected, "study")
        connected.put_frame("spy", PRICES.tail(3))  # the next day's data
        yield connected


def verdicts(done):
    return {line["id"]: line for line in map(json.loads, done.stdout.splitlines())}


def test_a_run_gives_the_same_again_and_is_left_as_it_was(client, one_slot):
    def stored():
        names = [name for name in keys(one_slot) if "study" in name or name.startswith("frame:")]
        return {name: one_slot.redis.dump(one_slot.key(name)) for name in names}

    before = stored()
    done = one_slot.cli("rerun", "--run", "study")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[:3] == ["base: same", "left: same", "broken: same: it ended error again"]
    assert done.stdout.splitlines()[-1] == "10 jobs, 10 same."
    assert stored() == before
    assert not [name for name in keys(one_slot) if "rerun-" in name]


@pytest.mark.parametrize(("id", "needed"), [("deeper", ["base", "left"]), ("user", ["maker"])])
def test_one_job_is_rerun_with_those_that_it_needs(client, one_slot, id, needed):
    done = one_slot.cli("rerun", "--run", "study", id, "--json")
    assert (done.returncode, list(verdicts(done))) == (0, [*needed, id])


def test_an_archive_holds_open_formats_and_runs_with_no_queue(client, one_slot, tmp_path):
    path = tmp_path / "study.zip"
    exported = one_slot.cli("runs", "export", "study", path)
    assert (exported.returncode, exported.stderr) == (0, "")
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        jobs = {job["id"]: job for job in manifest["jobs"]}

        def table(name):
            content = io.BytesIO(archive.read(name))
            return pd.read_csv(content, index_col=0) if name.endswith(".csv") else pd.read_parquet(content)

        assert archive.read(jobs["left"]["code"]) == b"seen.append('left')\nseen"
        assert (jobs["right"]["parent"], jobs["user"]["makers"], jobs["right"]["params"]["side"]) == (
            0,
            [5],
            "right",
        )
        assert archive.read(jobs["files"]["files"]["w.bin"]["stored"]) == WEIGHTS
        prices = table(manifest["frames"][jobs["base"]["frames"]["prices"]["ref"]]["copy"])
        assert prices.close.tolist() == pytest.approx(PRICES.close.tolist())
        value = json.loads(archive.read("jobs/6/reply.json"))["value"]
        assert table(value["tail"]["file"]).close.tolist() == pytest.approx(
            (PRICES.close.tail(2) * 2).tolist()
        )
        assert json.loads(archive.read(manifest["policies"]["research"]))["scan"] is True

    done = cli("rerun", path, "--json", "--slots", 1)
    assert done.returncode == 0, done.stdout + done.stderr
    assert {id: line["verdict"] for id, line in verdicts(done).items()} == dict.fromkeys(IDS, "same")


def test_the_stored_sample_of_version_1_runs_again(one_slot):
    done = one_slot.cli("rerun", ROOT / "tests/formats/archive.v1.zip", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert list(verdicts(done)) == IDS


def test_an_appended_frame_and_one_that_shrinks_very_well_are_archived_whole(client, one_slot, tmp_path):
    client.put_frame("growing", PRICES.head(30))
    client.append_frame("growing", PRICES.tail(10))
    frames = {"prices": "growing", "zeros": pd.Series(0.0, range(30_000))}
    assert client.run("len(prices)", run="grown", frames=frames).value == 40
    assert one_slot.cli("runs", "export", "grown", tmp_path / "a.zip").returncode == 0
    members = zipfile.ZipFile(tmp_path / "a.zip").infolist()
    assert max(member.file_size / member.compress_size for member in members) < 100
    assert one_slot.cli("rerun", tmp_path / "a.zip").returncode == 0


def test_it_says_where_a_value_first_differs(client, one_slot):
    code = "import time\nt = pd.DataFrame({'a': [1.0, 2, 3], 'b': [np.nan, 5, 6]}, index=list('xyz'))\n"
    client.run(code + "t.loc['y':, 'b'] = time.time()\n{'n': 1, 't': t}", run="clock", id="late")
    client.run("1", run="clock", id="steady")
    client.run("1", run="clock", id="wrong", frames={"a": "absent"})
    done = one_slot.cli("rerun", "--run", "clock")
    first, second, *rest = done.stdout.splitlines()
    assert done.returncode == 1
    assert first.startswith("late: different: value['t'].loc['y', 'b'] was 1")
    assert second == "  No version, policy or limit has changed."
    assert rest[0] == "steady: same" and rest[-1] == "3 jobs, 1 same, 1 different, 1 skipped."
    assert one_slot.cli("rerun", "--run", "clock", "wrong").returncode == 1


def test_an_ancestor_whose_reply_has_expired_is_compared_by_its_hash(client, one_slot, tmp_path):
    for id, code in [("steady", "x = 1\n[x]"), ("clock", "import time\nx = 1\ntime.time()")]:
        first = client.submit(code, run="old", id=id, checkpoint=True, ttl_s=600)
        assert client.run("x", run="old", id=f"after-{id}", after=first).ok
        one_slot.redis.delete(one_slot.key(f"result:old:{id}"))
    assert one_slot.cli("runs", "export", "old", tmp_path / "old.zip").returncode == 0
    found = verdicts(one_slot.cli("rerun", tmp_path / "old.zip", "--json"))
    assert [line["verdict"] for line in found.values()] == ["same", "same", "different", "same"]
    assert found["clock"]["difference"]["where"] == "the value's hash"


def test_a_changed_house_library_is_named_and_an_archive_cannot_bring_its_path(server, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/house.py").write_text("FEE = 1")
    desk = {"v": 1, "extends": "research", "python_path": ["lib"], "imports": {"add": ["house"]}}
    (tmp_path / "desk.json").write_text(json.dumps(desk))
    (tmp_path / "open.json").write_text(
        json.dumps({"v": 1, "extends": "research", "imports": {"add": ["os"]}})
    )
    queue, path = Queue(server), tmp_path / "a.zip"
    with Worker(queue, "--policies", tmp_path, slots=1):
        assert queue.value("import house\nhouse.FEE", run="r", id="fee", policy="desk") == 1
        assert queue.value("import os\nos.sep", run="r", id="sep", policy="open") == "/"
    assert queue.cli("runs", "export", "r", path).stderr == ""

    refused = cli("rerun", path)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "policy desk would let jobs read" in refused.stderr and "--policies" in refused.stderr

    (tmp_path / "lib/house.py").write_text("FEE = 22")
    done = cli("rerun", path, "--policies", tmp_path / "desk.json", "--slots", 1)
    lines = done.stdout.splitlines()
    assert done.returncode == 1 and lines[0] == "fee: different: value was 1, and is now 22", done.stderr
    assert lines[1].startswith("  python_path changed from sha256:") and lines[2] == "sep: same"


def test_it_stops_with_no_worker_and_leaves_no_job(server):
    queue = Queue(server)
    with Worker(queue, slots=1):
        queue.run("1", run="r")
    done = queue.cli("rerun", "--run", "r", "--wait", 0)
    assert done.returncode == 3 and "no worker is alive" in done.stderr
    assert "in" not in keys(queue)
