"""What the queue records of each job, how long that lives, and the scripts that read and remove it."""

import json

import msgpack
import pandas as pd

from harness import ROOT, Queue, RedisServer, Worker, wait_for
from harness.operations import FOREVER, ask, cancel, holder, keys, script, wait_until_empty
from harness.records import jobs_of, restore, runs_of, steps

FOR_GOOD = {"events", "recent", "recent-code", "counters", "layout", "workers", "idle"}
HELPERS = "def double(x):\n    return 2 * x\n" + "# A long module.\n" * 1000


def put(queue, name, numbers):
    table = pd.DataFrame({"x": numbers}, pd.date_range("2024-01-01", periods=len(numbers), name="Date"))
    assert queue.cli("frame", "put", name, "-", input=table.to_csv()).returncode == 0
    return script(queue, "frame_stat", name, "")


def has_frame(queue, frame_id):
    """After the minute for which a frame outlives its last use."""
    queue.redis.zadd(queue.key("frame-expiry"), {frame_id: 1}, xx=True)
    script(queue, "frame_collect")
    return script(queue, "frame_stat", frame_id, "") is not None


def keys_of(queue, run):
    return {key for key in keys(queue) if run in key.split(":")}


def test_a_record_gives_the_job_back_as_it_was_sent(one_slot):
    frame = put(one_slot, "whole", [1, 2, 3])
    job = one_slot.submit(
        "import helpers\nhelpers.double(params['n'])",
        run="whole",
        iteration=2**60 + 1,
        frames={"p": {"ref": "whole", "until": "2024-01-02"}},
        params={"n": 21, 5: b"\x00\xff"},
        files={"a.txt": "small", "helpers.py": HELPERS, "b.bin": b"\x00", "c.txt": "c" * 999},
        limits={"wall_s": 99},
        meta={"note": "é" * 500},
    )
    reply = one_slot.reply(job)
    (found,) = jobs_of(one_slot, "whole")
    assert msgpack.unpackb(found["message"], strict_map_key=False) == job | {"id": reply["id"]}
    assert (found["iteration"], found["status"], found["recorded"]) == (2**60 + 1, "ok", True)
    assert (found["seed"], found["frame_ids"]) == (reply["provenance"]["seed"], [frame["id"]])
    assert found["reply"] == one_slot.redis.get(one_slot.key(f"result:whole:{reply['id']}"))
    assert script(one_slot, "run_job", "whole", reply["id"]) == found
    assert runs_of(one_slot, "whole")[0]["frame_bytes"] == frame["size"]


def test_provenance_has_the_params_or_else_their_hash(one_slot):
    def shown(params):
        return one_slot.run("1", params=params)["provenance"]["params"]

    assert shown(None) == {} and shown({"n": [1, 2.5]}) == {"n": [1, 2.5]}
    hashes = {shown(params) for params in [{"a": "a" * 2000}, {"a": "b" * 2000}, {"w": {20: 0.5}}]}
    assert len(hashes) == 3 and all(found.startswith("sha256:") for found in hashes)


def test_jobs_that_no_cell_finished_are_recorded_but_an_intruder_is_not(one_slot):
    holder(one_slot, one_slot.submit(FOREVER, run="odd", id="running"))
    one_slot.reply(one_slot.submit("'wrong'", run="odd", id="wrong", parms={}))
    one_slot.reply(one_slot.submit("'intruder'", run="odd", id="wrong"))
    cancel(one_slot, "odd")
    found = [(job["status"], msgpack.unpackb(job["message"])["code"]) for job in jobs_of(one_slot, "odd")]
    assert found == [("invalid", "'wrong'"), ("cancelled", FOREVER)]


def test_a_replay_takes_the_place_of_the_first_try(one_slot):
    job = one_slot.submit("len(np.empty(2**25))", run="twice", id="large", limits={"memory_mb": 64})
    one_slot.reply(job)
    first = script(one_slot, "run_jobs", "twice", "", 9, 0, 0)
    ask(one_slot, "dlq", "replay", "large", "--limit", "memory_mb=512")
    one_slot.reply(job)
    (later,) = script(one_slot, "run_jobs", "twice", first["last"], 9, 0, 0)["jobs"]
    assert (later["status"], later["limits"]) == ("ok", {"memory_mb": 512})
    assert [job["entry"] for job in jobs_of(one_slot, "twice")] == [later["entry"]]
    assert runs_of(one_slot, "twice")[0]["jobs"] == 1


