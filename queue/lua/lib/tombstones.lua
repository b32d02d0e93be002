-- A cancel must catch the jobs that no worker has read yet, and spare those sent after it.
--
-- `triage` and then `in` hold the unread messages in the order they were sent. A message's number is its place
-- in that line plus the counter `read`. A tombstone names a run or a job, and its score is the first number
-- that it spares. The counter moves only while there are tombstones.

local function add_tombstone(name)
  local unread = unread_messages()
  if unread > 0 then
    call('ZADD', prefix .. 'tombstones', counter('read') + unread, name)
  end
  return unread
end

-- For each message that leaves `triage`, from `place` (0 is the oldest). True if its job was cancelled.
local function pass_tombstones(job, place)
  local key = prefix .. 'tombstones'
  local read = count('read', 1)
  local number = read - 1 + place
  local cancelled = number < math.max(call('ZSCORE', key, job.run) or 0, call('ZSCORE', key, job.name) or 0)
  -- This message overtook older ones, whose numbers have thus gone up by one.
  for _, name in ipairs(call('ZRANGE', key, '-inf', number, 'BYSCORE')) do
    call('ZINCRBY', key, 1, name)
  end
  call('ZREMRANGEBYSCORE', key, '-inf', read)
  return cancelled
end
