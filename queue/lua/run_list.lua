#!lua flags=no-writes
-- The runs that have records, the one whose last job ended most recently first.
-- ARGV: the last answer's `next`, or ""; the most to give; a text that their names must contain, or "".
-- Answer, packed: {runs, next}. It may stop short, so call again with `next` until that is nil.
--include common packing record_keys

local MOST_EXAMINED = 500
local most, wanted = tonumber(ARGV[2]), ARGV[3]
local last_ms, last_run = string.match(ARGV[1], '^(%d+) (.*)')
local key = prefix .. 'recorded'

-- The place after the last page's last run, which may since have moved up or gone.
local function first_place()
  if not last_ms then
    return 0
  end
  local place = call('ZCOUNT', key, '(' .. last_ms, '+inf')
  for _, run in ipairs(call('ZRANGE', key, last_ms, last_ms, 'BYSCORE')) do
    place = place + (run >= last_run and 1 or 0)
  end
  return place
end

local function describe(run, ended_ms)
  local first = type_of('record:' .. run) == 'stream'
    and call('XRANGE', run_key('record', run), '-', '+', 'COUNT', 1)[1]
  local totals = first and read_hash('record-index:' .. run, {':jobs', ':bytes', ':frame_bytes'})
  return first and map({
    'run', run,
    'jobs', tonumber(totals[':jobs']) or 0,
    'bytes', tonumber(totals[':bytes']) or 0,
    'frame_bytes', tonumber(totals[':frame_bytes']) or 0,
    'first_ms', tonumber(string.match(first[1], '^%d+')),
    'last_ms', tonumber(ended_ms),
  }) or nil
end

local place, runs, cursor = first_place(), {}, false
local found = call('ZRANGE', key, place, place + MOST_EXAMINED, 'REV', 'WITHSCORES')
for i = 1, #found, 2 do
  if #runs == most or i > 2 * MOST_EXAMINED then
    cursor = i > 1 and found[i - 1] .. ' ' .. found[i - 2]
    break
  end
  runs[#runs + 1] = string.find(found[i], wanted, 1, true) and describe(found[i], found[i + 1]) or nil
end
return encode(map({'runs', list(runs), 'next', cursor}))
