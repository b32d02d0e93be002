"""Dead letters, and `paddock dlq`."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest

from harness import Queue, Worker
from harness.operations import (
    FOREVER,
    ask,
    dead_letters,
    replies,
    status,
    wait_until,
    wait_until_empty,
)

CAP = 1200
MORE_MEMORY = ("--limit", "memory_mb=512")


@pytest.fixture(scope="module")
def worked(server):
    queue = Queue(server)
    with Worker(queue, "--dead-letter-cap", CAP) as queue.worker:
        yield queue


@pytest.fixture
def dlq(worked):
    yield worked
    wait_until_empty(worked)
    ask(worked, "dlq", "purge")
    assert not worked.redis.keys(worked.key("dead*"))
    assert worked.redis.hget(worked.key("counters"), "dead_bytes") in (b"0", None)


def limited(queue, code, limits, **fields):
    job = queue.submit(code, limits=limits, **fields)
    reply = queue.reply(job)
    assert reply["status"] == "limit"
    return job, reply


def too_slow(queue, code=FOREVER, **fields):
    return limited(queue, code, {"wall_s": 0.1}, **fields)


def too_large(queue, code="'fitted'", **fields):
    """Unlike a job that sleeps a little too long, it ends the same however late its worker looks."""
    return limited(queue, f"np.empty(2**25)\n{code}", {"memory_mb": 64}, **fields)


def refusal(queue, *words):
    done = queue.cli("dlq", *words)
    assert done.returncode == 2, done.stdout
    return done.stderr


@pytest.mark.parametrize(
    ("mode", "kept"),
    [(None, {"limit", "invalid"}), ("all", {"limit", "invalid", "error", "rejected"}), ("none", set())],
)
def test_the_job_chooses_which_endings_are_kept(dlq, mode, kept):
    too_slow(dlq, dead_letter=mode)
    for code in ("1", "1 / 0", "import os", 5):
        dlq.run(code, dead_letter=mode)
    assert {letter["status"] for letter in dead_letters(dlq)} == kept


def test_a_letter_holds_the_bytes_the_reply_and_the_attempts(dlq):
    job, reply = too_slow(dlq, "print('\\x1b[2Jbefore')\n" + FOREVER, id="shown", iteration=2**63 - 1)
    (letter,) = ask(dlq, "dlq", "show", "shown")
    assert (letter["v"], letter["iteration"], letter["job"], letter["reply"]) == (1, 2**63 - 1, job, reply)
    assert base64.b64decode(letter["message"]) == msgpack.packb(job)
    assert [(a["attempt"], a["ending"], a["worker"]) for a in letter["history"]] == [
        (1, "limit", reply["provenance"]["worker"])
    ]
    shown = dlq.cli("dlq", "show", "shown").stdout
    assert "time.sleep(250)" in shown and "\x1b" not in shown
    assert all("shown" in dlq.cli("dlq", word).stdout for word in ("list", "ls"))


def test_a_replay_has_the_same_frames_and_seed_and_may_change_limits(dlq):
    dlq.run("pd.Series([1, 2])", keep="data")
    code = "[int(s.sum()), float(np.random.rand())]"
    job, first = too_large(dlq, code, id="again", frames={"s": "data"})
    dlq.run("pd.Series([50])", keep="data")

    assert "allows at most 300" in refusal(dlq, "replay", "again", "--limit", "wall_s=301")
    ask(dlq, "dlq", "replay", "again", "--limit", "cpu_s=20")
    assert dlq.reply(job)["status"] == "limit"
    (promised,) = ask(dlq, "dlq", "replay", "again", *MORE_MEMORY)
    reply = dlq.reply(job)
    assert (reply["attempt"], reply["replay"]) == (promised["attempt"], promised["replay"]) == (3, 2)
    assert reply["value"] == [3, dlq.value("float(np.random.rand())", seed=first["provenance"]["seed"])]
    assert msgpack.unpackb(dlq.redis.get(dlq.key("result:test:again"))) == reply
    assert dead_letters(dlq) == []


def test_many_who_replay_at_once_run_it_once(dlq):
    job, _ = too_large(dlq, id="raced")
    with ThreadPoolExecutor(6) as pool:
        tries = list(pool.map(lambda _: dlq.cli("dlq", "replay", "raced", *MORE_MEMORY), range(6)))
    assert sorted(done.returncode for done in tries) == [0, 2, 2, 2, 2, 2]
    wait_until_empty(dlq)
    assert [reply["status"] for reply in replies(dlq, job)] == ["ok"]


def test_a_job_that_lacked_its_frame_can_be_replayed_once_that_exists(dlq):
    job = dlq.submit("len(s)", id="early", frames={"s": "late"})
    assert dlq.reply(job)["status"] == "invalid"
    assert 'no frame "late"' in refusal(dlq, "replay", "early")
    dlq.run("pd.Series([1, 2])", keep="late")
    ask(dlq, "dlq", "replay", "early")
    reply = dlq.reply(job)
    assert (reply["value"], reply["attempt"]) == (2, 2)


def test_a_reply_key_of_the_wrong_type_makes_a_letter_of_the_job(dlq):
    job = {"run": "blocked", "iteration": 0, "id": "x", "code": "42", "dead_letter": "none"}
    dlq.redis.set(dlq.reply_key(job), "someone's text")
    dlq.push(job)
    wait_until(dlq, dead_letters=1)
    (letter,) = ask(dlq, "dlq", "show", "x")
    assert letter["reply"]["value"] == 42 and "holds a string" in letter["reason"]
    assert dlq.redis.getdel(dlq.reply_key(job)) == b"someone's text"
    ask(dlq, "dlq", "replay", "x")
    assert dlq.reply(job)["value"] == 42


def test_an_id_that_several_letters_share(dlq):
    job, _ = too_large(dlq, run="a", id="shared")
    too_slow(dlq, run="b", id="shared")
    assert dlq.run("'another job'", run="a", id="shared")["status"] == "invalid"
    assert "--run" in refusal(dlq, "show", "shared")
    assert "no dead letter" in refusal(dlq, "purge", "shared", "mistyped", "--run", "b")
    assert len(dead_letters(dlq)) == 3

    ask(dlq, "dlq", "replay", "shared", "--run", "a", *MORE_MEMORY)
    assert dlq.reply(job)["value"] == "fitted"
    assert ask(dlq, "dlq", "purge", "shared", "--run", "b") == [{"purged": 1}]
    assert "different job" in refusal(dlq, "replay", "shared")


def flood(queue, runs):
    messages = [msgpack.packb({"run": run, "iteration": i, "code": 5}) for i, run in enumerate(runs)]
    queue.redis.lpush(queue.key("in"), *messages)
    wait_until_empty(queue)


def test_filters_and_pages(dlq):
    flood(dlq, ["rare", *["common"] * 1100, "rare"])
    time.sleep(1)
    too_slow(dlq, run="rare")
    assert [letter["iteration"] for letter in dead_letters(dlq, "--run", "rare", "--status", "invalid")] == [
        1101,
        0,
    ]
    assert len(dead_letters(dlq, "--older-than", "1s", "--status", "invalid")) == 1102
    assert dead_letters(dlq, "--newer-than", "1s", "--status", "invalid") == []
    assert dead_letters(dlq, "--older-than", "1h") == []
    assert len(dead_letters(dlq, "--newer-than", "1h")) == 1103

    first = dlq.cli("dlq", "list")
    assert len(first.stdout.splitlines()) == 51
    mark = first.stderr.split("--before ")[1].split()[0]
    assert dead_letters(dlq, "--before", mark, "--count", 700) == dead_letters(dlq)[50:750]
    assert ask(dlq, "dlq", "purge", "--run", "common") == [{"purged": 1100}]
    assert len(dead_letters(dlq)) == 3


def test_a_full_queue_drops_its_oldest_and_says_so_everywhere(dlq):
    flood(dlq, ["full"] * (CAP + 5))
    assert [letter["iteration"] for letter in dead_letters(dlq)] == list(range(CAP + 4, 4, -1))
    assert status(dlq)["dead_dropped"] == 5
    assert "5 older ones were dropped" in dlq.cli("status").stdout
    assert "dropped its 5 oldest" in dlq.cli("dlq", "list", "--json").stderr
    dlq.worker.wait_for_log("dlq.full")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "list, show, replay or purge"),
        (["replay"], "either ids or --all"),
        (["show", "nobody"], "no dead letter"),
        (["show", "@999999"], "no dead letter"),
        (["show", "@x"], "no entry"),
        (["list", "--status", "dead"], '"crashed"'),
        (["purge", "--older-than", "7 weeks"], "an age such as"),
        (["purge", "--count", "1"], "--count is for `dlq list`"),
        (["replay", "--all", "--limit", "wall=3"], "wall_s"),
    ],
)
def test_wrong_usage_is_named(queue, words, complaint):
    assert complaint in refusal(queue, *words)
