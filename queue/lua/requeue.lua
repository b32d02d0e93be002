#!lua flags=allow-oom
-- Puts a job back without using up an attempt.
-- ARGV, after the worker's: the job's name; its lease's token; and its needs if this worker cannot run it, or "".
-- Result: "done", or "stale" where the lease is no longer that one.
--include common frames jobs needs waiting leases holders claims

local name, token, unmet_needs = unpack(ARGV, OWN_ARGS)

local job = load_job(name)
if not job or job.token ~= token then
  return fill_slots('stale')
end
if unmet_needs ~= '' then
  job.needs, job.declined = unmet_needs, true
  call('HSET', prefix .. 'job:' .. name, 'needs', unmet_needs)
end
requeue(job)
return fill_slots('done')
