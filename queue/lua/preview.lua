#!lua flags=allow-oom
-- Shows a worker a page of `in`, so that it can find the messages that should overtake a long line. Only one worker
-- does this at a time. lib/arrivals.lua explains the messages' numbers.
-- ARGV: the worker; the number of the first message that it has not seen.
-- Answer: {the number of the oldest in `in`, that of the page's first, how many are behind the page, the messages},
-- or an empty array where it is another worker's task.
--include common

local TAKEOVER_MS, STEP, MOST_MESSAGES, MOST_BYTES = 1000, 32, 4096, 2 ^ 22
local worker, first = ARGV[1], tonumber(ARGV[2])

local previous = read_hash('counters', {'previewer', 'previewed_ms'})
if previous.previewer and previous.previewer ~= worker and math.abs(now - previous.previewed_ms) < TAKEOVER_MS then
  return {}
end
call('HSET', prefix .. 'counters', 'previewer', worker, 'previewed_ms', now)

local oldest, length = counter('admitted') + length_of('triage'), length_of('in')
if previous.previewer ~= worker or first < oldest or first > oldest + length then
  first = oldest
end

local messages, bytes, place = {}, 0, first - oldest
while place < length and #messages < MOST_MESSAGES and bytes < MOST_BYTES do
  local newest_first = call('LRANGE', prefix .. 'in', -place - STEP, -place - 1)
  for i = #newest_first, 1, -1 do
    messages[#messages + 1] = newest_first[i]
    bytes = bytes + #newest_first[i]
  end
  place = place + #newest_first
end
return {oldest, first, length - place, messages}
