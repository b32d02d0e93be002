#!lua flags=no-writes
-- One dead letter, but for its message: that is HGET dead:ENTRY message, or if `oversized`, LINDEX
-- dead-message:ENTRY 0. ARGV: the entry. Answer: a packed map, or packed nil.
--include common packing dead_query

local letter = load_letter(ARGV[1])
if not letter then
  return encode(false)
end
local stored = read_hash('dead:' .. ARGV[1], {'reply', 'history', 'seed', 'frames', 'limits'})
local frames = {}
for id in string.gmatch(stored.frames or '', '%S+') do
  frames[#frames + 1] = id
end

local fields = letter_fields(letter)
for _, field in ipairs({
  'v', tonumber(letter.v),
  'oversized', boolean(letter.oversized),
  'seed', tonumber(stored.seed),
  'frames', list(frames),
  'limits', stored.limits and {stored.limits} or false,
  'history', {stored.history},
  'reply', {stored.reply},
}) do
  fields[#fields + 1] = field
end
return encode(map(fields, letter))
