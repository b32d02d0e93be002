#!lua flags=allow-oom
-- Gives a waiting client the replies of its own jobs, and notes where to tell it of the others' ends.
-- ARGV: the client's mailbox, or ""; then for each job its name, the digests that it may have or "" for any, and
-- its reply key's suffix, or "" to leave that list alone.
-- Answer: {live workers, a reply or a state for each job}. It stops short once it holds a few megabytes.
--include common arrivals

local MAYBE_UNREAD = 0 -- Redis knows no such job, but it may be among the unread messages.
local PENDING = 1
local ID_TAKEN = 2 -- A different job has the id. refusal.lua gives this job's reply.
local GONE = 3 -- It was never sent, or was lost or deleted, or its reply has expired.
local WATCH_S, MOST_BYTES = 600, 2 ^ 22
local mailbox, found, bytes = ARGV[1], {}, 0

local unread
local function unknown_state()
  unread = unread or unread_messages()
  return unread > 0 and MAYBE_UNREAD or GONE
end

local function look(name, digests, reply_key)
  local pending = call('HGET', prefix .. 'job:' .. name, 'digest')
  -- While a replay is pending, the result is still the one before it.
  local reply = not pending and call('GET', prefix .. 'result:' .. name)
  local owner = digests ~= '' and (pending or reply and call('GET', prefix .. 'digest:' .. name))
  local taken = owner and not string.find(digests, owner, 1, true)
  if reply and not taken then
    if reply_key ~= '' then
      redis.pcall('LREM', prefix .. reply_key, 1, reply)
    end
    bytes = bytes + #reply
    return reply
  end
  if mailbox ~= '' then
    call('SADD', prefix .. 'watchers:' .. name, mailbox)
    call('EXPIRE', prefix .. 'watchers:' .. name, WATCH_S)
  end
  return taken and ID_TAKEN or pending and PENDING or unknown_state()
end

for i = 2, #ARGV, 3 do
  found[#found + 1] = look(ARGV[i], ARGV[i + 1], ARGV[i + 2])
  if bytes > MOST_BYTES then
    break
  end
end
local workers = call('ZCOUNT', prefix .. 'workers', now, '+inf')
if workers == 0 then
  -- No worker is there to note when the unread messages arrived.
  mark_arrivals(unread_messages(), now_us)
end
return {workers, found}
