#!lua flags=no-writes
-- A page of dead letters, newest first. It looks at a bounded number, so a page may be short and not the last.
-- ARGV: the entry to stay below, or 0; the most to give; then filters, each "" or 0 for none: id, run, status,
-- least age and greatest age in ms.
-- Answer, packed: {letters, next: the entry to stay below next time, or nil at the end, total, dropped}.
--include common packing dead_query

local MOST_EXAMINED = 500
local below, limit = tonumber(ARGV[1]), tonumber(ARGV[2])
local id, run, status, least_age, greatest_age = ARGV[3], ARGV[4], ARGV[5], tonumber(ARGV[6]), tonumber(ARGV[7])

local function entries_with_id()
  local entries = {}
  for _, member in ipairs(call('ZRANGE', prefix .. 'dead-ids', '[' .. id .. ':', '(' .. id .. ';', 'BYLEX')) do
    local entry = tonumber(string.match(member, '%d+$'))
    if below == 0 or entry < below then
      entries[#entries + 1] = entry
    end
  end
  table.sort(entries, function(a, b) return a > b end)
  return entries
end

local function matches(letter)
  local age = now - letter.died_ms
  return (run == '' or letter.run == run) and (status == '' or letter.status == status)
    and (least_age == 0 or age >= least_age) and (greatest_age == 0 or age <= greatest_age)
end

local entries = id ~= '' and entries_with_id() or call('ZRANGE', prefix .. 'dead',
  below == 0 and '+inf' or below - 1, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, MOST_EXAMINED + 1)
local letters, next_below = {}, false
for i, entry in ipairs(entries) do
  local letter = load_letter(entry)
  local wanted = letter and matches(letter)
  if i > MOST_EXAMINED or wanted and #letters == limit then
    next_below = tonumber(entries[i - 1])
    break
  end
  if wanted then
    letters[#letters + 1] = map(letter_fields(letter), letter)
  end
end
return encode(map({
  'letters', list(letters),
  'next', next_below,
  'total', call('ZCARD', prefix .. 'dead'),
  'dropped', counter('dead_dropped'),
}))
