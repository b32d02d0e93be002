-- Writing the records of jobs. This runs for every job, so jobs that end together share all but one command each.

-- What Redis spends on the keys and entries of one ended job, beyond their contents.
local JOB_OVERHEAD_BYTES = 640
local MOST_BROKEN_MESSAGE_BYTES = 2 ^ 20

-- A run's keys expire by themselves, in case no worker is left to prune them. The margin lets workers get there first,
-- and saves most jobs from moving the time. Gives the new time, or nil where the old one is late enough.
local function later_deadline(deadline_ms, ttl_s, jobs)
  return now + ttl_s * 1000 > (tonumber(deadline_ms) or 0) and now + ttl_s * 1000 + 1000 + jobs or nil
end

local function apply_deadline(run, deadline_ms)
  if call('EXISTS', run_key('record-pins', run)) == 0 then
    local seconds = math.max(math.ceil((deadline_ms - now) / 1000), 1)
    call('EXPIRE', run_key('record', run), seconds)
    call('EXPIRE', run_key('record-index', run), seconds)
  end
end

local function unpin_records(job, entries)
  for _, entry in ipairs(entries) do
    call('ZREM', run_key('record-pins', job.run), entry .. ' ' .. job.id)
  end
  local deadline_ms = entries[1] and call('HGET', run_key('record-index', job.run), ':deadline_ms')
  if deadline_ms then
    apply_deadline(job.run, deadline_ms)
  end
end

local function message_in_hash(job)
  job.message = job.message or call('HGET', prefix .. 'job:' .. job.name, 'message')
  return job.message
end

-- The job's `parts`, as queue/consumer/parts.c cut the message. One that is broken, or that version 0.1.0 admitted,
-- has none of its own, and is one text.
local function parts_of(job)
  if job.parts then
    return job.parts
  end
  local message = message_in_hash(job)
  if #message == 0 or job.unfit and #message > MOST_BROKEN_MESSAGE_BYTES then
    return '  0 '
  end
  return ' ' .. string.sub(redis.sha1hex(message), 1, 16) .. ':0:' .. #message .. ' 0 '
end

local function frames_name(ids)
  return ids and ids ~= '' and string.sub(redis.sha1hex(ids), 1, 12) or nil
end

-- The first record that uses a list of frames takes a reference to each. These lists never expire by themselves, since
-- the references would stay behind.
local function keep_frames(run, name, ids)
  local key = run_key('record-frames', run)
  if call('HEXISTS', key, name) == 0 then
    call('HSET', key, name, ids)
    ref_frames(ids, 1)
  end
  count_frame_bytes(run, ids, 1)
end

-- Gives nil for a job that has none of these fields, and then the ids of the job's frames.
local function rare_fields(job, ending)
  if job.parts and not (job.chain or job.limits or ending.keep or ending.value_hash) and (job.makers or '') == '' then
    return nil, job.frames
  end
  --include needs binding
  local chain = job.chain and cmsgpack.unpack(job.chain) or {}
  local rare = {
    limits = job.limits, makers = job.makers ~= '' and job.makers or not job.parts and find_makers(job) or nil,
    after = job.after, parent = chain.parent, depth = chain.depth, policy = job.after and job.policy,
    keep = ending.keep, kept = frames_name(ending.kept_id), value_hash = ending.value_hash,
    checkpoint = chain.checkpoint or nil,
  }
  if chain.checkpoint and ending.status == 'ok' then
    rare.key, rare.needs = checkpoint_key(job), table.concat(list_needs(needs_of(job), '%.17g'), ',')
    rare.policy, rare.chain_ms = job.policy, (chain.chain_ms or 0) + math.ceil(ending.run_ms)
  end
  return next(rare) and rare, chain.early or job.frames
end

