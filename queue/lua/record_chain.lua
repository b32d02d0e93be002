#!lua flags=no-writes
-- One record and the checkpoints before it, whether or not their replies still live. ARGV: the run; the record's entry.
-- Answer, packed: a list of records, from that one backwards. It is empty where the record is gone, and stops short
-- once it is large: call again with the last one's `parent`.
--include common packing record_keys records record_view

local MOST_RECORDS, MOST_BYTES = 128, 2 ^ 21
local found, bytes, saved = {}, 0, load_record(ARGV[1], ARGV[2])
while saved and #found < MOST_RECORDS and bytes < MOST_BYTES do
  saved.is_current = is_current(saved)
  found[#found + 1] = describe_record(saved, message_of(saved))
  bytes = bytes + #found[#found][1]
  saved = load_record(ARGV[1], saved.parent)
end
return encode(list(found))
