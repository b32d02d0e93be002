#!lua flags=allow-oom
-- A worker's regular call: it renews its leases, reaps those of others, and learns how the queue stands.
-- ARGV: the eleven values below, then the name and token of each lease. Answer: a packed map.
--include common packing frames chunks collection jobs binding waking leases needs waiting record_keys records recording settle endings chains stops stranded arrivals clock memory holders pruning

local name, lease_ms, dead_cap, slots, state, offer, offer_digest, features, knows_all_workers, is_first_beat,
  policy_texts = unpack(ARGV, 1, 11)
lease_ms, dead_cap = tonumber(lease_ms), tonumber(dead_cap)
local FIRST_LEASE, MOST_REAPED = 12, 256

-- A worker's offer counts until the worker is reaped, so its hash must outlast an outage.
local WORKER_HASH_MS = 86400000

local function stop_clearing(worker)
  for _, lane in ipairs(all_lanes()) do
    call('SREM', lane_key(lane, 'clearing'), worker)
  end
end

-- A reply names its policy by hash. The text stays here, so that a run can be exported with it after it was edited.
local function keep_policy_texts()
  local MOST, key = 1000, prefix .. 'policies'
  for hash, text in pairs(policy_texts ~= '' and not misfit('policies', 'hash') and cmsgpack.unpack(policy_texts) or {}) do
    if call('HEXISTS', key, hash) == 0 and call('HLEN', key) >= MOST then
      call('HDEL', key, call('HRANDFIELD', key))
    end
    call('HSET', key, hash, text)
  end
end

local function sign_in()
  keep_policy_texts()
  if not layout then
    call('SET', prefix .. 'layout', LAYOUT)
  end
  local key = prefix .. 'worker:' .. name
  call('HSET', key, 'slots', slots, 'state', state, 'lease_ms', lease_ms, 'offer', offer,
    'offer_digest', offer_digest, 'features', features, 'seen_ms', now)
  call('PEXPIRE', key, lease_ms + WORKER_HASH_MS)
  call('PEXPIRE', prefix .. 'holdings:' .. name, lease_ms + WORKER_HASH_MS)
  call('ZADD', prefix .. 'workers', now + lease_ms, name)
  if state ~= 'serving' then
    stop_clearing(name)
  end
end

local function sign_off(worker)
  call('ZREM', prefix .. 'workers', worker)
  call('SREM', prefix .. 'idle', worker)
  stop_clearing(worker)
  call('DEL', prefix .. 'worker:' .. worker, prefix .. 'wake:' .. worker)
  call('UNLINK', prefix .. 'holdings:' .. worker)
end

