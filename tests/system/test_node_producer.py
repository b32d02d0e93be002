"""examples/node, with its packages from npm, against a real worker."""

import base64
import json
import shutil
import subprocess

import pytest

from harness import ROOT
from harness.machine import PATIENCE_S, environment, program


@pytest.fixture(scope="module")
def produce(served, tmp_path_factory):
    node, npm = program("node"), program("npm")
    folder = tmp_path_factory.mktemp("node") / "producer"
    shutil.copytree(ROOT / "examples/node", folder, ignore=shutil.ignore_patterns("node_modules"))
    install = [npm, "install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"]
    subprocess.run(install, cwd=folder, check=True, timeout=3 * PATIENCE_S)

    def run(code, url=served.url, **fields):
        command = [node, folder / "producer.mjs", code, json.dumps(fields)]
        env = environment({"PADDOCK_REDIS": url, "PADDOCK_QUEUE": served.name})
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S)

    return run


def test_a_job_gives_its_value(produce):
    done = produce("{'total': sum(params['xs']), 'name': '日経'}", params={"xs": [1, 2, 3.5]})
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["value"] == {"total": 6.5, "name": "日経"}


def test_a_large_reply_is_joined(produce, served):
    code = "import pathlib\npathlib.Path('a.bin').write_bytes(bytes(range(256)))\n'0123456789' * 300_000"
    reply = json.loads(produce(code).stdout)
    assert b"more" in served.redis.get(served.key(f"result:{reply['run']}:{reply['id']}"))
    assert reply["value"] == "0123456789" * 300_000
    assert base64.b64decode(reply["artifacts"]["a.bin"]) == bytes(range(256))


TABLE = """
days = pd.date_range("2024-01-01", periods=2, name="date", tz="UTC")
{"prices": pd.DataFrame({"close": [1.5, None], "volume": [7, 2**60], "name": ["日経", None]}, days)}
"""


def test_a_plain_table_needs_only_msgpack(produce):
    assert json.loads(produce(TABLE, tables="plain").stdout)["value"]["prices"] == {
        "index": ["2024-01-01T00:00:00+00:00", "2024-01-02T00:00:00+00:00"],
        "columns": ["close", "volume", "name"],
        "data": [[1.5, 7, "日経"], [None, pytest.approx(2**60), None]],
    }


def test_an_arrow_table_opens_in_arrows_own_library(produce):
    pytest.importorskip("pyarrow")
    assert json.loads(produce(TABLE, tables="arrow").stdout)["value"]["prices"] == [
        {"close": 1.5, "volume": 7, "name": "日経", "date": 1704067200_000},
        {"close": None, "volume": str(2**60), "name": None, "date": 1704153600_000},
    ]
    large = json.loads(produce("pd.Series(np.arange(40_000.0))", tables="arrow").stdout)["value"]
    assert (len(large), large[-1]) == (40_000, {"value": 39_999})


def test_a_rejection_comes_with_its_events(produce):
    done = produce("x = 1\nimport socket")
    reply = json.loads(done.stdout)
    assert (done.returncode, reply["status"], reply["events"][0]["line"]) == (1, "rejected", 2)


def test_an_absent_redis_is_reported(produce, tmp_path):
    done = produce("1", url=f"unix://{tmp_path}/none")
    assert (done.returncode, done.stdout) == (3, "") and "ENOENT" in done.stderr
