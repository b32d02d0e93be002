-- The leases of running jobs. The score in `leases` is the time at which each runs out.

-- A worker of version 0.1.0 that reaped a job with a feature would put it in the common lane, and then claim it. So
-- this is added to the scores of such jobs' leases, and that version never finds them overdue.
local FEATURE_LEASES = 2 ^ 50

local function set_lease(name, needs, lease_ms)
  call('ZADD', prefix .. 'leases', (has_features(needs) and FEATURE_LEASES or 0) + now + lease_ms, name)
end

local function end_lease(job)
  call('ZREM', prefix .. 'leases', job.name)
  call('ZREM', prefix .. 'running:' .. job.run, job.id)
  rank_run(job.run)
end

-- Ends a running job's lease, and makes it wait again.
local function return_to_waiting(job)
  end_lease(job)
  call('HDEL', prefix .. 'job:' .. job.name, 'token', 'worker', 'started_ms')
  call('HSET', prefix .. 'job:' .. job.name, 'attempt', job.attempt, 'lost', job.lost)
  enqueue(job)
end

-- Puts a running job back as if it had never been claimed.
local function requeue(job)
  job.attempt = job.attempt - 1
  return_to_waiting(job)
end
