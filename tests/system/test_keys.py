"""What a queue leaves in Redis, held against schemas/keys.md, and how long frames live."""

import hashlib
import re

import msgpack
import pandas as pd
import pytest

from harness import ROOT, Queue, Worker, wait_for
from harness.operations import FOREVER, ask, cancel, holder, keys, script, wait_until, wait_until_empty
from paddock.codec import layout

ROW = re.compile(r"^\| `([^`]+)` \| (list|string|stream|hash|zset|set) \|", re.M)
DOCUMENTED = dict(ROW.findall((ROOT / "schemas" / "keys.md").read_text()))
FOR_GOOD = {"events", "recent", "counters", "layout"}


@pytest.fixture(scope="module")
def worked(server):
    queue = Queue(server)
    with Worker(queue, "--lease", 3, slots=1):
        yield queue


def documented_type(key):
    matching = (kind for name, kind in DOCUMENTED.items() if re.fullmatch(re.sub(r"<\w+>", ".+", name), key))
    return next(matching, None)


def pass_the_holds(queue):
    """Stands in for the minutes that frames are held."""
    for frame_id in queue.redis.zrange(queue.key("frame-expiry"), 0, -1):
        queue.redis.zadd(queue.key("frame-expiry"), {frame_id: 1}, xx=True)
    wait_for(lambda: "frame-expiry" not in keys(queue), "a worker to collect frames")


def put(queue, name, numbers):
    """Stores a frame as schemas/keys.md tells a client to."""
    data = b"".join(layout.encode(pd.Series(numbers)))
    frame_id = "sha256:" + hashlib.sha256(data).hexdigest()
    if found := script(queue, "frame_put", frame_id, name, 0):
        return found
    upload = hashlib.md5(data).hexdigest()
    assert script(queue, "frame_put", frame_id, name, 0, upload, 1, len(data), b"\x80") is None
    queue.redis.set(queue.key(f"chunk:{upload}:0"), data, ex=600)
    return script(queue, "frame_put", frame_id, name, 0, upload, 1, len(data), b"\x80")


def test_the_scripts_name_no_key_that_the_page_lacks():
    sources = "".join(path.read_text() for path in (ROOT / "queue" / "lua").rglob("*.lua"))
    used = set(re.findall(r"prefix \.\. '([a-z-]+)", sources))
    assert len(used) > 20 and used <= {name.split(":")[0] for name in DOCUMENTED} | {"absent"}


def test_every_key_is_documented_and_all_but_the_capped_ones_go(queue):
    with Worker(queue, "--lease", 3, slots=1):
        put(queue, "named", [1])
        for code, fields in [
            ("'x' * 2_000_000", {}),
            ("import os", {"dead_letter": "all", "frames": {"s": "named"}}),
            ("pd.Series([2])", {"keep": "kept"}),
        ]:
            queue.submit(code, ttl_s=500, **fields)
        holder(queue, queue.submit(FOREVER, id="running", ttl_s=500))
        queue.submit("1", ttl_s=500, frames={"s": "named"})
        wait_until(queue, waiting=1)

        found = {key: queue.redis.type(queue.key(key)).decode() for key in keys(queue)}
        assert len(found) > 20
        assert all(kind in (documented_type(key), "none") for key, kind in found.items()), found

        cancel(queue, "test")
        ask(queue, "dlq", "purge")
        assert script(queue, "frame_remove", "named") is True
        pass_the_holds(queue)
    lives = {key: queue.redis.ttl(queue.key(key)) for key in keys(queue)}
    lasting = {key for key, seconds in lives.items() if not 400 < seconds <= 502}
    # Frames, and the lists that keep them, go when a worker prunes the records. test_record.py sees to that.
    pruned = ("recorded", "record-due", "record-frames:", "frame:", "chunk:")
    assert {key for key in lasting if not key.startswith(pruned)} == FOR_GOOD, lives


def test_a_reply_key_lives_as_long_as_its_longest_lived_reply(worked):
    for ttl_s, expected in [(500, 500), (5000, 5000), (50, 5000)]:
        job = worked.submit("1", run="lives", iteration=0, id=f"t{ttl_s}", ttl_s=ttl_s)
        wait_until_empty(worked)
        assert expected - 40 < worked.redis.ttl(worked.reply_key(job)) <= expected
        assert ttl_s - 40 < worked.redis.ttl(worked.key(f"result:lives:t{ttl_s}")) <= ttl_s


