#!lua flags=allow-oom
-- Follows cancel.lua, for the running jobs that it left to their workers to stop.
-- ARGV: "1" to end them now, without what they printed, or else "0"; then their names.
-- Answer, packed: how many still have no reply.
--include common packing frames jobs binding waking leases needs waiting record_keys records recording settle endings chains stops

expect_queue()
local left = 0
for i = 2, #ARGV do
  local job = is_stopping(ARGV[i]) and load_job(ARGV[i])
  if job and (ARGV[1] == '1' or not job.token) then
    cancel_now(job)
    rank_run(job.run)
  elseif job then
    left = left + 1
  end
end
chains().advance_now(math.huge)
return encode(left)
