-- A job's end: its one reply, its result, the records that it leaves, and perhaps a dead letter.

local RECENT_CAP, HISTORY_CAP = 10000, 32
local LIVE_AFTER_END_S = 30
local MOST_WATCHERS, MAILBOX_S = 10000, 60

local DEAD_LETTER_UNDER = {
  limit = 'faults', crashed = 'faults', failed = 'faults', invalid = 'faults',
  error = 'all', rejected = 'all', denied = 'all',
}

local function waited_ms(job)
  return math.max((job.started_ms or now) - math.floor(job.queued_us / 1000), 0)
end

local function history_with(job, ending)
  local history = job.history and cmsgpack.unpack(job.history) or {}
  if job.worker then
    history[#history + 1] = {
      attempt = tonumber(job.attempt), worker = job.worker, started_ms = tonumber(job.started_ms), ended_ms = now,
      ending = ending,
    }
  end
  if #history > HISTORY_CAP then
    table.remove(history, 1)
  end
  return cmsgpack.pack(history)
end

local function bury(job, ending, cap)
  local entry = count('dead_entry', 1)
  local key, bytes = 'dead:' .. entry, job.size + #ending.reply
  if job.stored then
    call('RENAME', prefix .. 'job:' .. job.name, prefix .. key)
    call('HDEL', prefix .. key, 'token', 'worker', 'started_ms')
  else
    write_job(key, job)
  end
  call('HSET', prefix .. key, 'status', ending.status, 'reason', ending.reason, 'reply', ending.reply,
    'died_ms', now, 'bytes', bytes, 'attempt', math.max(job.attempt, 1),
    'history', history_with(job, ending.attempt_ending or ending.status))
  if job.unfit then
    call('HSET', prefix .. key, 'unfit', job.unfit)
  end
  call('ZADD', prefix .. 'dead', entry, entry)
  call('ZADD', prefix .. 'dead-ids', 0, dead_id(job, entry))
  count('dead_bytes', bytes)
  trim_dead(cap)
  return entry
end

local function deliver(job, reply_key, reply)
  if call('RPUSH', prefix .. reply_key, reply) == 1 then
    call('EXPIRE', prefix .. reply_key, job.ttl_s)
  else
    call('EXPIRE', prefix .. reply_key, job.ttl_s, 'GT')
  end
end

-- Clients that wait for this one job have left their mailboxes' names with await.lua.
local function tell_watchers(job)
  local key = prefix .. 'watchers:' .. job.name
  for _, mailbox in ipairs(redis.pcall('SPOP', key, MOST_WATCHERS)) do
    redis.pcall('RPUSH', prefix .. 'mailbox:' .. mailbox, job.name)
    call('EXPIRE', prefix .. 'mailbox:' .. mailbox, MAILBOX_S)
  end
end

-- For the dashboard. An error here must not stop the job's end.
local function note_recent(job, ending)
  count('status:' .. ending.status, 1)
  count('settled', 1)
  if ending.lost_bulk then
    count('replies_dropped', 1)
  end
  for _, layer in ipairs(ending.layers or {}) do
    count('layer:' .. layer, 1)
  end
  local fields = {
    'v', 2,
    'seq', tonumber(job.seq) or false,
    'status', ending.status,
    'ended_ms', now,
    'queue_ms', waited_ms(job),
    'run_ms', ending.run_ms or 0,
    'layers', list(ending.layers or {}),
  }
  local has_verdicts = ending.verdicts and ending.verdicts ~= '\128' -- That byte is an empty map.
  for name, value in pairs({refused = job.intruder and boolean(true), verdicts = has_verdicts and {ending.verdicts}}) do
    if value then
      fields[#fields + 1], fields[#fields + 2] = name, value
    end
  end
  redis.pcall('XADD', prefix .. 'recent', 'MAXLEN', '~', RECENT_CAP, '*', 'job', encode(record(fields, job)))
end

-- `ending` has the status, the packed reply and a reason in a line. Gives the dead letter's entry, if one was
-- made. The caller takes the job out of the lists that it was in, afterwards.
local function settle(job, ending, dead_cap)
  local reply_key = job.run ~= '' and 'reply:' .. job.run .. ':' .. job.iteration
  local blocked = reply_key and misfit(reply_key, 'list')
  local under = ending.lost_bulk and 'faults' or DEAD_LETTER_UNDER[ending.status]
  local dead = blocked or not reply_key or under and (job.dead_letter == under or job.dead_letter == 'all')
  if dead then
    expect_dead()
  end

  if blocked then
    ending.reason = 'the reply could not be delivered: ' .. blocked
  elseif reply_key then
    deliver(job, reply_key, ending.reply)
  end
  if reply_key and not job.intruder then
    call('SET', prefix .. 'result:' .. job.name, ending.reply, 'EX', job.ttl_s)
    call('SET', prefix .. 'digest:' .. job.name, job.digest, 'EX', job.ttl_s)
    ending.record_entry = save_record(job, ending, dead)
  end
  if job.chain and not job.intruder then
    call('ZADD', prefix .. 'awaited', 'XX', 0, job.name)
    if job.after then
      unblock(job)
    end
  end
  -- The stream must not outlive the reply, since another job may then take the id.
  if not job.intruder and string.find(job.needs or '', ',live', 1, true) then
    call('EXPIRE', prefix .. 'live:' .. job.name, math.min(LIVE_AFTER_END_S, job.ttl_s))
  end
  tell_watchers(job)
  note_recent(job, ending)
  if dead then
    return bury(job, ending, dead_cap)
  end
  if job.stored then
    call('UNLINK', prefix .. 'job:' .. job.name)
    ref_frames(job.frames, -1)
  end
end

-- The ending of a job that no cell finished. Its reply has the fields of schemas/reply_pack.c.
local function verdict(job, status, error_type, message, hint)
  local reply = record({
    'v', 1,
    'meta', {job.meta},
    'attempt', math.max(job.attempt, 1),
    'replay', tonumber(job.replay),
    'status', status,
    'value', false,
    'preview', '',
    'stdout', '',
    'stderr', '',
    'error', record({'type', error_type, 'message', message, 'line', false, 'traceback', '', 'hint', hint or false}),
    'events', list({}),
    'artifacts', record({}),
    'lookahead', false,
    'kept', false,
    'usage', record({'queue_ms', waited_ms(job), 'run_ms', 0, 'cpu_ms', 0, 'peak_memory_mb', 0}),
    'provenance', false,
  }, job)
  return {status = status, reply = encode(reply), reason = message}
end

local function cancellation(job)
  return verdict(job, 'cancelled', 'Cancelled', 'the job was cancelled')
end
