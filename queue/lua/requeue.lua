#!lua flags=allow-oom
-- Puts jobs back without using up an attempt.
-- ARGV, after the worker's, for each job: its name; its lease's token; and its needs if this worker cannot run it, or "".
-- Result, for each job: "done", or "stale" where the lease is no longer that one.
--include common jobs waking leases needs waiting claims

local results = {}
for i = OWN_ARGS, #ARGV, 3 do
  local name, token, unmet_needs = unpack(ARGV, i, i + 2)
  local job = load_job(name)
  local is_leased = job and job.token == token
  if is_leased and unmet_needs ~= '' then
    job.needs, job.declined = unmet_needs, true
    call('HSET', prefix .. 'job:' .. name, 'needs', unmet_needs)
  end
  if is_leased then
    requeue(job)
  end
  results[#results + 1] = is_leased and 'done' or 'stale'
end
return fill_slots(results)
