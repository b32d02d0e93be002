"""What version 1 stored must open in every later release. record.py made the samples."""

import hashlib
import json
from pathlib import Path

import msgpack
import pytest

from harness import Queue, Worker
from harness.operations import ask, replies, status, wait_until_empty
from harness.records import as_bytes, jobs_of, restore
from paddock.codec import layout, values

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def restored(server):
    queue = Queue(server)
    restore(queue, HERE / "queue.v1.json")
    assert status(queue)["runs"] == [{"run": "test", "waiting": 1, "running": 1}]
    with Worker(queue, "--lease", 1):
        wait_until_empty(queue)
        yield queue


def answers(queue, iteration):
    found = replies(queue, {"run": "test", "iteration": iteration})
    return [(reply["id"], reply["value"], reply["attempt"], reply["provenance"]["seed"]) for reply in found]


def test_queued_jobs_run_on_their_stored_frame(restored):
    assert answers(restored, 2) == [("running", 16.0, 2, 7)]
    assert answers(restored, 3) == [("waiting", 16.0, 1, 7)]


def test_a_dead_letter_is_shown_and_replayed(restored):
    (letter,) = ask(restored, "dlq", "show", "dead")
    assert (letter["v"], letter["status"], letter["job"]["limits"]) == (1, "limit", {"wall_s": 0.1})
    assert [attempt["ending"] for attempt in letter["history"]] == ["limit"]
    ask(restored, "dlq", "replay", "dead", "--limit", "wall_s=60")
    wait_until_empty(restored)
    assert answers(restored, 1) == [("dead", 16.0, 2, 7)]


def test_a_job_is_still_known_by_its_stored_digest(restored):
    message = json.loads((HERE / "queue.v1.json").read_text())["job:test:waiting"]["hash"]["message"]
    restored.push(as_bytes(message))
    wait_until_empty(restored)
    assert len(answers(restored, 3)) == 1


def test_a_reply_opens_and_todays_replies_have_all_its_fields(restored):
    reply = values.unpack((HERE / "reply.v1.msgpack").read_bytes())
    assert (reply["v"], reply["status"], reply["stdout"], reply["meta"]) == (1, "ok", "made\n", {"n": 1})
    assert reply["value"]["Close"].tolist() == [1.5, 2.5, 4.0]
    today = restored.run("1", run="today")
    assert reply.keys() <= today.keys()
    assert all(reply[part].keys() <= today[part].keys() for part in ("usage", "provenance"))


def test_a_frame_opens_and_has_the_id_that_it_was_kept_under():
    data = (HERE / "frame.v1.pdkf").read_bytes()
    frame = layout.decode(data)
    assert frame["Close"].tolist() == [1.5, 2.5, 4.0] and str(frame.index[-1]) == "2024-01-03 00:00:00+00:00"
    assert msgpack.unpackb((HERE / "reply.v1.msgpack").read_bytes())["kept"] == (
        "sha256:" + hashlib.sha256(data).hexdigest()
    )


def test_stored_records_are_read_and_their_chain_is_replayed(queue):
    restore(queue, HERE / "records.v1.json")
    maker, first, second = jobs_of(queue, "test")
    assert msgpack.unpackb(first["message"])["params"] == {"times": 2}
    assert (first["seed"], first["frame_ids"], first["makers"][0]["entry"]) == (
        7,
        [maker["kept"]],
        maker["entry"],
    )
    assert (second["parent"], second["policy"]) == (first["entry"], "strict")
    with Worker(queue, "--lease", 1):
        assert queue.reply({"run": "test", "iteration": 4})["value"] == 34
