#!lua flags=no-writes
-- ARGV: a name or an id; the run whose kept names come first, or "". Answer: a packed description, or packed nil.
--include common packing frames frame_info

return encode(frame_info(ARGV[1], ARGV[2]))
