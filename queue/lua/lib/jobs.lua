-- Pending jobs, and their moves between waiting and running. A job's name is "run:id".

local JOB_FORMAT = 1
local MAX_LOST = 3

-- All of a job's hash but its message, which may be large and is read only to be run.
local JOB_FIELDS = {
  'v', 'run', 'id', 'iteration', 'who', 'meta', 'digest', 'priority', 'seed', 'policy', 'ttl_s', 'dead_letter',
  'refs', 'frames', 'size', 'seq', 'queued_us', 'attempt', 'lost', 'replay', 'limits', 'history',
  'token', 'worker', 'started_ms',
}

-- Scores pack several figures into a double's 53 bits, the priority highest.
local PRIORITY_STEP, SLOTS_STEP, MAX_SLOTS = 2 ^ 51, 2 ^ 39, 4095

local function expect_queue()
  expect('zset', 'runs', 'waiting', 'leases')
  expect('hash', 'counters')
end

local function key_clash(job)
  return misfit('job:' .. job.name, 'hash')
    or misfit('ready:' .. job.run, 'zset') or misfit('running:' .. job.run, 'zset')
end

local function load_job(name)
  local job = read_hash('job:' .. name, JOB_FIELDS)
  job.name, job.stored = name, true
  return job.run and job
end

local function write_job(key, job)
  local fields = {'message', job.message}
  for _, field in ipairs(JOB_FIELDS) do
    if job[field] then
      fields[#fields + 1] = field
      fields[#fields + 1] = job[field]
    end
  end
  call('HSET', prefix .. key, unpack(fields))
end

-- Gives the job its frames' ids, or says which frame is missing.
local function bind_frames(job)
  local ids = {}
  for ref in string.gmatch(job.refs or '', '%S+') do
    local id = resolve_frame(ref, job.run)
    if not id then
      return 'there is no frame "' .. ref .. '"'
    end
    ids[#ids + 1] = id
  end
  job.frames = table.concat(ids, ' ')
  ref_frames(job.frames, 1)
end

-- The digest of the job that owns this name, while it is pending or its result lives.
local function owner_of(name)
  return call('HGET', prefix .. 'job:' .. name, 'digest')
    or type_of('result:' .. name) == 'string' and call('GET', prefix .. 'digest:' .. name)
end

local function wake(workers, reason)
  for _, worker in ipairs(workers) do
    call('RPUSH', prefix .. 'wake:' .. worker, reason)
    call('EXPIRE', prefix .. 'wake:' .. worker, 60)
  end
end

-- Wakes one worker more than there are jobs, in case one of those workers has just died.
local function wake_idle(jobs)
  wake(call('SPOP', prefix .. 'idle', jobs + 1), 'claim')
end

-- Claims take the lowest score: by priority, then by the slots that the run is using, then the run that has waited longest.
local function run_score(run, priority, turn)
  local slots = math.min(call('ZCARD', prefix .. 'running:' .. run), MAX_SLOTS)
  return priority * PRIORITY_STEP + slots * SLOTS_STEP + turn % SLOTS_STEP
end

-- Call this after a run's jobs or slots have changed. The run goes behind those that rank the same.
local function rank_run(run)
  local first = call('ZRANGE', prefix .. 'ready:' .. run, 0, 0, 'WITHSCORES')[2]
  if first then
    call('ZADD', prefix .. 'runs', run_score(run, math.floor(first / PRIORITY_STEP), count('seq', 1)), run)
  else
    call('ZREM', prefix .. 'runs', run)
  end
end

local function is_last_try(job)
  return tonumber(job.lost) == MAX_LOST - 1
end

-- A job keeps its `seq`, so one that comes back stands ahead of those that never started.
local function enqueue(job)
  call('ZADD', prefix .. 'waiting', math.floor(job.queued_us / 1000), job.name)
  if is_last_try(job) then
    call('ZADD', prefix .. 'last-tries', job.seq, job.name)
    wake_idle(call('SCARD', prefix .. 'idle'))
  else
    call('ZADD', prefix .. 'ready:' .. job.run, job.priority * PRIORITY_STEP + job.seq, job.id)
    call('ZADD', prefix .. 'runs', 'LT', run_score(job.run, job.priority, job.seq), job.run)
  end
end

local function dequeue(job)
  call('ZREM', prefix .. 'waiting', job.name)
  if is_last_try(job) then
    call('ZREM', prefix .. 'last-tries', job.name)
    wake(call('SMEMBERS', prefix .. 'clearing'), 'claim')
    call('DEL', prefix .. 'clearing')
  else
    call('ZREM', prefix .. 'ready:' .. job.run, job.id)
  end
end

local function end_lease(job)
  call('ZREM', prefix .. 'leases', job.name)
  call('ZREM', prefix .. 'running:' .. job.run, job.id)
  rank_run(job.run)
end

-- Ends a running job's lease, and makes it wait again.
local function return_to_waiting(job)
  end_lease(job)
  call('HDEL', prefix .. 'job:' .. job.name, 'token', 'worker', 'started_ms')
  call('HSET', prefix .. 'job:' .. job.name, 'attempt', job.attempt, 'lost', job.lost)
  enqueue(job)
end

-- Puts a running job back as if it had never been claimed.
local function requeue(job)
  job.attempt = job.attempt - 1
  return_to_waiting(job)
end