def test_each_text_is_stored_once_and_pages_miss_nothing(one_slot):
    code = "params['n']\n" + "# A long script.\n" * 1000
    for n in range(40):
        one_slot.submit(code, run="sweep", params={"n": n}, files={"helpers.py": HELPERS, "n.txt": str(n)})
    wait_until_empty(one_slot)
    stored = one_slot.redis.hvals(one_slot.key("record-index:sweep"))
    assert [sum(text.encode() in value for value in stored) for text in (code, HELPERS)] == [1, 1]
    found = jobs_of(one_slot, "sweep", page=7)
    assert [msgpack.unpackb(job["message"])["params"]["n"] for job in found] == list(range(40))
    (run,) = runs_of(one_slot, "swee")
    assert run["jobs"] == 40 and 40 * 1000 + 34_000 < run["bytes"] < 40 * 2000 + 34_000


def test_runs_are_listed_latest_first_in_pages(one_slot):
    for n in [0, 1, 2, 3, 4, 1]:
        one_slot.run("1", run=f"page{n}")
    assert [run["run"] for run in runs_of(one_slot, "page", page=2)] == [f"page{n}" for n in (1, 4, 3, 2, 0)]


def test_a_frame_lives_as_long_as_a_reply_that_used_it_and_then_nothing_is_left(one_slot):
    old = put(one_slot, "daily", [7])["id"]
    one_slot.run("int(p.x.sum())", run="brief", frames={"p": "daily"}, ttl_s=1, id="first")
    one_slot.run("p * 2", run="brief", frames={"p": "daily"}, ttl_s=1000, id="second", keep="twice")
    put(one_slot, "daily", [8])
    wait_for(lambda: runs_of(one_slot, "brief")[0]["jobs"] == 1, "the first record to be pruned")
    assert [job["id"] for job in jobs_of(one_slot, "brief")] == ["second"] and has_frame(one_slot, old)

    kept = jobs_of(one_slot, "brief")[0]["kept"]
    expire(one_slot, "brief", "second")
    for key in keys_of(one_slot, "brief"):
        if key.startswith(("reply:", "kept:")):
            one_slot.redis.delete(one_slot.key(key))
    wait_for(lambda: not keys_of(one_slot, "brief"), "the run to go")
    assert not has_frame(one_slot, old) and not has_frame(one_slot, kept) and not runs_of(one_slot, "brief")


def expire(queue, run, *names):
    """Stands in for the wait until those replies expire and the run is due to be pruned."""
    queue.redis.delete(
        *(queue.key(f"{kind}:{run}:{name}") for name in names for kind in ("result", "digest"))
    )
    queue.redis.hset(queue.key(f"record-index:{run}"), ":least_ttl_s", 0)
    queue.redis.zadd(queue.key("record-due"), {run: 1})
    wait_for(lambda: queue.redis.zscore(queue.key("record-due"), run) != 1, "a worker to prune the run")


def stored_ids(queue, run):
    return [fields[b"id"].decode() for _, fields in queue.redis.xrange(queue.key(f"record:{run}"))]


def test_ancestors_stay_while_a_later_job_or_a_dead_letter_needs_them(one_slot):
    one_slot.run("pd.Series([1])", run="family", id="maker", keep="made")
    one_slot.run("1", run="family", id="a", checkpoint=True, frames={"s": "made"})
    one_slot.run("2", run="family", id="b", checkpoint=True, after="a")
    one_slot.run("3", run="family", id="side", after="a")
    one_slot.run("1 / 0", run="family", id="c", after="b", dead_letter="all")
    expire(one_slot, "family", "maker", "a", "b", "side")
    assert stored_ids(one_slot, "family") == ["maker", "a", "b", "c"]
    assert [job["id"] for job in jobs_of(one_slot, "family")] == ["c"]
    maker, a, b, c = jobs_of(one_slot, "family", ancestors=True)
    assert a["makers"] == [{"run": "family", "entry": maker["entry"], "id": "maker"}]
    assert (b["parent"], c["parent"], c["depth"], b["current"]) == (a["entry"], b["entry"], 2, False)

    # The id is free again, and the chain still knows its own first step.
    one_slot.run("'another'", run="family", id="a")
    assert [job["entry"] for job in script(one_slot, "record_chain", "family", b["entry"])] == [
        b["entry"],
        a["entry"],
    ]
    expire(one_slot, "family", "a", "c")
    assert stored_ids(one_slot, "family") == ["maker", "a", "b"]
    assert one_slot.redis.ttl(one_slot.key("record:family")) == -1
    ask(one_slot, "dlq", "purge", "--run", "family")
    wait_for(
        lambda: not any(key.startswith("record") for key in keys_of(one_slot, "family")), "the records to go"
    )


