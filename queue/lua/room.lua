#!lua flags=no-writes
-- Answer, packed: how many more bytes of large replies Redis may take, or nil where no limit is known.
--include common packing memory

return encode(room_for_bulk())
