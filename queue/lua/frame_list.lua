#!lua flags=no-writes
-- Answer: a packed list of the queue's frame names, in no order. frame_stat describes each.
--include common packing

return encode(list(call('HKEYS', prefix .. 'frame-names')))
