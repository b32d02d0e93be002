#!lua flags=allow-oom
-- Gives the `invalid` reply of a job whose id a different job has, once await.lua has reported that.
-- Such a reply goes to the reply key alone, since the id's result is the other job's.
-- ARGV: the job's name; the digests that it may have; its reply key's suffix; its {id, run, iteration}, packed in
-- that order; its packed `meta`.
-- Answer: the reply, or nil while a worker may have yet to read the job.
--include common packing frames jobs record_keys recording settle endings

local PAGE, MOST_REPLIES, MOST_BYTES = 16, 256, 2 ^ 22
local name, digests, reply_key, meta = ARGV[1], ARGV[2], prefix .. ARGV[3], ARGV[5]
local who = string.sub(ARGV[4], 2) -- the three pairs, without the map's head

-- A reply that a script made has a head of three bytes, and then the job's `who`.
local function is_refusal(reply, owners_reply)
  return string.sub(reply, 4, 3 + #who) == who and reply ~= owners_reply
    and string.find(reply, cmsgpack.pack('status', 'invalid'), 1, true)
end

-- Looks only at the newest replies, so that a long list cannot stall Redis.
local function take_from_list()
  local owners_reply, bytes = call('GET', prefix .. 'result:' .. name), 0
  for skipped = 0, math.min(length_of(ARGV[3]), MOST_REPLIES) - 1, PAGE do
    for _, reply in ipairs(call('LRANGE', reply_key, -skipped - PAGE, -skipped - 1)) do
      if is_refusal(reply, owners_reply) then
        call('LREM', reply_key, -1, reply)
        return reply
      end
      bytes = bytes + #reply
    end
    if bytes > MOST_BYTES then
      break
    end
  end
end

local owner = owner_of(name)
if not owner or string.find(digests, owner, 1, true) then
  return false
end
local taken = take_from_list()
if taken or unread_messages() > 0 then
  return taken or false
end

-- Every message has been read, so the job was refused, and another reader has popped the reply. Sending the job
-- again would only feed that reader, so the reply is made again here, as admit.lua makes it.
local job = {who = who, meta = meta, attempt = 0, replay = 0, queued_us = now_us}
local id = string.match(name, ':(.*)')
return make_ending(job, 'invalid', 'InvalidJob', 'a different job of this run already has the id "' .. id .. '"',
  'Give each job an id of its own, or leave the id out.').reply
