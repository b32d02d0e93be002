-- A frame's life. Names, pending jobs, dead letters, records and additions to it count in its `refs`. Fresh uploads
-- hold it until a time instead, in `frame-expiry`. It goes when it has neither.

-- Long enough to finish reading a version whose name has just moved on.
local FRAME_GRACE_MS = 60000

local function hold_frame(id, ms)
  call('ZADD', prefix .. 'frame-expiry', 'GT', now + ms, id)
end

-- `ids` is a list with spaces between, or nil. It may have "-" in place of an id.
local function ref_frames(ids, by)
  for id in string.gmatch(ids or '', '[^ -]+') do
    if call('HINCRBY', prefix .. 'frame:' .. id, 'refs', by) <= 0 then
      hold_frame(id, FRAME_GRACE_MS)
    end
  end
end

-- A name's entry is "id version created_ms".
local function parse_name(entry)
  return string.match(entry or '', '^(%S+) (%d+) (%d+)$')
end

local function next_name_entry(old_entry, id)
  local _, version = parse_name(old_entry)
  return id .. ' ' .. (version or 0) + 1 .. ' ' .. now
end

-- Gives the id and, for a name, its version and time. A run's kept names come before the queue's, and the last value
-- is true for one of those.
local function resolve_frame(ref, run)
  local id, version, created, kept = ref, nil, nil, nil
  if not string.find(ref, ':', 1, true) then
    kept = run ~= '' and call('GET', prefix .. 'kept:' .. run .. ':' .. ref)
    id, version, created = parse_name(kept or call('HGET', prefix .. 'frame-names', ref))
  end
  if id and call('HEXISTS', prefix .. 'frame:' .. id, 'size') == 1 then
    return id, version, created, kept and true
  end
end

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
