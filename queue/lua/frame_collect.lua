#!lua flags=allow-oom
-- Frees a part of the frames that nothing refers to. Workers do the same as they go.
-- Answer: packed true where there is more to free.
--include common packing frames chunks collection

return encode(boolean(collect_frames()))
