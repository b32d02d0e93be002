#!lua flags=allow-oom
-- Makes an upload the next version of a name, unless someone else's version has come first. Safe to repeat.
-- ARGV: the name; the id that it must still point at; 1 where the upload is an addition to that version, or 0 where it
-- is a whole frame; and then the upload's id, its name, its chunks, its size and the new version's packed summary.
-- Answer, packed: the name's version; "moved" where it points elsewhere; "missing" where the upload has lost a chunk.
--include common packing frames chunks collection

local name, base, is_addition, id, upload, chunks, size, summary = unpack(ARGV)
local key = prefix .. 'frame:' .. id

expect('hash', 'frame-names')
expect('zset', 'frame-expiry', 'frame-bases')
local old_entry = call('HGET', prefix .. 'frame-names', name)
local old_id, version = parse_name(old_entry)
local stored = read_hash('frame:' .. id, {'upload', 'appended_by'})
local done_upload, done_version = string.match(stored.appended_by or '', '(%S+) (%d+)')
if done_upload == upload then
  return encode(tonumber(done_version))
elseif old_id ~= base then
  return encode('moved')
elseif stored.upload then
  discard_upload(upload, chunks)
elseif has_chunks(upload, chunks) then
  each_chunk('PERSIST', upload, chunks)
  call('HSET', key, 'size', size, 'upload', upload, 'chunks', chunks, 'created_ms', now)
else
  return encode('missing')
end

call('HSET', key, 'summary', summary, 'appended_by', upload .. ' ' .. version + 1)
if is_addition == '1' then
  local below = read_hash('frame:' .. base, {'size', 'total_size'})
  call('HSET', key, 'base', base, 'total_size', size + (below.total_size or below.size))
  ref_frames(base, call('ZADD', prefix .. 'frame-bases', 0, id .. ' ' .. base))
end
call('HSET', prefix .. 'frame-names', name, next_name_entry(old_entry, id))
ref_frames(id, 1)
ref_frames(base, -1)
return encode(version + 1)
