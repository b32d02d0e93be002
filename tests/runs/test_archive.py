"""Damaged and hostile archives, made here from the stored sample."""

import contextlib
import hashlib
import json
import pickle
import random
import stat
import struct
import zipfile

import pytest

from harness import ROOT, cli
from paddock._cli.runs import archive, policies

SAMPLE = ROOT / "tests/formats/archive.v1.zip"


def rewritten(path, change):
    """`change` edits the manifest and the members. A member that it sets gets a hash that fits."""
    with zipfile.ZipFile(SAMPLE) as sample:
        original = {name: sample.read(name) for name in sample.namelist()}
    manifest = json.loads(original.pop("manifest.json"))
    members = dict(original)
    change(manifest, members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name, content in members.items():
            if content != original.get(name) and isinstance(name, str):
                manifest["members"][name] = f"sha256:{hashlib.sha256(content).hexdigest()}"
            target.writestr(name, content)
        target.writestr("manifest.json", json.dumps(manifest))
    return path


def refusal(path):
    with pytest.raises(archive.Refused) as caught, archive.open_archive(path):
        pass
    return str(caught.value)


def member(name, **attributes):
    made = zipfile.ZipInfo(name)
    for key, value in attributes.items():
        setattr(made, key, value)
    return made


def first_layout(manifest):
    return next(iter(manifest["frames"].values()))["layout"]


CHANGES = {
    "may lead outside": lambda m, files: files.update({"../up": b""}),
    "'/absolute' has a path": lambda m, files: files.update({member("/absolute"): b""}),
    "'a\\\\..\\\\b' has a path": lambda m, files: files.update({"a\\..\\b": b""}),
    "is a link": lambda m, files: files.update({member("link", external_attr=stat.S_IFLNK << 16): b".."}),
    "another method": lambda m, files: files.update({member("x", compress_type=zipfile.ZIP_BZIP2): b""}),
    "would unpack to": lambda m, files: files.update({"bomb": bytes(100 << 20)}),
    "does not match its hash": lambda m, files: m["members"].update({m["jobs"][0]["code"]: "sha256:00"}),
    "lacks its member": lambda m, files: files.pop(first_layout(m)),
    "has no hash for": lambda m, files: m["members"].pop(m["jobs"][0]["code"]),
    "is no frame": lambda m, files: files.update({first_layout(m): pickle.dumps([1])}),
    "not a msgpack map": lambda m, files: files.update({"jobs/0/reply.msgpack": pickle.dumps({"a": 1})[2:]}),
    "version 2, and this paddock reads version 1": lambda m, files: m.update(v=2),
    "needs a job that is not before it": lambda m, files: m["jobs"][0].update(parent=1),
    "wrong `seed`": lambda m, files: m["jobs"][0].update(seed="1"),
    "wrong `reply`": lambda m, files: m["jobs"][1].update(reply="jobs/0/reply.msgpack"),
    "the frame 'spy', which the archive lacks": lambda m, files: m["jobs"][0]["frames"]["prices"].update(
        ref="spy"
    ),
    "a policy's name must be": lambda m, files: m["policies"].update({"../p": "policies/research.json"}),
    "'jobs' is missing": lambda m, files: m.pop("jobs"),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_an_archive_is_refused_with_the_cause(cause, tmp_path):
    assert cause in refusal(rewritten(tmp_path / "a.zip", CHANGES[cause]))


def test_an_archive_that_was_zipped_again_opens(tmp_path):
    path = rewritten(
        tmp_path / "a.zip", lambda m, files: files.update({member("jobs/"): b"", member(".DS_Store"): b"x"})
    )
    with archive.open_archive(path) as opened:
        assert len(opened.jobs) == 10


def test_a_member_that_understates_its_size_is_not_unpacked_past_it(tmp_path):
    path = rewritten(tmp_path / "a.zip", lambda m, files: files.update({"bomb": bytes(1_234_567)}))
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 1_234_567), struct.pack("<I", 10)))
    assert "'bomb' is damaged" in refusal(path)


def test_damage_anywhere_is_refused_or_changes_nothing(tmp_path):
    whole, path, dice = SAMPLE.read_bytes(), tmp_path / "a.zip", random.Random(1)
    with archive.open_archive(SAMPLE) as opened:
        jobs = opened.jobs
    for place in dice.sample(range(len(whole)), 100):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << dice.randrange(8)]) + whole[place + 1 :])
        with contextlib.suppress(archive.Refused), archive.open_archive(path) as opened:
            assert opened.jobs == jobs
    path.write_bytes(whole[:-100])
    assert "cut short" in refusal(path)


def test_a_policy_brings_only_its_rules(tmp_path):
    document = {
        "imports": ["os"],
        "preload": ["this"],
        "extends": "desk",
        "scratch_mb": 1e9,
        "limits": {"cpu_s": 1e9},
    }
    (written,) = policies.write_missing({"theirs": document}, {}, [], tmp_path)
    assert json.loads(written.read_text()) == {
        "v": 1,
        "name": "theirs",
        "extends": "research",
        "imports": ["os"],
    }


@pytest.mark.parametrize("kind", ["path", "policy"])
def test_the_command_refuses_and_writes_nothing(kind, tmp_path):
    def change(manifest, files):
        if kind == "path":
            files[member(str(tmp_path / "planted"))] = files["../planted"] = b"x"
        else:
            policy = json.loads(files["policies/research.json"]) | {"read_paths": [str(tmp_path)]}
            files["policies/research.json"] = json.dumps(policy).encode()

    (work := tmp_path / "work").mkdir()
    done = cli("rerun", rewritten(work / "a.zip", change), cwd=work, env={"TMPDIR": str(work)})
    assert (done.returncode, done.stdout) == (2, "")
    assert ("may lead outside" if kind == "path" else "would let jobs read") in done.stderr
    assert sorted(tmp_path.rglob("*")) == [work, work / "a.zip"]
