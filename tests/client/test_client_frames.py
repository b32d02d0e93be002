"""Frames through the Python client."""

import numpy as np
import pandas as pd
import pytest

import paddock
from harness import Queue, RedisServer
from harness.machine import PATIENCE_S


def prices(rows=10):
    return pd.DataFrame(
        {"Close": np.arange(float(rows))}, pd.date_range("2024-01-01", periods=rows, freq="min")
    )


def chunks(queue):
    return set(queue.redis.scan_iter(queue.key("chunk:*")))


def test_a_frame_of_several_chunks_comes_back_equal_and_writable(unserved, queue):
    frame, steps = prices(200_000), []
    id = unserved.put_frame("spy", frame, progress=lambda done, total: steps.append((done, total)))
    assert len(chunks(queue)) == len(steps) == 4
    assert steps[-1][0] == steps[-1][1] == unserved.frame_info("spy").size
    for ref in ("spy", id):
        fetched = unserved.get_frame(ref)
        pd.testing.assert_frame_equal(fetched, frame, check_freq=False)
        fetched.iloc[0, 0] = 5


def test_names_have_versions_and_can_be_removed(unserved):
    first = unserved.put_frame("b", prices(3))
    second = unserved.put_frame("b", prices(4))
    assert unserved.put_frame("a", prices(3)) == first != second
    listed = [(info.name, info.id, info.version, info.summary["rows"]) for info in unserved.list_frames()]
    assert listed == [("a", first, 1, 3), ("b", second, 2, 4)]
    unserved.remove_frame("b")
    for call in (unserved.get_frame, unserved.frame_info, unserved.remove_frame):
        with pytest.raises(paddock.NotFound, match="no frame 'b'"):
            call("b")


def test_frames_given_to_jobs_are_uploaded_once_and_again_when_changed(unserved, queue):
    frame = prices()
    unserved.submit("1", frames={"a": frame, "b": {"ref": frame, "until": "2024-01-01"}})
    stored = chunks(queue)
    unserved.submit("2", frames={"a": frame.copy()})
    assert len(stored) == 1 and chunks(queue) == stored
    frame.iloc[0, 0] = 9
    unserved.submit("3", frames={"a": frame})
    assert len(chunks(queue)) == 2


def test_jobs_see_names_dataframes_and_windows(client):
    frame = prices()
    client.put_frame("client-spy", frame)
    window = {"ref": frame, "until": pd.Timestamp("2024-01-01 00:03")}
    frames = {"a": "client-spy", "b": frame["Close"], "c": window}
    reply = client.run("len(a), b.sum(), c", frames=frames, timeout=PATIENCE_S)
    assert reply.value[:2] == [10, 45]
    pd.testing.assert_frame_equal(reply.value[2], frame[:4], check_freq=False)


def test_a_kept_frame_is_found_by_its_run_alone(client):
    reply = client.run("pd.Series([1, 2])", keep="signal", timeout=PATIENCE_S)
    assert client.get_frame("signal").tolist() == [1, 2]
    assert client.frame_info("signal").id == reply.kept
    with pytest.raises(paddock.NotFound):
        client.get_frame("signal", run="another")


def test_bad_frames_are_refused(unserved):
    with pytest.raises(TypeError, match="DataFrame or Series, .* not list"):
        unserved.put_frame("x", [1])
    with pytest.raises(ValueError, match="name must be"):
        unserved.put_frame("a:b", prices())
    with pytest.raises(ValueError, match="column 'x'"):
        unserved.put_frame("x", pd.DataFrame({"x": [print]}))


def test_damaged_bytes_are_noticed(unserved, queue):
    unserved.put_frame("spy", prices())
    queue.redis.append(*chunks(queue), b"x")
    with pytest.raises(paddock.Error, match="do not match"):
        unserved.get_frame("spy")


def test_a_frame_that_changes_during_its_upload_is_not_stored(unserved, queue):
    values = np.zeros(400_000)
    with pytest.raises(ValueError, match="changed while"):
        unserved.put_frame("x", pd.Series(values, copy=False), progress=lambda *_: values.fill(1))
    assert not chunks(queue)


def test_a_frame_too_large_for_redis_leaves_nothing_behind():
    with RedisServer("--maxmemory", "6mb") as server:
        queue = Queue(server)
        with pytest.raises(paddock.RedisRefused, match="OOM"):
            queue.put_frame("big", prices(1_000_000))
        assert not chunks(queue)
