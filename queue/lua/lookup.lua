#!lua flags=no-writes
-- For a client that is waiting. ARGV: a run, and ids of its jobs; or nothing, to ask only about workers.
-- Answer, packed: {workers: how many are alive, unread: messages that none has read yet, jobs: a state per id}.
-- A state is "waiting", "running", "ended" (its result lives), or nil: unread, expired or never sent.
--include common packing

local states = {}
for i = 2, #ARGV do
  local name = ARGV[1] .. ':' .. ARGV[i]
  local job = read_hash('job:' .. name, {'run', 'token'})
  states[i - 1] = job.token and 'running' or job.run and 'waiting'
    or call('EXISTS', prefix .. 'result:' .. name) == 1 and 'ended'
end
return encode(map({
  'workers', call('ZCOUNT', prefix .. 'workers', now, '+inf'),
  'unread', unread_messages(),
  'jobs', list(states),
}))
