-- The hashes of pending jobs. A job's name is "run:id".

local JOB_FORMAT = '1'
local OPTIONAL_FIELDS = {'seq', 'frames', 'parts', 'makers', 'after', 'chain', 'token', 'worker', 'started_ms'}

local function expect_queue()
  expect('zset', 'runs', 'waiting', 'leases')
  expect('hash', 'counters')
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

-- Names the job that made a frame with `keep`, as "run/entry/id", where the entry is that of its record. The entry is
-- empty where version 0.1.0 ended that job. Gives "-" for a frame that no job made.
local function maker_of(run, ref, id, is_kept)
  if is_kept then
    local noted = redis.pcall('HGET', prefix .. 'record-index:' .. run, 'maker:' .. ref)
    local maker, made = string.match(type(noted) == 'string' and noted or '', '(%S+) (%S+)')
    if made == id then
      return run .. '/' .. maker
    end
  elseif ref ~= id then
    return '-'
  end
  local frame = read_hash('frame:' .. id, {'maker', 'made_by'})
  local made_by = frame.made_by and cmsgpack.unpack(frame.made_by)
  return not is_kept and frame.maker or made_by and made_by.run .. '//' .. made_by.id or '-'
end

local function join_makers(makers)
  local joined = table.concat(makers, ' ')
  return string.find(joined, '/', 1, true) and joined or nil
end

-- The `makers` of a job that version 0.1.0 admitted, as far as they can be told now.
local function find_makers(job)
  local makers, next_id = {}, string.gmatch(job.frames or '', '%S+')
  for ref in string.gmatch(job.refs or '', '%S+') do
    local id, is_kept = next_id(), select(4, resolve_frame(ref, job.run))
    makers[#makers + 1] = id and maker_of(job.run, ref, id, is_kept) or '-'
  end
  return join_makers(makers)
end

-- Gives the job its frames' ids and their makers, or says which frame is missing. `early` is what bind_early gave.
local function bind_frames(job, early)
  if job.refs == '' then
    job.frames, job.makers = '', nil
    return nil
  end
  local ids, makers, next_early = {}, {}, string.gmatch(early or '', '%S+')
  for ref in string.gmatch(job.refs or '', '%S+') do
    local early_id, id, _, _, is_kept = next_early(), resolve_frame(ref, job.run)
    id = not is_kept and early_id ~= '-' and early_id or id
    if not id then
      local may_be_file = string.find(ref, ':', 1, true) and string.find(job.needs or '', ',files', 1, true)
      return 'there is no ' .. (may_be_file and 'stored file or ' or '') .. 'frame "' .. ref .. '"'
    end
    if job.needs and not string.find(job.needs .. ',', ',append,', 1, true)
      and call('HEXISTS', prefix .. 'frame:' .. id, 'base') == 1 then
      job.needs = job.needs .. ',append'
    end
    ids[#ids + 1] = id
    makers[#ids] = maker_of(job.run, ref, id, is_kept)
  end
  job.frames, job.makers = table.concat(ids, ' '), join_makers(makers)
  ref_frames(job.frames, 1)
  ref_frames(early, -1)
end

-- A job with `after` may use a frame that an earlier step has yet to keep. So at admission it takes only the frames
-- that the queue has, and gets the run's kept ones when its checkpoint has ended. Gives the ids, with "-" for the others.
local function bind_early(job)
  local ids = {}
  for ref in string.gmatch(job.refs, '%S+') do
    local id, _, _, is_kept = resolve_frame(ref, job.run)
    ids[#ids + 1] = not is_kept and id or '-'
  end
  local early = table.concat(ids, ' ')
  job.frames = string.gsub(early, '%-', '')
  ref_frames(early, 1)
  return early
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
