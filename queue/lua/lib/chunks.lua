-- The chunks of an upload, which is a frame or a reply's `more`.

local function chunk_key(upload, index)
  return prefix .. 'chunk:' .. upload .. ':' .. index
end

-- An upload's chunks expire until it is committed, and a restart of Redis may have lost some.
local function has_chunks(upload, chunks)
  for index = 0, chunks - 1 do
    if call('EXISTS', chunk_key(upload, index)) == 0 then
      return false
    end
  end
  return true
end

local function each_chunk(command, upload, chunks, ...)
  for index = 0, chunks - 1 do
    call(command, chunk_key(upload, index), ...)
  end
end
