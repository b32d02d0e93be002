#!lua flags=no-writes
-- The jobs that are running, and the first of those that wait. ARGV: a run, or "" for all; an id of that run, or "".
-- Answer: a packed list; schemas/keys.md has its fields.
--include common packing leases needs

local MOST_WAITING, MOST_EXAMINED = 200, 2000
local run, id = ARGV[1], ARGV[2]
local jobs, listed = {}, {}

local function add(name)
  local job = not listed[name]
    and read_hash('job:' .. name, {'who', 'seq', 'queued_us', 'token', 'started_ms', 'worker', 'after'})
  listed[name] = true
  if job and job.who then
    jobs[#jobs + 1] = map({
      'status', job.token and not is_ahead(name) and 'running' or 'waiting',
      'seq', tonumber(job.seq) or false,
      'queued_ms', math.floor(job.queued_us / 1000),
      'started_ms', tonumber(job.started_ms) or false,
      'worker', job.worker or false,
      'after', job.after ~= '' and job.after or false,
    }, job)
  end
end

-- `key` is a sorted set whose members become names behind `start`.
local function add_from(key, start, most_examined, most_jobs)
  for _, member in ipairs(call('ZRANGE', key, 0, most_examined - 1)) do
    if #jobs < most_jobs and (run == '' or string.find(start .. member, run .. ':', 1, true) == 1) then
      add(start .. member)
    end
  end
end

if id ~= '' then
  add(run .. ':' .. id)
else
  add_from(prefix .. 'leases', '', MOST_EXAMINED, math.huge)
  local most_jobs = #jobs + MOST_WAITING
  add_from(prefix .. 'waiting', '', run == '' and MOST_WAITING or MOST_EXAMINED, most_jobs)
  -- Other runs' jobs may fill the front of `waiting`.
  for _, lane in ipairs(run ~= '' and all_lanes() or {}) do
    add_from(lane_key(lane, 'ready:' .. run), run .. ':', MOST_WAITING, most_jobs)
  end
  add_from(prefix .. 'blocked:' .. run, run .. ':', MOST_WAITING, most_jobs)
end
return encode(list(jobs))
