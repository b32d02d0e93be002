-- What a finish does beyond `settle` for a job that is not plain. queue/consumer/ending.c lists an ending's details.

local EVENTS_CAP = 100000

local function obstacle(job, ending)
  if ending.status ~= 'cancelled' and is_stopping(job.name) then
    return 'stopping'
  elseif not has_chunks(ending.upload, ending.chunks or 0) or ending.keep and not resolve_frame(ending.kept_id) then
    return 'missing'
  end
  -- The reply is stored twice: on its reply key, and as the job's result.
  return ending.needs_room and 2 * #ending.reply > (room_for_bulk() or math.huge) and 'full'
end

local function unpack_events(ending)
  local seen = {}
  ending.events, ending.layers = cmsgpack.unpack(ending.events), {}
  for _, event in ipairs(ending.events) do
    ending.layers[#ending.layers + 1] = not seen[event.layer] and event.layer or nil
    seen[event.layer] = true
  end
end

local function name_kept_frame(job, ending)
  local key, frame = prefix .. 'kept:' .. job.run .. ':' .. ending.keep, prefix .. 'frame:' .. ending.kept_id
  call('SET', key, next_name_entry(call('GET', key), ending.kept_id), 'EX', job.ttl_s)
  local is_first_maker = call('HSETNX', frame, 'made_by', encode(map({}, job))) == 1
  -- A job that keeps one of its own frames unchanged has not made it.
  if not string.find(job.frames, ending.kept_id, 1, true) then
    call('HSET', frame, 'maker', job.run .. '/' .. (ending.record_entry or '') .. '/' .. job.id)
  elseif is_first_maker then
    call('HSET', frame, 'maker', '-')
  end
  if not ending.record_entry then
    hold_frame(ending.kept_id, job.ttl_s * 1000)
  elseif (tonumber(call('ZSCORE', prefix .. 'frame-expiry', ending.kept_id)) or 0) <= now + FRAME_GRACE_MS then
    -- The record has the frame now, so the short hold of its upload would only delay the run's removal.
    call('ZREM', prefix .. 'frame-expiry', ending.kept_id)
  end
end

local function store_details(job, ending)
  each_chunk('EXPIRE', ending.upload, ending.chunks or 0, job.ttl_s)
  if ending.keep then
    name_kept_frame(job, ending)
  end
  if job.chain then
    if ending.holds_checkpoint and ending.status == 'ok' then
      holders().note_holding(worker.name, checkpoint_key(job), now)
    end
    if ending.resumed then
      count('checkpoint:' .. ending.resumed, 1)
    end
    chains().advance_now(worker.dead_cap, worker.name)
  end
  -- The reply has the events too, so a stream that someone has overwritten is no reason to fail.
  for _, event in ipairs(ending.events or {}) do
    redis.pcall('XADD', prefix .. 'events', 'MAXLEN', '~', EVENTS_CAP, '*',
      'run', job.run, 'iteration', job.iteration, 'id', job.id, 'attempt', job.attempt, 'layer', event.layer,
      'rule', event.rule, 'subject', event.subject or '', 'line', event.line or '', 'message', event.message or '')
  end
end
