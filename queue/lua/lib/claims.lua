-- A script that a worker calls on its control link ends by filling that worker's free slots.
-- ARGV starts with the six values below. The answer is {the script's own result, the claims}.

local worker = {
  name = ARGV[1],
  token = ARGV[2], -- never used before, so it fences the leases that this call makes
  lease_ms = tonumber(ARGV[3]),
  dead_cap = tonumber(ARGV[4]),
  free = tonumber(ARGV[5]),
  empty = ARGV[6] == '1', -- it holds no other job
}
local OWN_ARGS = 7

local claims = {}
local positions = {} -- By job name, for the messages that came with this call. The worker has their bytes.

expect_queue()

local function grant(job)
  job.attempt, job.token, job.worker, job.started_ms = job.attempt + 1, worker.token, worker.name, now
  if job.stored then
    call('HSET', prefix .. 'job:' .. job.name,
      'attempt', job.attempt, 'token', job.token, 'worker', job.worker, 'started_ms', now)
  else
    write_job('job:' .. job.name, job)
  end
  call('ZADD', prefix .. 'leases', now + worker.lease_ms, job.name)
  call('ZADD', prefix .. 'running:' .. job.run, job.seq, job.id)
  worker.free = worker.free - 1
  claims[#claims + 1] = {
    positions[job.name] or call('HGET', prefix .. 'job:' .. job.name, 'message'),
    job.run, job.id, tonumber(job.seed), job.attempt, tonumber(job.replay), math.max(now_us - job.queued_us, 0),
    job.limits or '', job.frames, is_last_try(job) and 1 or 0,
  }
end

-- A last try runs alone. Under load no worker is ever empty by chance, so for each last try one worker stops
-- claiming, in `clearing`, until some worker is. True where this worker is to take nothing more.
local function serve_last_try()
  local name = call('ZRANGE', prefix .. 'last-tries', 0, 0)[1]
  if not name then
    return false
  end
  local job = load_job(name)
  if not job then
    call('ZREM', prefix .. 'last-tries', name)
    call('ZREM', prefix .. 'waiting', name)
    return false
  end
  if worker.empty then
    dequeue(job)
    grant(job)
    return true
  end
  if call('SCARD', prefix .. 'clearing') < call('ZCARD', prefix .. 'last-tries') then
    call('SADD', prefix .. 'clearing', worker.name)
  end
  return call('SISMEMBER', prefix .. 'clearing', worker.name) == 1
end

local function claim_from(run)
  local id = call('ZPOPMIN', prefix .. 'ready:' .. run)[1]
  if id then
    call('ZREM', prefix .. 'waiting', run .. ':' .. id)
    -- Only eviction, or someone's DEL, leaves a name without its job.
    local job = load_job(run .. ':' .. id)
    if job then
      grant(job)
    end
  end
  rank_run(run)
end

local function fill_slots(result)
  if worker.free > 0 and serve_last_try() then
    worker.free = 0
  end
  while worker.free > 0 do
    local run = call('ZRANGE', prefix .. 'runs', 0, 0)[1]
    if not run then
      call('SADD', prefix .. 'idle', worker.name)
      return {result, claims}
    end
    claim_from(run)
  end
  if call('EXISTS', prefix .. 'runs', prefix .. 'idle') == 2 then
    wake_idle(call('ZCARD', prefix .. 'waiting'))
  end
  return {result, claims}
end
