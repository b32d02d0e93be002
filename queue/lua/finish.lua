#!lua flags=allow-oom
-- Ends jobs of one run with the replies that their worker packed. Safe to repeat, since the first call ends the leases.
-- ARGV, after the worker's: how many jobs it would claim ahead; the run; the id of a job that was claimed ahead and
-- now has the slot, or ""; and then for each job its id, token, status, reply and run_ms, the names and values of those
-- details that it has, and "". queue/consumer/ending.c lists the details.
-- Result, for each job: "done"; "stale" where the lease is no longer that one; "missing" where an upload must be
-- repeated; "full" where Redis has no room for the reply, which must be made smaller; "stopping" where a cancel came
-- just before, so the reply must be made `cancelled`.
--include common frames jobs waking leases record_keys recording settle claims

local run, in_slot = ARGV[OWN_ARGS + 1], ARGV[OWN_ARGS + 2]
worker.ahead = tonumber(ARGV[OWN_ARGS])

-- Most jobs end `ok` with no details, and for those half of the hash will do. Gives nil for any other job.
local function load_plain_job(id, name)
  local token, iteration, who, digest, seed, ttl_s, frames, seq, queued_us, started_ms, needs, parts, makers, chain,
    limits, stopping = unpack(call('HMGET', prefix .. 'job:' .. name, 'token', 'iteration', 'who', 'digest', 'seed',
    'ttl_s', 'frames', 'seq', 'queued_us', 'started_ms', 'needs', 'parts', 'makers', 'chain', 'limits', 'stopping'))
  return parts and not (makers or chain or limits or stopping) and {
    name = name, run = run, id = id, stored = true, is_partial = true, token = token, iteration = iteration, who = who,
    digest = digest, seed = seed, ttl_s = ttl_s, frames = frames, seq = seq, queued_us = queued_us,
    started_ms = started_ms, needs = needs, parts = parts, ending = false,
  }
end

local details = once(function()
  --include packing chunks binding needs waiting records endings chains stops holders memory details
  return {obstacle = obstacle, unpack_events = unpack_events, store = store_details}
end)

local jobs, results, at = {}, {}, OWN_ARGS + 3
while ARGV[at] do
  local id, token, name = ARGV[at], ARGV[at + 1], run .. ':' .. ARGV[at]
  local ending = {status = ARGV[at + 2], reply = ARGV[at + 3], run_ms = tonumber(ARGV[at + 4]), reason = '',
    reply_key = false, record_entry = false}
  at = at + 5
  local job = ending.status == 'ok' and ARGV[at] == '' and load_plain_job(id, name) or load_job(name)
  while ARGV[at] ~= '' do
    ending[ARGV[at]], at = ARGV[at + 1], at + 2
  end
  at = at + 1
  if ending.events then
    details().unpack_events(ending)
  end
  local result = not (job and job.token == token) and 'stale' or not job.is_partial and details().obstacle(job, ending)
  if not result then
    job.ending, jobs[#jobs + 1] = ending, job
  end
  results[#results + 1] = result or 'done'
end

if jobs[1] then
  settle_all(jobs, worker.dead_cap)
  end_leases(jobs)
end
local its_seq = in_slot ~= '' and call('HGET', prefix .. 'job:' .. run .. ':' .. in_slot, 'seq')
if its_seq then
  call('ZADD', prefix .. 'running:' .. run, 'XX', its_seq, in_slot)
end
for _, job in ipairs(jobs) do
  if not job.is_partial then
    details().store(job, job.ending)
  end
end
return fill_slots(results, run)
