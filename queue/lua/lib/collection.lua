-- Deleting the frames that have neither a reference nor a hold.

-- Freeing a gigabyte at once would stall Redis, so chunks wait in `garbage` and go a few at a time.
local function discard_upload(upload, chunks)
  call('ZADD', prefix .. 'garbage', chunks, upload)
end

-- An addition's reference to its base is a member of `frame-bases`. The base needs no grace of its own, since whoever
-- was reading it through the addition has had the addition's.
local function unref_base(id, base)
  if call('ZREM', prefix .. 'frame-bases', id .. ' ' .. base) == 1
    and call('HINCRBY', prefix .. 'frame:' .. base, 'refs', -1) <= 0 then
    hold_frame(base, 0)
  end
end

-- Version 0.1.0 deletes an addition and leaves its reference to its base. Each call looks at a few, and the clock chooses which.
local function unref_forgotten_bases()
  local size, window = call('ZCARD', prefix .. 'frame-bases'), 16
  local first = size > window and now_us % math.ceil(size / window) * window or 0
  for _, member in ipairs(size > 0 and call('ZRANGE', prefix .. 'frame-bases', first, first + window - 1) or {}) do
    local id, base = string.match(member, '(%S+) (%S+)')
    if call('EXISTS', prefix .. 'frame:' .. id) == 0 then
      unref_base(id, base)
    end
  end
end

local function collect_frame(id)
  call('ZREM', prefix .. 'frame-expiry', id)
  local frame = read_hash('frame:' .. id, {'refs', 'upload', 'chunks', 'base'})
  if (tonumber(frame.refs) or 0) <= 0 then
    call('UNLINK', prefix .. 'frame:' .. id)
    if frame.upload then
      discard_upload(frame.upload, frame.chunks)
    end
    if frame.base then
      unref_base(id, frame.base)
    end
  end
end

-- A bounded step. True where another would find more to do.
local function collect_frames()
  local budget, due = 64, nil
  unref_forgotten_bases()
  -- One at a time, since collecting an addition may make its base due.
  for _ = 1, budget do
    due = call('ZRANGE', prefix .. 'frame-expiry', '-inf', now, 'BYSCORE', 'LIMIT', 0, 1)[1]
    if not due then
      break
    end
    collect_frame(due)
  end
  while budget > 0 do
    local upload, chunks = unpack(call('ZPOPMIN', prefix .. 'garbage'))
    if not upload then
      return due ~= nil
    end
    local left = math.max(chunks - budget, 0)
    for index = left, chunks - 1 do
      call('UNLINK', chunk_key(upload, index))
    end
    budget = budget - math.max(chunks - left, 1)
    if left > 0 then
      discard_upload(upload, left)
    end
  end
  return true
end
