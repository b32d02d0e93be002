#!lua flags=allow-oom
-- Notes that a worker has a checkpoint in memory, or no longer has it. ARGV: the worker; the key; "1" or "0".
--include common jobs waking leases needs waiting holders

if ARGV[3] == '1' then
  holders().note_holding(ARGV[1], ARGV[2], now)
else
  call('HDEL', prefix .. 'holdings:' .. ARGV[1], ARGV[2])
end
return 0