def test_a_run_can_be_given_a_longer_life(one_slot):
    reply = one_slot.run("'x' * 2_000_000", run="longer", ttl_s=500)
    one_slot.submit("pd.Series([3])", run="longer", keep="s", ttl_s=500)
    one_slot.run("1", run="longer-not", ttl_s=500)
    assert steps(one_slot, "run_extend", "longer", 9000) == 2
    steps(one_slot, "run_extend", "longer", 5)
    extended = [
        one_slot.key(key) for key in keys_of(one_slot, "longer") if not key.startswith("record-frames")
    ]
    assert len(extended) > 6 and all(
        8900 < one_slot.redis.ttl(key) < 9010 for key in extended + reply["more"]
    )
    assert all(one_slot.redis.ttl(one_slot.key(key)) < 510 for key in keys_of(one_slot, "longer-not"))


def test_removing_a_run_frees_all_of_it_even_in_a_full_redis():
    with RedisServer() as server:
        queue = Queue(server)
        with Worker(queue, slots=1):
            put(queue, "shared", [1])
            queue.run("1", run="stays", frames={"p": "shared"})
            before = keys(queue)
            queue.submit("'x' * 3_000_000", run="goes", frames={"p": "shared"})
            queue.submit("pd.Series(np.arange(400_000))", run="goes", keep="large", id="a", checkpoint=True)
            queue.submit("1 / 0", run="goes", after="a", dead_letter="all")
            wait_until_empty(queue)
            holder(queue, queue.submit(FOREVER, run="goes", id="last"))
            assert script(queue, "run_remove", "goes", "") == {"pending": 1}
            cancel(queue, "goes")
            queue.redis.config_set("maxmemory", 1)
            assert steps(queue, "run_remove", "goes") == 4
            queue.redis.config_set("maxmemory", 0)
            assert {
                key
                for key in keys(queue) - before - FOR_GOOD
                if not key.startswith(("wake:", "holdings:", "lanes"))
            } == set()
            assert [run["run"] for run in runs_of(queue)] == ["stays"]


def test_runs_that_the_release_stored_open_and_say_that_they_have_no_record(queue):
    sample = ROOT / "tests/formats/queue.v1.json"
    restore(queue, sample)
    ended = {name.split(":")[2] for name in json.loads(sample.read_text()) if name.startswith("result:")}
    for name in ended:
        queue.redis.expire(queue.key(f"result:test:{name}"), 500)
    found = jobs_of(queue, "test")
    assert {job["id"] for job in found} == ended and [run["jobs"] for run in runs_of(queue)] == [len(ended)]
    for job in found:
        reply = msgpack.unpackb(job["reply"])
        assert (job["recorded"], job["message"], job["ended_ms"]) == (False, None, None)
        assert (job["status"], job["iteration"]) == (reply["status"], reply["iteration"])


def test_the_record_adds_little_to_a_point_of_a_sweep(one_slot):
    put(one_slot, "spy", [1])
    code = "params['fast'] / 7\n" + "# A backtest.\n" * 100
    flags = ["--run", "points", "--frame", "prices=spy", "--grid", "fast=1..600", "--json"]
    assert one_slot.cli("sweep", "-", *flags, input=code).returncode == 0
    recorded = [one_slot.key(key) for key in keys_of(one_slot, "points") if key.startswith("record")]
    assert 100 < sum(one_slot.redis.memory_usage(key, samples=0) for key in recorded) / 600 < 300
