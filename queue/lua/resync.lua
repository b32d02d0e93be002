#!lua flags=allow-oom
-- After a lost answer, Redis may hold leases for a worker that never heard of them. This requeues their jobs.
-- ARGV, after the worker's: the name and token of each lease that it knows. Result: how many were requeued.
--include common jobs waking leases needs waiting claims

local known, requeued = {}, 0
for i = OWN_ARGS, #ARGV, 2 do
  known[ARGV[i] .. ' ' .. ARGV[i + 1]] = true
end
for _, name in ipairs(call('ZRANGE', prefix .. 'leases', 0, -1)) do
  local lease = read_hash('job:' .. name, {'worker', 'token'})
  if lease.worker == worker.name and not known[name .. ' ' .. lease.token] then
    requeue(load_job(name))
    requeued = requeued + 1
  end
end
return fill_slots(requeued)