def test_only_the_largest_fields_go_to_more_and_they_live_as_long_as_the_reply(worked):
    job = worked.submit("print('small')\n'é' * 2_000_000", ttl_s=5000)
    packed = worked.raw_reply(job)
    reply = msgpack.unpackb(packed)
    assert "value" not in reply and reply["stdout"] == "small\n"
    assert all(4900 < worked.redis.ttl(key) <= 5000 for key in reply["more"])
    assert msgpack.unpackb(b"".join(worked.redis.mget(reply["more"]))) == {"value": "é" * 2_000_000}


def test_more_begins_just_where_a_reply_would_pass_256_kib(worked):
    def packed(size):
        return worked.raw_reply(worked.submit(f"'x' * {size}", run="edge", iteration=0, seed=1))

    room = 256 * 1024 - len(packed(200_000)) + 200_000
    assert len(packed(room)) == 256 * 1024
    assert "more" in msgpack.unpackb(packed(room + 1))


def test_waiting_jobs_and_dead_letters_keep_the_version_that_they_named(worked):
    def exists(frame):
        return script(worked, "frame_stat", frame["id"], "") is not None

    for_letter = put(worked, "prices", [1])
    letter = worked.submit("1 / 0", id="letter", frames={"s": "prices"}, dead_letter="all", run="v", ttl_s=1)
    worked.reply(letter)
    for_job = put(worked, "prices", [2])
    holder(worked, worked.submit(FOREVER, id="gate"))
    job = worked.submit("int(s.sum())", frames={"s": "prices"}, run="v", ttl_s=2)
    wait_until(worked, waiting=1)
    unused = put(worked, "prices", [3])
    newest = put(worked, "prices", [4])
    assert [frame["version"] for frame in (for_letter, for_job, unused, newest)] == [1, 2, 3, 4]

    pass_the_holds(worked)
    assert [exists(frame) for frame in (for_letter, for_job, unused, newest)] == [True, True, False, True]
    cancel(worked, "test", "gate")
    assert worked.reply(job)["value"] == 2
    ask(worked, "dlq", "purge")
    wait_for(lambda: "record-frames:v" not in keys(worked), "the jobs' records to expire")
    pass_the_holds(worked)
    assert [exists(frame) for frame in (for_letter, for_job, newest)] == [False, False, True]
    assert {key for key in keys(worked) if key.startswith(f"chunk:{unused['upload']}")} == set()


def test_two_names_share_one_copy_until_both_are_removed(queue):
    first, second = put(queue, "a", [1]), put(queue, "b", [1])
    assert first["upload"] == second["upload"]
    script(queue, "frame_remove", "a")
    assert (
        script(queue, "frame_list") == ["b"]
        and queue.redis.ttl(queue.key(f"chunk:{first['upload']}:0")) == -1
    )
    assert script(queue, "frame_remove", "a") is False
    script(queue, "frame_remove", "b")
    assert keys(queue) == {"layout"}


@pytest.mark.parametrize("collector", ["worker", "command"])
def test_a_frame_of_many_chunks_is_freed_in_steps(queue, worked, collector):
    owner = worked if collector == "worker" else queue
    owner.redis.mset({owner.key(f"chunk:many:{index}"): "x" for index in range(1000)})
    script(owner, "frame_put", "sha256:" + "1" * 64, "large", 0, "many", 1000, 1000, b"\x80")
    if collector == "worker":
        script(owner, "frame_remove", "large")
    else:
        assert owner.cli("frame", "rm", "large").returncode == 0
    wait_for(
        lambda: not any(key.startswith(("chunk:many", "garbage")) for key in keys(owner)), "it to go", 10
    )


def test_a_kept_name_is_the_runs_own_and_records_its_maker(worked):
    put(worked, "shadowed", [1])
    maker = worked.submit("pd.Series([20])", run="keeper", id="maker", keep="shadowed", ttl_s=5000)
    kept = worked.reply(maker)["kept"]
    assert worked.value("int(s.sum())", run="keeper", frames={"s": "shadowed"}) == 20
    assert worked.value("int(s.sum())", run="stranger", frames={"s": "shadowed"}) == 1
    found = script(worked, "frame_stat", "shadowed", "keeper")
    assert found["id"] == kept
    assert found["made_by"] == {"id": "maker", "run": "keeper", "iteration": maker["iteration"]}
    pass_the_holds(worked)
    assert script(worked, "frame_stat", kept, "") is not None
