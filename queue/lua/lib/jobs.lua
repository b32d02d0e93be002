-- The hashes of pending jobs. A job's name is "run:id".

local JOB_FORMAT = 1

-- All of a job's hash but its message, which may be large and is read only to be run.
local JOB_FIELDS = {
  'v', 'run', 'id', 'iteration', 'who', 'meta', 'digest', 'priority', 'seed', 'policy', 'ttl_s', 'dead_letter',
  'refs', 'frames', 'size', 'seq', 'queued_us', 'attempt', 'lost', 'replay', 'limits', 'history',
  'token', 'worker', 'started_ms', 'needs', 'lane',
}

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
      local may_be_file = string.find(ref, ':', 1, true) and string.find(job.needs or '', ',files', 1, true)
      return 'there is no ' .. (may_be_file and 'stored file or ' or '') .. 'frame "' .. ref .. '"'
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
