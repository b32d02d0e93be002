-- The leases of running jobs. The score in `leases` is the time at which each runs out.

-- A worker of version 0.1.0 that reaped a job with a feature would put it in the common lane, and then claim it. So
-- this is added to the scores of such jobs' leases, and that version never finds them overdue.
local FEATURE_LEASES = 2 ^ 50

local function has_features(needs)
  return string.find((needs or '') .. ',', ',[^,=]+,') ~= nil
end

local function lease_score(needs, lease_ms)
  return (has_features(needs) and FEATURE_LEASES or 0) + now + lease_ms
end

local function set_lease(name, needs, lease_ms)
  call('ZADD', prefix .. 'leases', lease_score(needs, lease_ms), name)
end

-- Whether a job with a lease was claimed ahead for a batch, and has no slot of its own.
local function is_ahead(name)
  local run, id = string.match(name, '^([^:]*):(.*)')
  return call('ZSCORE', prefix .. 'running:' .. run, id) == '0'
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
