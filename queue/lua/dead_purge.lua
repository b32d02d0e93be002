#!lua flags=allow-oom
-- Deletes dead letters. ARGV: their entries. Answer, packed: how many there were.
--include common packing frames jobs dead

expect_dead()
local purged = 0
for _, entry in ipairs(ARGV) do
  if call('ZSCORE', prefix .. 'dead', entry) then
    delete_dead(entry)
    purged = purged + 1
  end
end
-- The notice of dropped entries has served once someone has emptied the queue.
if call('ZCARD', prefix .. 'dead') == 0 then
  call('HDEL', prefix .. 'counters', 'dead_dropped')
end
return encode(purged)