-- Gives the leases that are no longer this worker's, and those of jobs that it is to stop as cancelled. A lease that
-- ran out but was not reaped is as good as new.
local function renew()
  local gone, stopping = {}, {}
  for i = FIRST_LEASE, #ARGV, 2 do
    local job = read_hash('job:' .. ARGV[i], {'token', 'needs'})
    if job.token == ARGV[i + 1] then
      set_lease(ARGV[i], job.needs, lease_ms)
      stopping[#stopping + 1] = is_stopping(ARGV[i]) and list({ARGV[i], ARGV[i + 1]}) or nil
    else
      gone[#gone + 1] = list({ARGV[i], ARGV[i + 1]})
    end
  end
  return gone, stopping
end

-- Where no worker at all was heard for a while, Redis itself was away or stalled, or its clock jumped forward. The
-- others' leases have run out through no fault of theirs, so they get one lease to come back. False during that time.
local function record_pulse()
  local pulse = read_hash('counters', {'pulse_ms', 'steady_ms'})
  local silence_ms = now - (pulse.pulse_ms or now)
  local steady_ms = tonumber(pulse.steady_ms) or 0
  if silence_ms < 0 then
    call('HSET', prefix .. 'counters', 'clock_step_ms', -silence_ms)
  end
  -- A time more than a lease ahead was set before the clock stepped back.
  if silence_ms > lease_ms / 2 or steady_ms > now + lease_ms then
    steady_ms = now + lease_ms
  end
  call('HSET', prefix .. 'counters', 'pulse_ms', now, 'steady_ms', steady_ms)
  return now >= steady_ms
end

-- A job that was claimed ahead may never have started, so the loss does not count against it. It joins no second batch.
local function reap(job)
  job.lost = job.lost + (is_ahead(job.name) and 0 or 1)
  if job.lost < MAX_LOST then
    call('HSET', prefix .. 'job:' .. job.name, 'history', history_with(job, 'lost'))
    return_to_waiting(job)
    return
  end
  local ending = make_ending(job, 'failed', 'WorkerLost', MAX_LOST .. ' workers in turn were lost while holding the job',
    'The job may be what ends them, as by using up their hosts\' memory. `paddock dlq show` lists the attempts.')
  ending.attempt_ending = 'lost'
  settle(job, ending, dead_cap)
  end_lease(job)
end

local function overdue(key, base)
  return call('ZRANGE', prefix .. key, base, base + now, 'BYSCORE', 'LIMIT', 0, MOST_REAPED)
end

local function reap_all()
  for _, worker in ipairs(overdue('workers', 0)) do
    sign_off(worker)
  end
  local reaped, names = {}, overdue('leases', 0)
  for _, job_name in ipairs(overdue('leases', FEATURE_LEASES)) do
    names[#names + 1] = job_name
  end
  for _, job_name in ipairs(names) do
    local job = load_job(job_name)
    if job and is_stopping(job_name) then
      cancel_now(job)
    elseif job then
      reap(job)
      reaped[#reaped + 1] = map({'job', job_name, 'worker', job.worker, 'failed', boolean(job.lost == MAX_LOST)})
    else
      call('ZREM', prefix .. 'leases', job_name)
    end
  end
  if #reaped > 0 then
    wake_idle(#reaped)
  end
  return reaped
end

local function worker_that_differs()
  for _, worker in ipairs(call('ZRANGE', prefix .. 'workers', now, '+inf', 'BYSCORE')) do
    local digest = call('HGET', prefix .. 'worker:' .. worker, 'offer_digest')
    if digest and digest ~= offer_digest then
      return worker
    end
  end
  return false
end

local problem = false

-- Records take commands that an ACL written for version 0.1.0 lacks. Jobs that need no record must still run.
local function or_report(step, ...)
  local succeeded, result = pcall(step, ...)
  problem = not succeeded and (result.err or result) or problem
  return succeeded and result
end

-- The scripts that run for every job check only the keys that they always use. A worker whose heartbeat fails calls
-- none of them, so the rest are checked here.
expect_queue()
expect_dead()
expect('zset', 'workers', 'lanes', 'last-tries', 'tombstones', 'arrivals', 'frame-expiry', 'garbage')
expect('zset', 'awaited', 'parked', 'recorded', 'record-due')
expect('set', 'idle', 'clearing')
expect('hash', 'frame-names')

local pushed_us = last_push_us()
if state == 'gone' then
  sign_off(name)
else
  sign_in()
end
local gone, stopping = renew()
local may_judge = record_pulse() and knows_all_workers == '1'
clock_steps().mend_deadlines(lease_ms)
clock_steps().mend_arrivals()
local reaped = may_judge and state ~= 'draining' and state ~= 'gone' and reap_all() or {}
local has_more = clock_steps().mend_waits() or #reaped >= MOST_REAPED
has_more = stranded().tend_lanes(may_judge, dead_cap) or has_more
holders().unpark_overdue()
has_more = or_report(chains().advance, now, dead_cap) or has_more
has_more = or_report(pruning().prune_records) or has_more
has_more = collect_frames() or has_more

-- Tombstones go as messages are read. Where someone deleted those instead, they would catch later jobs.
local unread = unread_messages()
if unread == 0 then
  call('DEL', prefix .. 'tombstones')
end
mark_arrivals(unread, pushed_us)

return encode(map({
  'gone', list(gone),
  'stopping', list(stopping),
  'reaped', list(reaped),
  'differs_from', is_first_beat == '1' and worker_that_differs(),
  'problem', problem,
  'has_more', boolean(has_more),
  'unread', unread,
  'triage', length_of('triage'),
  'waiting', call('ZCARD', prefix .. 'waiting'),
  'running', call('ZCARD', prefix .. 'leases'),
  'oldest_wait_ms', oldest_wait_ms(),
  'dead_letters', call('ZCARD', prefix .. 'dead'),
  'dead_dropped', counter('dead_dropped'),
  'memory', memory_record(),
  'replies_dropped', counter('replies_dropped'),
}))
