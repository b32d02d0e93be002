#!lua flags=allow-oom
-- Puts a job back without using up an attempt. ARGV, after the worker's: the job's name and its lease's token.
-- Result: "done", or "stale" where the lease is no longer that one.
--include common frames jobs claims

local job = load_job(ARGV[OWN_ARGS])
if not job or job.token ~= ARGV[OWN_ARGS + 1] then
  return fill_slots('stale')
end
requeue(job)
return fill_slots('done')
