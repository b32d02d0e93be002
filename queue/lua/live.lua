#!lua
-- Publishes text that a running job has printed. A full Redis refuses it, and readers then wait for the reply.
-- ARGV: the job's name; its lease's token; then for each piece "stdout" or "stderr", its offset and its text.
-- Result: "done", or "stale" where the lease is no longer that one.
--include common frames jobs record_keys recording settle

-- A piece has at most 1 KiB. `settle` shortens the stream's life, unless version 0.1.0 ends the job.
local MOST_PIECES, LIFE_S = 1024, 3600
local name, token = ARGV[1], ARGV[2]
local key = prefix .. 'live:' .. name

local job = read_hash('job:' .. name, {'token', 'attempt', 'started_ms'})
if job.token ~= token then
  return 'stale'
end
for i = 3, #ARGV, 3 do
  call('XADD', key, 'MAXLEN', MOST_PIECES, '*',
    'attempt', job.attempt, 'started_ms', job.started_ms, 'offset', ARGV[i + 1], ARGV[i], ARGV[i + 2])
end
call('EXPIRE', key, LIFE_S)
tell_watchers({name = name})
return 'done'
