#!lua flags=allow-oom
-- Forgets a name. ARGV: the name. Answer: packed true, or packed false where there is no such name.
--include common packing frames chunks collection

local id = parse_name(call('HGET', prefix .. 'frame-names', ARGV[1]))
if id then
  call('HDEL', prefix .. 'frame-names', ARGV[1])
  call('HINCRBY', prefix .. 'frame:' .. id, 'refs', -1)
  -- No grace here: this is how someone makes room in a full Redis.
  if (tonumber(call('ZSCORE', prefix .. 'frame-expiry', id)) or 0) <= now then
    collect_frame(id)
  end
end
collect_frames()
return encode(boolean(id))