-- What the points of a sweep share. `head` is the start of their `parts`, up to their own pairs. `shared` has the texts
-- and the list of frames that they use, as append_records takes them.
local function form_of(job, parts, frame_ids)
  local pair_count, cuts, common_bytes, start = string.match(parts, '^(%d*) (%S*) (%d+) ()')
  local head, frames = string.sub(parts, 1, start + common_bytes - 1), frames_name(frame_ids)
  local names, shared = {}, {}
  for name, offset, length in string.gmatch(cuts, '(%x+):(%d+):(%d+)') do
    names[#names + 1], shared[#shared + 1] = name, {name = name, users = 0, job = job, offset = offset, length = length}
  end
  local text = pair_count .. ';' .. table.concat(names, ' ') .. ';' .. (frames or '') .. ';' .. string.sub(head, start)
  local name = string.sub(redis.sha1hex(text), 1, 16)
  shared[#shared + 1] = {name = name, users = 0, text = text}
  shared[#shared + 1] = frames and {name = frames, users = 0, frame_ids = frame_ids}
  return {name = name, head = head, frame_ids = frame_ids, shared = shared}
end

-- `stored` has the job, its `status`, `reply_bytes` and `bytes`, and its `form`, `own` and `rare` as they are stored.
local function add_entry(stream, stored)
  local job = stored.job
  local packed_iteration = string.match(job.who, '^.*\169iteration(.+)') -- It is the last pair.
  return redis.pcall('XADD', stream, '*', 'v', RECORD_FORMAT, 'id', job.id, 'iteration', packed_iteration,
    'status', stored.status, 'seq', job.seq or 0, 'seed', job.seed or '', 'digest', short_digest(job.digest),
    'reply_bytes', stored.reply_bytes, 'bytes', stored.bytes, 'form', stored.form, 'own', stored.own, 'rare', stored.rare)
end

-- Appends records to a run's stream, and gives each its `entry`. False where a key is of another type.
--
-- `shared` has what they use: each thing's `name`, its count of `users` among them, and what to store if it is new. That
-- is a `text`, or the `offset` and `length` of one in the message of a `job`, or a list of `frame_ids`.
local function append_records(run, records, shared)
  local index, stream = run_key('record-index', run), run_key('record', run)
  local asked = {':jobs', ':bytes', ':least_ttl_s', ':deadline_ms', ':due_ms'}
  local totals = #asked
  for i, stored in ipairs(records) do
    asked[totals + i] = stored.job.id
  end
  for _, thing in ipairs(shared) do
    asked[#asked + 1] = 'uses:' .. thing.name
  end
  local found = redis.pcall('HMGET', index, unpack(asked))
  if found.err then
    return false
  end

  local changes, jobs, bytes, least_ttl_s, most_ttl_s = {}, found[1] or 0, found[2] or 0, math.huge, 0
  local function set(field, value)
    changes[#changes + 1] = field
    changes[#changes + 1] = value
  end
  for i, stored in ipairs(records) do
    local entry, ttl_s = add_entry(stream, stored), tonumber(stored.job.ttl_s)
    if type(entry) ~= 'string' then
      return false
    end
    stored.entry = entry
    set(stored.job.id, entry)
    jobs, bytes = jobs + (found[totals + i] and 0 or 1), bytes + stored.bytes
    least_ttl_s, most_ttl_s = ttl_s < least_ttl_s and ttl_s or least_ttl_s, ttl_s > most_ttl_s and ttl_s or most_ttl_s
  end
  local uses = {}
  for i, thing in ipairs(shared) do
    local before = uses[thing.name] or found[totals + #records + i]
    uses[thing.name] = (before or 0) + thing.users
    set('uses:' .. thing.name, uses[thing.name])
    if not before and thing.frame_ids then
      keep_frames(run, thing.name, thing.frame_ids)
    elseif not before then
      local text = thing.text or string.sub(message_in_hash(thing.job), thing.offset + 1, thing.offset + thing.length)
      set('text:' .. thing.name, text)
      bytes = bytes + #text
    end
  end

  set(':jobs', jobs)
  set(':bytes', bytes)
  if least_ttl_s < (tonumber(found[3]) or math.huge) then
    set(':least_ttl_s', least_ttl_s)
  end
  local deadline_ms, due_ms = later_deadline(found[4], most_ttl_s, jobs), now + least_ttl_s * 1000
  if deadline_ms then
    set(':deadline_ms', deadline_ms)
  end
  if due_ms < (tonumber(found[5]) or math.huge) then
    set(':due_ms', due_ms)
    call('ZADD', prefix .. 'record-due', 'LT', due_ms + 1, run)
  end
  -- Lua unpacks at most 8,000 values, and a batch of jobs with many files has more.
  for first = 1, #changes, 4000 do
    call('HSET', index, unpack(changes, first, math.min(first + 3999, #changes)))
  end
  if deadline_ms then
    apply_deadline(run, deadline_ms)
  end
  call('ZADD', prefix .. 'recorded', 'GT', now, run)
  return true
end

local function link_record(job, entry, rare)
  local index, parents = run_key('record-index', job.run), parent_entries(job.run, rare.parent, rare.makers)
  for _, parent in ipairs(parents) do
    call('HINCRBY', index, 'users:' .. parent, 1)
  end
  if rare.key then
    call('HINCRBY', index, ':checkpoints', 1)
  end
  if rare.keep then
    call('HSET', index, 'maker:' .. rare.keep, entry .. '/' .. job.id .. ' ' .. job.ending.kept_id)
  end
  unpin_records(job, job.ending.is_dead and {} or parents)
end

-- For ended jobs of one run. Gives each one's `ending` the entry of its record, if it got one.
local function save_records(jobs)
  local records, shared, form = {}, {}, nil
  for i, job in ipairs(jobs) do
    local ending, parts = job.ending, parts_of(job)
    local rare, frame_ids = rare_fields(job, ending)
    if not (form and form.frame_ids == frame_ids and string.sub(parts, 1, #form.head) == form.head) then
      form = form_of(job, parts, frame_ids)
    end
    for _, thing in ipairs(form.shared) do
      thing.users = thing.users + 1
      shared[#shared + 1] = thing.users == 1 and thing or nil
    end
    if rare and rare.kept then
      shared[#shared + 1] = {name = rare.kept, users = 1, frame_ids = ending.kept_id}
    end
    local own = string.sub(parts, #form.head + 1)
    records[i] = {
      job = job, status = ending.status, reply_bytes = #ending.reply,
      bytes = JOB_OVERHEAD_BYTES + #ending.reply + #own + (ending.more_bytes or 0),
      form = form.name, own = own, rare = rare and cmsgpack.pack(rare) or '', links = rare,
    }
  end
  if append_records(jobs[1].run, records, shared) then
    for _, stored in ipairs(records) do
      stored.job.ending.record_entry = stored.entry
      if stored.links then
        link_record(stored.job, stored.entry, stored.links)
      end
    end
  end
end
