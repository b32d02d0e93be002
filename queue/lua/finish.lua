#!lua flags=allow-oom
-- Ends jobs of one run with the replies that their worker packed. Safe to repeat, since the first call ends the leases.
-- ARGV, after the worker's: how many jobs it would claim ahead; the run; the id of a job that was claimed ahead and
-- now has the slot, or ""; and then for each job its id, token, status, reply and run_ms, the names and values of those
-- details that it has, and "". queue/consumer/ending.c lists the details.
-- Result, for each job: "done"; "stale" where the lease is no longer that one; "missing" where an upload must be
-- repeated; "full" where Redis has no room for the reply, which must be made smaller; "stopping" where a cancel came
-- just before, so the reply must be made `cancelled`.
--include common frames jobs needs waiting leases dead records recording settle chains stops holders claims memory

local EVENTS_CAP = 100000
local run, in_slot = ARGV[OWN_ARGS + 1], ARGV[OWN_ARGS + 2]
worker.ahead = tonumber(ARGV[OWN_ARGS])

-- Most jobs end `ok` with no details, and for those half of the hash will do. Gives nil for any other job.
local function load_plain_job(id, name)
  local token, iteration, who, digest, seed, ttl_s, frames, seq, queued_us, started_ms, needs, parts, makers, chain,
    limits, stopping = unpack(call('HMGET', prefix .. 'job:' .. name, 'token', 'iteration', 'who', 'digest', 'seed',
    'ttl_s', 'frames', 'seq', 'queued_us', 'started_ms', 'needs', 'parts', 'makers', 'chain', 'limits', 'stopping'))
  return parts and not (makers or chain or limits or stopping) and {
    name = name, run = run, id = id, stored = true, is_partial = true, token = token, iteration = iteration, who = who,
    digest = digest, seed = seed, ttl_s = ttl_s, frames = frames, seq = seq, queued_us = queued_us,
    started_ms = started_ms, needs = needs, parts = parts, ending = false,
  }
end

local function obstacle(job, token, ending)
  if not job or job.token ~= token then
    return 'stale'
  elseif job.is_partial then
    return nil
  elseif ending.status ~= 'cancelled' and is_stopping(job.name) then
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
  local key, frame = prefix .. 'kept:' .. run .. ':' .. ending.keep, prefix .. 'frame:' .. ending.kept_id
  call('SET', key, next_name_entry(call('GET', key), ending.kept_id), 'EX', job.ttl_s)
  local is_first_maker = call('HSETNX', frame, 'made_by', encode(record({}, job))) == 1
  -- A job that keeps one of its own frames unchanged has not made it.
  if not string.find(job.frames, ending.kept_id, 1, true) then
    call('HSET', frame, 'maker', run .. '/' .. (ending.record_entry or '') .. '/' .. job.id)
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
      'run', run, 'iteration', job.iteration, 'id', job.id, 'attempt', job.attempt, 'layer', event.layer,
      'rule', event.rule, 'subject', event.subject or '', 'line', event.line or '', 'message', event.message or '')
  end
end

local jobs, results, at = {}, {}, OWN_ARGS + 3
while ARGV[at] do
  local id, token, name = ARGV[at], ARGV[at + 1], run .. ':' .. ARGV[at]
  local ending = {status = ARGV[at + 2], reply = ARGV[at + 3], run_ms = tonumber(ARGV[at + 4]), reason = '',
    reply_key = false, record_entry = false}
  at = at + 5
  local job = ending.status == 'ok' and ARGV[at] == '' and load_plain_job(id, name) or load_job(name)
  while ARGV[at] ~= '' do
    ending[ARGV[at]], at = ARGV[at + 1], at + 2
  end
  at = at + 1
  if ending.events then
    unpack_events(ending)
  end
  local result = obstacle(job, token, ending)
  if not result then
    job.ending, jobs[#jobs + 1] = ending, job
  end
  results[#results + 1] = result or 'done'
end

if jobs[1] then
  settle_all(jobs, worker.dead_cap)
  end_leases(jobs)
end
local its_seq = in_slot ~= '' and call('HGET', prefix .. 'job:' .. run .. ':' .. in_slot, 'seq')
if its_seq then
  call('ZADD', prefix .. 'running:' .. run, 'XX', its_seq, in_slot)
end
if has_ready_jobs() then
  rank_run(run)
end
for _, job in ipairs(jobs) do
  if not job.is_partial then
    store_details(job, job.ending)
  end
end
return fill_slots(results)
