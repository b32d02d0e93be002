-- The hashes of pending jobs. A job's name is "run:id".

local JOB_FORMAT = '1'
local MAX_LOST = 3
local OPTIONAL_FIELDS = {'seq', 'frames', 'parts', 'makers', 'after', 'chain', 'token', 'worker', 'started_ms'}

local function expect_queue()
  expect('zset', 'runs', 'waiting', 'leases')
  expect('hash', 'counters')
end

local function expect_dead()
  expect('zset', 'dead', 'dead-ids')
end

local function is_last_try(job)
  return tonumber(job.lost) == MAX_LOST - 1
end

local function run_clash(run)
  return misfit('ready:' .. run, 'zset') or misfit('running:' .. run, 'zset')
end

-- All of a job's hash or a dead letter's but its message, which may be large and is read only to be run.
local function read_job(key)
  return read_hash(key, {
    'v', 'run', 'id', 'iteration', 'who', 'meta', 'digest', 'priority', 'seed', 'policy', 'ttl_s', 'dead_letter',
    'refs', 'frames', 'size', 'seq', 'queued_us', 'attempt', 'lost', 'replay', 'limits', 'history',
    'token', 'worker', 'started_ms', 'needs', 'lane', 'parts', 'makers', 'after', 'chain',
  })
end

local function load_job(name)
  local job = read_job('job:' .. name)
  job.name, job.stored = name, true
  return job.run and job
end

-- For a job that is being admitted.
local function write_job(key, job)
  local optional = {}
  for _, field in ipairs(OPTIONAL_FIELDS) do
    if job[field] then
      optional[#optional + 1] = field
      optional[#optional + 1] = job[field]
    end
  end
  call('HSET', prefix .. key, 'v', JOB_FORMAT, 'message', job.message, 'size', job.size, 'run', job.run, 'id', job.id,
    'iteration', job.iteration, 'who', job.who, 'meta', job.meta, 'digest', job.digest, 'priority', job.priority,
    'seed', job.seed, 'policy', job.policy, 'ttl_s', job.ttl_s, 'dead_letter', job.dead_letter, 'refs', job.refs,
    'needs', job.needs, 'queued_us', job.queued_us, 'attempt', job.attempt, 'lost', '0', 'replay', '0', unpack(optional))
end

-- A running job's checkpoint is known by this, which no other attempt at any job has.
local function checkpoint_key(job)
  return job.token .. '.' .. job.seq
end

-- Takes a job with `after` out of the lists of blocked jobs, if it is there. lib/chains.lua explains those.
local function unblock(job)
  call('ZREM', prefix .. 'blocked:' .. job.run, job.id)
  call('ZREM', prefix .. 'followers:' .. job.run .. ':' .. job.after, job.id)
end

-- The digest of the job that owns this name, while it is pending or its result lives.
local function owner_of(name)
  return call('HGET', prefix .. 'job:' .. name, 'digest')
    or type_of('result:' .. name) == 'string' and call('GET', prefix .. 'digest:' .. name)
end
