"""Messages that are wrong, and ids that come twice."""

import random

import msgpack
import pandas as pd
import pytest

from harness import Worker
from harness.operations import (
    FOREVER,
    ask,
    cancel,
    dead_letters,
    holder,
    replies,
    status,
    wait_until,
    wait_until_empty,
)


@pytest.fixture
def clean(two_slots):
    ask(two_slots, "dlq", "purge")
    return two_slots


def exported(queue, letter):
    return queue.cli("dlq", "show", f"@{letter['entry']}", "--export", "-", text=False).stdout


def nested(depth):
    return {"k": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"parms": {}}, "params"),
        ({"code": None}, "`code` is required"),
        ({"params": nested(40)}, "32 levels"),
        ({"frames": {"prices": "absent"}}, 'no frame "absent"'),
        ({"frames": {"prices": "sha256:" + "0" * 64}}, "no frame"),
        ({"policy": "lax"}, "lax"),
        ({"limits": {"memory_mb": 10**6}}, "memory_mb"),
        ({"params": {"blob": b"x" * (9 << 20)}}, "8 MiB"),
    ],
)
def test_a_wrong_job_is_answered_with_the_cause_and_kept(clean, fields, cause):
    job = clean.submit(**{"code": "1", "meta": {"mine": 1}} | fields)
    reply = clean.reply(job)
    assert (reply["status"], reply["meta"], reply["attempt"]) == ("invalid", {"mine": 1}, 1)
    assert cause in reply["error"]["message"]
    ordinary = clean.run("1 / 0")
    assert reply.keys() == ordinary.keys() and reply["error"].keys() == ordinary["error"].keys()
    (letter,) = dead_letters(clean)
    assert (letter["id"], letter["iteration"]) == (reply["id"], job["iteration"])
    assert exported(clean, letter) == msgpack.packb(job)


def test_messages_that_name_no_reply_key_go_to_the_dead_letters_alone(clean):
    messages = [b"", b"\xc1\x1b[2J", b'{"run": "json"}', b"\xdd\xff\xff\xff\xff", msgpack.packb({"run": "r"})]
    clean.redis.lpush(clean.key("in"), *messages)
    wait_until(clean, dead_letters=len(messages))
    letters = dead_letters(clean)[::-1]
    assert [exported(clean, letter) for letter in letters] == messages
    assert {(letter["run"], letter["status"], letter["replayable"]) for letter in letters} == {
        (None, "invalid", False)
    }
    assert r"\xc1\x1b[2J" in clean.cli("dlq", "show", letters[1]["id"]).stdout
    assert ask(clean, "dlq", "show", letters[1]["id"])[0]["job"] is None
    assert "5 cannot be replayed" in clean.cli("dlq", "replay", "--all").stderr
    assert len(dead_letters(clean)) == len(messages)


def test_oversized_messages_among_ordinary_ones_each_end_once(clean):
    jobs = [{"run": "mixed", "iteration": 0, "code": f"{i}"} for i in range(3)]
    large = [bytes([i]) * (9 << 20) for i in (1, 2, 2)]
    small = [msgpack.packb(job) for job in jobs]
    clean.redis.lpush(clean.key("in"), large[0], small[0], small[1], large[1], large[2], small[2])
    wait_until_empty(clean)
    assert sorted(reply["value"] for reply in replies(clean, jobs[0])) == [0, 1, 2]
    letters = dead_letters(clean)[::-1]
    assert [exported(clean, letter) for letter in letters] == large
    assert "9.0 MB" in clean.cli("dlq", "show", letters[0]["id"]).stdout
    ask(clean, "dlq", "purge")
    assert not clean.redis.keys(clean.key("dead*"))


def test_every_damaged_message_ends_somehow(clean):
    chance = random.Random(2)
    whole = msgpack.packb(
        {"run": "fuzz", "iteration": 1, "code": "1", "params": {"a": [1.5]}, "meta": {"b": b"c"}}
    )
    before = sum(status(clean)["ended"].values())
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        clean.push(bytes(damaged[: chance.choice([None, chance.randrange(len(damaged))])]))
    wait_until_empty(clean)
    assert sum(status(clean)["ended"].values()) == before + 200
    for key in clean.redis.keys(clean.key("reply:fuzz:*")):
        assert all(msgpack.unpackb(packed)["status"] for packed in clean.redis.lrange(key, 0, -1))


def test_the_same_job_sent_again_neither_runs_nor_answers(clean):
    job = clean.submit("params['a']", id="same", params={"a": 1, "b": 2})
    first = clean.reply(job)
    clean.push(job)
    clean.push({"v": 1, "seed": None} | dict(reversed(job.items())) | {"params": {"b": 2, "a": 1}})
    wait_until_empty(clean)
    assert replies(clean, job) == [] and dead_letters(clean) == []

    clean.redis.delete(clean.key("result:test:same"))
    clean.push(job)
    assert clean.reply(job)["value"] == first["value"]


def test_a_different_job_with_a_used_id_is_invalid_and_leaves_the_first_alone(clean):
    pending = clean.submit(FOREVER, id="used")
    holder(clean, pending)
    clean.push(pending)
    assert "already has the id" in clean.run("2", id="used")["error"]["message"]
    assert not clean.redis.exists(clean.key("result:test:used"))
    assert clean.run("2", id="used", run="elsewhere")["value"] == 2

    cancel(clean, "test", "used")
    assert clean.run("2", id="used")["status"] == "invalid"
    assert replies(clean, pending) == [msgpack.unpackb(clean.redis.get(clean.key("result:test:used")))]


def test_the_hint_for_an_unknown_frame_names_those_that_exist(queue):
    def hint():
        return queue.run("1", frames={"prices": "spyy"})["error"]["hint"]

    with Worker(queue, slots=1):
        assert hint().startswith("This queue has no named frame.")
        for name in ("spy", "qqq"):
            queue.put_frame(name, pd.Series([1.0]))
        assert hint().startswith("The frames are: qqq, spy.")
        for number in range(29):
            queue.put_frame(f"f{number}", pd.Series([1.0]))
        assert "lists the 31 frames" in hint()
