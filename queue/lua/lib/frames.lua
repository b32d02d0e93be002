-- A frame's life. Names, pending jobs, dead letters, records and additions to it count in its `refs`. Fresh uploads
-- hold it until a time instead, in `frame-expiry`. It goes when it has neither.

-- Long enough to finish reading a version whose name has just moved on.
local FRAME_GRACE_MS = 60000

local function hold_frame(id, ms)
  call('ZADD', prefix .. 'frame-expiry', 'GT', now + ms, id)
end

-- `ids` is a list with spaces between, or nil. It may have "-" in place of an id.
local function ref_frames(ids, by)
  if not ids or ids == '' then
    return
  end
  for id in string.gmatch(ids, '[^ -]+') do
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
