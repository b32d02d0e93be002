#!lua flags=allow-oom
-- A worker's regular call: it renews its leases, reaps those of others, and learns how the queue stands.
-- ARGV: the nine values below, then the name and token of each lease. Answer: a packed map.
--include common frames jobs dead settle

local name, lease_ms, dead_cap, slots, state, offer, offer_digest, may_reap, is_hello = unpack(ARGV, 1, 9)
local FIRST_LEASE = 10

local function sign_in()
  if not layout then
    call('SET', prefix .. 'layout', LAYOUT)
  end
  local key = prefix .. 'worker:' .. name
  call('HSET', key, 'slots', slots, 'state', state, 'lease_ms', lease_ms, 'offer', offer,
    'offer_digest', offer_digest, 'seen_ms', now)
  call('PEXPIRE', key, lease_ms)
  call('ZADD', prefix .. 'workers', now + lease_ms, name)
  if state ~= 'serving' then
    call('SREM', prefix .. 'clearing', name)
  end
end

local function sign_off(worker)
  call('ZREM', prefix .. 'workers', worker)
  call('SREM', prefix .. 'idle', worker)
  call('SREM', prefix .. 'clearing', worker)
  call('DEL', prefix .. 'worker:' .. worker, prefix .. 'wake:' .. worker)
end

-- Gives the leases that are no longer this worker's. One that ran out but was not reaped is as good as new.
local function renew()
  local gone = {}
  for i = FIRST_LEASE, #ARGV, 2 do
    if call('HGET', prefix .. 'job:' .. ARGV[i], 'token') == ARGV[i + 1] then
      call('ZADD', prefix .. 'leases', now + lease_ms, ARGV[i])
    else
      gone[#gone + 1] = list({ARGV[i], ARGV[i + 1]})
    end
  end
  return gone
end

-- Where no worker at all was heard for a while, Redis itself was away or stalled. The others' leases have run
-- out through no fault of theirs, so they get one lease to come back.
local function is_steady()
  local pulse = read_hash('counters', {'pulse_ms', 'steady_ms'})
  local steady_ms = tonumber(pulse.steady_ms) or 0
  if pulse.pulse_ms and now - pulse.pulse_ms > lease_ms / 2 then
    steady_ms = now + lease_ms
  end
  call('HSET', prefix .. 'counters', 'pulse_ms', now, 'steady_ms', steady_ms)
  return now >= steady_ms
end

local function reap(job)
  job.lost = job.lost + 1
  if job.lost < MAX_LOST then
    call('HSET', prefix .. 'job:' .. job.name, 'history', history_with(job, 'lost'))
    return_to_waiting(job)
    return
  end
  local ending = verdict(job, 'failed', 'WorkerLost', MAX_LOST .. ' workers in turn were lost while holding the job',
    'The job may be what ends them, as by using up their hosts\' memory. `paddock dlq show` lists the attempts.')
  ending.attempt_ending = 'lost'
  settle(job, ending, tonumber(dead_cap))
  end_lease(job)
end

local function overdue(key)
  return call('ZRANGE', prefix .. key, '-inf', now, 'BYSCORE', 'LIMIT', 0, 256)
end

local function reap_all()
  local reaped = {}
  for _, job_name in ipairs(overdue('leases')) do
    local job = load_job(job_name)
    if job then
      reap(job)
      reaped[#reaped + 1] = record({'job', job_name, 'worker', job.worker, 'failed', boolean(job.lost == MAX_LOST)})
    else
      call('ZREM', prefix .. 'leases', job_name)
    end
  end
  for _, worker in ipairs(overdue('workers')) do
    sign_off(worker)
  end
  if #reaped > 0 then
    wake_idle(#reaped)
  end
  return reaped
end

local function worker_that_differs()
  for _, worker in ipairs(call('ZRANGE', prefix .. 'workers', 0, -1)) do
    local digest = call('HGET', prefix .. 'worker:' .. worker, 'offer_digest')
    if digest and digest ~= offer_digest then
      return worker
    end
  end
  return false
end

expect_queue()
if state == 'gone' then
  sign_off(name)
else
  sign_in()
end
local gone = renew()
local reaped = is_steady() and may_reap == '1' and reap_all() or {}
local has_garbage = collect_frames()

-- Tombstones go as messages are read. Where someone deleted those instead, they would catch later jobs.
local unread = unread_messages()
if unread == 0 then
  call('DEL', prefix .. 'tombstones')
end

return encode(record({
  'gone', list(gone),
  'reaped', list(reaped),
  'differs_from', is_hello == '1' and worker_that_differs(),
  'has_garbage', boolean(has_garbage),
  'unread', unread,
  'triage', length_of('triage'),
  'waiting', call('ZCARD', prefix .. 'waiting'),
  'running', call('ZCARD', prefix .. 'leases'),
  'oldest_wait_ms', oldest_wait_ms(),
  'dead_letters', call('ZCARD', prefix .. 'dead'),
  'dead_dropped', counter('dead_dropped'),
}))
