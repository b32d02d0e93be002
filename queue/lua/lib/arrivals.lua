-- When unread messages arrived. A bare LPUSH carries no time, so scripts note how long the line was when they saw it.
--
-- `triage` and then `in` hold the unread messages in the order they were sent. A message's number is its place in that
-- line plus the counter `admitted`, which moves only while there are marks. A mark in `arrivals` is a time in
-- microseconds, by which all messages with numbers below its score had arrived.

local MARK_EVERY_US = 10000

-- All of the `unread` messages had arrived by `time_us`.
local function mark_arrivals(unread, time_us)
  local key = prefix .. 'arrivals'
  if unread == 0 then
    call('DEL', key)
    return
  end
  local last_us, last_total = unpack(call('ZRANGE', key, -1, -1, 'WITHSCORES'))
  local total = counter('admitted') + unread
  if last_us and total < tonumber(last_total) then
    -- Messages have left uncounted: version 0.1.0 admitted them, or someone deleted them.
    count('admitted', last_total - total)
  elseif not last_us or total > tonumber(last_total) and math.abs(now_us - last_us) >= MARK_EVERY_US then
    call('ZADD', key, total, time_us)
  end
end

-- For a script that takes messages out of the line. It calls `pass` for each, and then `forget_passed`.
local function read_arrivals()
  local key, admitted, passed = prefix .. 'arrivals', counter('admitted'), 0
  local mark_us, mark_from, mark_until = nil, 0, 0 -- The last mark that was found, and the numbers that it covers.

  -- The messages behind one that overtakes each move up a place, and those ahead of it keep their numbers.
  local function overtake(number)
    local later = call('ZRANGE', key, number + 1, '+inf', 'BYSCORE')
    for _, mark in ipairs(later) do
      call('ZINCRBY', key, -1, mark)
    end
    return math.min(tonumber(later[1]) or now_us, now_us)
  end

  -- Counts a message that leaves the line from `place`, where 0 is the oldest. Gives the time by which it had arrived.
  local function pass(place, is_overtaking)
    local number = admitted + passed + place
    if is_overtaking then
      return overtake(number)
    end
    passed = passed + 1
    if number < mark_from or number >= mark_until then
      local time_us, total = unpack(call('ZRANGE', key, number + 1, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES'))
      mark_us, mark_from, mark_until = math.min(tonumber(time_us) or now_us, now_us), number, tonumber(total) or math.huge
    end
    return mark_us
  end

  local function forget_passed()
    call('ZREMRANGEBYSCORE', key, '-inf', count('admitted', passed))
  end

  return {pass = pass, forget_passed = forget_passed}
end

-- For messages that came while no script was looking. Redis knows in which second `in` was last used, and this gives
-- the end of that second. Reading the list's length counts as a use, so call this first.
local function last_push_us()
  local key = prefix .. 'in'
  local idle_s = may_call('OBJECT', 'IDLETIME', key) and tonumber(redis.pcall('OBJECT', 'IDLETIME', key))
  return idle_s and math.min((clock[1] - idle_s + 1) * 1000000, now_us) or now_us
end

-- Of the waiting jobs and the unread messages.
local function oldest_wait_ms()
  local job_ms = call('ZRANGE', prefix .. 'waiting', 0, 0, 'WITHSCORES')[2]
  local mark_us = unread_messages() > 0 and call('ZRANGE', prefix .. 'arrivals', 0, 0)[1]
  return now - math.min(tonumber(job_ms) or now, mark_us and math.floor(mark_us / 1000) or now, now)
end
