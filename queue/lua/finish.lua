#!lua flags=allow-oom
-- Ends a job with the reply that its worker packed. Safe to repeat, since the first call ends the lease.
-- `size` is "large" for a reply that needs room, "dropped" for one that has lost its bulk, and otherwise "".
-- `verdicts` is a packed map from each check that was made to its verdict.
-- `is_held` is "1" where the worker has the job's checkpoint in memory. `resumed` is "hits", "rebuilds" or "".
-- Result: "done"; "stale" where the lease is no longer that one; "missing" where an upload must be repeated;
-- "full" where Redis has no room for the reply, which must be made smaller; "stopping" where a cancel came just
-- before, so the reply must be made `cancelled`.
--include common frames jobs needs waiting leases dead records recording settle chains stops holders claims memory

local EVENTS_CAP = 100000

local name, token, status, reply, reason, run_ms, packed_events, upload, chunks, keep, kept_id, size, verdicts,
  more_bytes, value_hash, is_held, resumed = unpack(ARGV, OWN_ARGS)

local job = load_job(name)
if not job or job.token ~= token then
  return fill_slots('stale')
end
if status ~= 'cancelled' and is_stopping(name) then
  return fill_slots('stopping')
end
if not has_chunks(upload, chunks) or keep ~= '' and not resolve_frame(kept_id) then
  return fill_slots('missing')
end

-- The reply is stored twice: on its reply key, and as the job's result.
if size == 'large' and 2 * #reply > (room_for_bulk() or math.huge) then
  return fill_slots('full')
end

local events, layers, seen = cmsgpack.unpack(packed_events), {}, {}
for _, event in ipairs(events) do
  if not seen[event.layer] then
    seen[event.layer] = true
    layers[#layers + 1] = event.layer
  end
end

local ending = {status = status, reply = reply, reason = reason, run_ms = tonumber(run_ms), layers = layers}
ending.lost_bulk, ending.verdicts = size == 'dropped', verdicts
ending.more_bytes, ending.value_hash = tonumber(more_bytes), value_hash ~= '' and value_hash or nil
if keep ~= '' then
  ending.keep, ending.kept_id = keep, kept_id
end
settle(job, ending, worker.dead_cap)
end_lease(job)
each_chunk('EXPIRE', upload, chunks, job.ttl_s)

if keep ~= '' then
  local key = prefix .. 'kept:' .. job.run .. ':' .. keep
  call('SET', key, next_name_entry(call('GET', key), kept_id), 'EX', job.ttl_s)
  local frame = prefix .. 'frame:' .. kept_id
  local is_first_maker = call('HSETNX', frame, 'made_by', encode(record({}, job))) == 1
  -- A job that keeps one of its own frames unchanged has not made it.
  if not string.find(job.frames, kept_id, 1, true) then
    call('HSET', frame, 'maker', job.run .. '/' .. (ending.record_entry or '') .. '/' .. job.id)
  elseif is_first_maker then
    call('HSET', frame, 'maker', '-')
  end
  if not ending.record_entry then
    hold_frame(kept_id, job.ttl_s * 1000)
  elseif (tonumber(call('ZSCORE', prefix .. 'frame-expiry', kept_id)) or 0) <= now + FRAME_GRACE_MS then
    -- The record has the frame now, so the short hold of its upload would only delay the run's removal.
    call('ZREM', prefix .. 'frame-expiry', kept_id)
  end
end

if job.chain then
  if is_held == '1' and status == 'ok' then
    holders().note_holding(worker.name, checkpoint_key(job), now)
  end
  if resumed ~= '' then
    count('checkpoint:' .. resumed, 1)
  end
  chains().advance_now(worker.dead_cap, worker.name)
end

-- The reply has the events too, so a stream that someone has overwritten is no reason to fail.
for _, event in ipairs(events) do
  redis.pcall('XADD', prefix .. 'events', 'MAXLEN', '~', EVENTS_CAP, '*',
    'run', job.run, 'iteration', job.iteration, 'id', job.id, 'attempt', job.attempt, 'layer', event.layer,
    'rule', event.rule, 'subject', event.subject or '', 'line', event.line or '', 'message', event.message or '')
end
return fill_slots('done')
