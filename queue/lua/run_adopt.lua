#!lua flags=allow-oom
-- Gives a record to each reply that version 0.1.0 stored without one, so that its run can be listed and read. Such a
-- record has no message. Answer, packed: whether to call again.
--
-- Finding those replies takes a scan of all keys. So it scans only where that version has ended a job since the last
-- scan, which shows because it counts a job under its status but not under `settled`.
--include common packing frames jobs record_keys records recording

-- While workers of that version are still busy, this keeps scans to a small share of Redis's time.
local STEP, PAUSE_PER_STEP_MS = 500, 20

local function ended_by_release()
  local counters, ended = call('HGETALL', prefix .. 'counters'), 0
  for i = 1, #counters, 2 do
    ended = ended + (string.find(counters[i], '^status:') and counters[i + 1] or 0)
  end
  return ended - counter('settled')
end

local function adopt(key, run, id)
  if misfit('record:' .. run, 'stream') or misfit('record-index:' .. run, 'hash') or current_record(run, id) then
    return
  end
  -- A reply starts with a head of three bytes, and then its id, run and iteration.
  local start, who = call('GETRANGE', key, 0, 17 * 1024), cmsgpack.pack('id', id, 'run', run, 'iteration')
  local left_ms = call('PTTL', key)
  local ttl_s = left_ms < 0 and 2 ^ 31 or math.ceil(left_ms / 1000)
  if string.sub(start, 4, 3 + #who) ~= who then
    return
  end
  local widths = {[0xcc] = 2, [0xcd] = 3, [0xce] = 5, [0xcf] = 9}
  local job = {
    run = run, id = id, ttl_s = ttl_s, digest = call('GET', prefix .. 'digest:' .. run .. ':' .. id) or nil,
    who = string.sub(start, 4, 3 + #who + (widths[string.byte(start, 4 + #who)] or 1)),
  }
  local reply_bytes = call('STRLEN', key)
  append_records(run, {{
    job = job, status = status_in(start), reply_bytes = reply_bytes, bytes = JOB_OVERHEAD_BYTES + reply_bytes,
    form = '', own = '', rare = cmsgpack.pack({adopted = true}),
  }}, {})
end

local packed = call('HGET', prefix .. 'counters', 'adoption')
local scan, ended = packed and cmsgpack.unpack(packed) or {cursor = '0'}, ended_by_release()
if scan.cursor == '0' then
  local is_pausing = packed and math.abs(now - scan.time_ms) < (scan.steps - 1) * PAUSE_PER_STEP_MS
  if ended == (scan.ended or 0) or is_pausing then
    return encode(boolean(false))
  end
  scan.ended, scan.steps = ended, 0
end

local cursor, keys = unpack(call('SCAN', scan.cursor, 'MATCH', prefix .. 'result:*', 'COUNT', STEP, 'TYPE', 'string'))
for _, key in ipairs(keys) do
  local run, id = string.match(key, '^([^:]+):([^:]+)$', #prefix + #'result:' + 1)
  if run then
    adopt(key, run, id)
  end
end
scan.cursor, scan.steps, scan.time_ms = cursor, scan.steps + 1, now
call('HSET', prefix .. 'counters', 'adoption', cmsgpack.pack(scan))
return encode(boolean(cursor ~= '0'))
