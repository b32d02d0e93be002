-- The leases of running jobs. The score in `leases` is the time at which each runs out.

-- A worker of version 0.1.0 that reaped a job with a feature would put it in the common lane, and then claim it. So
-- this is added to the scores of such jobs' leases, and that version never finds them overdue.
local FEATURE_LEASES = 2 ^ 50

local function lease_score(needs, lease_ms)
  return (has_features(needs) and FEATURE_LEASES or 0) + now + lease_ms
end

local function set_lease(name, needs, lease_ms)
  call('ZADD', prefix .. 'leases', lease_score(needs, lease_ms), name)
end

-- For jobs of one run. The caller ranks the run afterwards.
local function end_leases(jobs)
  local names, ids = {}, {}
  for i, job in ipairs(jobs) do
    names[i], ids[i] = job.name, job.id
  end
  call('ZREM', prefix .. 'leases', unpack(names))
  call('ZREM', prefix .. 'running:' .. jobs[1].run, unpack(ids))
end

local function end_lease(job)
  end_leases({job})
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
