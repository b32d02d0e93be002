#!lua flags=allow-oom
-- Makes an upload a frame, and points a name at it. Safe to repeat, but for the name's version going up.
-- ARGV: the id; the name, or "" for none; seconds to keep it with nothing referring to it; and then, unless
-- this only asks whether Redis has the bytes already: the upload, its chunks, the size, the packed summary.
-- Answer: the frame's packed description, or packed nil where the bytes must be uploaded (again).
--include common packing frames chunks collection frame_info

local id, name, hold_s, upload, chunks, size, summary = unpack(ARGV)
local key = prefix .. 'frame:' .. id

expect('hash', 'frame-names')
expect('zset', 'frame-expiry')
local stored_upload = call('HGET', key, 'upload')
if not stored_upload then
  if not upload or not has_chunks(upload, chunks) then
    collect_frames()
    return encode(false)
  end
  each_chunk('PERSIST', upload, chunks)
  call('HSET', key, 'size', size, 'upload', upload, 'chunks', chunks, 'summary', summary, 'created_ms', now)
  call('SET', prefix .. 'layout', LAYOUT)
elseif upload and upload ~= stored_upload then
  -- Someone else stored the same bytes meanwhile.
  discard_upload(upload, chunks)
end

hold_frame(id, hold_s * 1000)
if name ~= '' then
  local old_entry = call('HGET', prefix .. 'frame-names', name)
  call('HSET', prefix .. 'frame-names', name, next_name_entry(old_entry, id))
  ref_frames(id, 1)
  ref_frames(parse_name(old_entry), -1)
end
return encode(frame_info(name ~= '' and name or id, ''))
