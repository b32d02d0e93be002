"""Redis's clock steps back. The tests move the stored times forward instead, which looks the same."""

from harness import Worker, wait_for
from harness.operations import FOREVER, cancel, holder, script, wait_until, worker_holding

HOUR_MS = 3_600_000

STEP_BACK = """
local prefix, step = ARGV[1], ARGV[2]
for _, key in ipairs({'leases', 'workers', 'waiting'}) do
  for _, name in ipairs(redis.call('ZRANGE', prefix .. key, 0, -1)) do
    redis.call('ZINCRBY', prefix .. key, step, name)
  end
end
for _, key in ipairs(redis.call('KEYS', prefix .. '*')) do
  if redis.call('PTTL', key) > 0 then
    redis.call('PEXPIRE', key, redis.call('PTTL', key) + step)
  end
  for field, unit in pairs({pulse_ms = 1, steady_ms = 1, seen_ms = 1, started_ms = 1, queued_us = 1000}) do
    local time = redis.call('TYPE', key).ok == 'hash' and redis.call('HGET', key, field)
    if time then
      redis.call('HSET', key, field, time + step * unit)
    end
  end
end
"""


def test_a_dead_workers_job_is_reaped_and_waits_are_still_counted(queue):
    with Worker(queue, "--lease", 1, slots=1) as dead:
        lost = queue.submit(FOREVER, id="lost")
        holder(queue, lost)
        waiting = queue.submit("1", priority="low")
        wait_until(queue, waiting=1)
        dead.kill()
    # The job has waited for a minute, and a grace after an outage is under way.
    (name,) = queue.redis.zrange(queue.key("waiting"), 0, -1)
    queue.redis.zincrby(queue.key("waiting"), -60_000, name)
    queue.redis.hset(queue.key("counters"), "steady_ms", script(queue, "status", 0)["now_ms"] + 500)
    queue.redis.eval(STEP_BACK, 0, queue.key(""), HOUR_MS)

    with Worker(queue, "--lease", 2, slots=1) as other:
        assert 50_000 < queue.reply(waiting)["usage"]["queue_ms"] < HOUR_MS / 2
        worker_holding(queue, lost, [other])
        wait_for(
            lambda: len(script(queue, "status", 0)["workers"]) == 1, "the dead worker to leave the status"
        )
        cancel(queue, "test")
        assert queue.reply(lost)["attempt"] == 2
