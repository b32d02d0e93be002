-- How a frame is described to a client.

-- False where there is no such frame.
local function frame_info(ref, run)
  local id, version, created = resolve_frame(ref, run)
  if not id then
    return false
  end
  local frame = read_hash('frame:' .. id, {'size', 'total_size', 'created_ms', 'summary', 'made_by', 'upload', 'chunks'})
  return map({
    'name', ref ~= id and ref,
    'id', id,
    'size', tonumber(frame.size),
    'total_size', tonumber(frame.total_size or frame.size),
    'version', tonumber(version) or 0,
    'created_ms', tonumber(created or frame.created_ms),
    'summary', {frame.summary},
    'made_by', frame.made_by and {frame.made_by} or false,
    'upload', frame.upload,
    'chunks', tonumber(frame.chunks),
  })
end
