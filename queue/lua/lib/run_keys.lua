-- Finding the keys that a run's ended jobs have left. It scans, so it also finds what version 0.1.0 stored.

local KEYS_PER_STEP = 500
local ENDED_KINDS = {result = true, digest = true, reply = true, kept = true, live = true}

-- Calls `visit(key, kind, last part of the key)` for some of them. Gives the next cursor, which is "0" at the end.
local function scan_run(run, cursor, visit)
  local next_cursor, keys = unpack(call('SCAN', cursor, 'MATCH', prefix .. '*:' .. run .. ':*', 'COUNT', KEYS_PER_STEP))
  for _, key in ipairs(keys) do
    local kind, its_run, rest = string.match(key, '^([^:]+):([^:]+):([^:]+)$', #prefix + 1)
    if ENDED_KINDS[kind] and its_run == run then
      visit(key, kind, rest)
    end
  end
  return next_cursor
end

-- Gives the upload and the count of chunks that a reply's `more` names. That field comes last, so the reply's end will
-- do. A reply without it ends in bytes that the job chose, so the key must be there, and must not be a frame's.
local function more_of(reply_end)
  local upload, last = string.match(type(reply_end) == 'string' and reply_end or '', ':chunk:(%x+):(%d+)$')
  if upload and call('PTTL', chunk_key(upload, last)) > 0 then
    return upload, last + 1
  end
end

local function more_of_result(key)
  return more_of(redis.pcall('GETRANGE', key, -64, -1))
end
