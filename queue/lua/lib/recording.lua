-- Writing a job's record. This runs for every job, so a job like the one before it costs only four commands.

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

-- A pending job or a dead letter keeps the records that it needs, however long it stays. The scripts of version 0.1.0
-- take no pin away, so lib/pruning.lua checks each one before it trusts it.
local function pin_records(job, entries)
  for _, entry in ipairs(entries) do
    call('ZADD', run_key('record-pins', job.run), 0, entry .. ' ' .. job.id)
    call('PERSIST', run_key('record', job.run))
    call('PERSIST', run_key('record-index', job.run))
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

-- Gives the count of pairs, the texts, and the common and own pairs, as queue/consumer/parts.c cut the message. One
-- that is broken, or that version 0.1.0 admitted, has no parts, and is one text.
local function parts_of(job)
  if job.parts then
    local pair_count, cuts, common_bytes, small = string.match(job.parts, '^(%d+) (%S*) (%d+) (.*)')
    return pair_count, cuts, string.sub(small, 1, common_bytes), string.sub(small, common_bytes + 1)
  end
  job.message = job.message or call('HGET', prefix .. 'job:' .. job.name, 'message')
  if #job.message == 0 or job.unfit and #job.message > MOST_BROKEN_MESSAGE_BYTES then
    return '', '', '', ''
  end
  return '', string.sub(redis.sha1hex(job.message), 1, 16) .. ':0:' .. #job.message, '', ''
end

local function cut_from_message(job, offset, length)
  job.message = job.message or call('HGET', prefix .. 'job:' .. job.name, 'message')
  return string.sub(job.message, offset + 1, offset + length)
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

local function rare_fields(job, ending)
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
  return rare, chain.early or job.frames
end

local function record_fields(job, stored)
  return {
    'v', RECORD_FORMAT, 'id', job.id,
    -- The packed number ends `who`, after a key of 10 bytes.
    'iteration', string.sub(job.who, #cmsgpack.pack('id', job.id, 'run', job.run) + 11),
    'status', stored.status, 'seq', job.seq or 0, 'seed', job.seed or '', 'digest', short_digest(job.digest),
    'reply_bytes', stored.reply_bytes, 'bytes', stored.bytes,
    'form', stored.form, 'own', stored.own, 'rare', stored.rare,
  }
end

local TOTALS = {':jobs', ':bytes', ':least_ttl_s', ':deadline_ms', ':due_ms'}

-- Appends a record to the run's stream and counts the uses of `names`. `store(name)` is called for each that is new. It
-- gives the text to store under that name, if any. Gives the record's entry, or nil where a key is of another type.
local function append_record(job, stored, names, store)
  local index, asked, bytes = run_key('record-index', job.run), {unpack(TOTALS)}, stored.bytes
  for i, name in ipairs(names) do
    asked[#TOTALS + i] = 'uses:' .. name
  end
  asked[#asked + 1] = job.id
  local found = redis.pcall('HMGET', index, unpack(asked))
  local entry = not found.err and redis.pcall('XADD', run_key('record', job.run), '*', unpack(record_fields(job, stored)))
  if type(entry) ~= 'string' then
    return nil
  end

  local jobs = (found[1] or 0) + (found[#asked] and 0 or 1)
  local ttl_s, changes, uses = tonumber(job.ttl_s), {job.id, entry}, {}
  local function set(field, value)
    changes[#changes + 1] = field
    changes[#changes + 1] = value
  end
  for i, name in ipairs(names) do
    uses[name] = (uses[name] or found[#TOTALS + i] or 0) + 1
    set('uses:' .. name, uses[name])
    local text = uses[name] == 1 and store(name)
    if text then
      set('text:' .. name, text)
      bytes = bytes + #text
    end
  end
  set(':jobs', jobs)
  set(':bytes', (found[2] or 0) + bytes)
  if ttl_s < (tonumber(found[3]) or math.huge) then
    set(':least_ttl_s', ttl_s)
  end
  local deadline_ms = later_deadline(found[4], ttl_s, jobs)
  if deadline_ms then
    set(':deadline_ms', deadline_ms)
  end
  if now + ttl_s * 1000 < (tonumber(found[5]) or math.huge) then
    set(':due_ms', now + ttl_s * 1000)
    call('ZADD', prefix .. 'record-due', 'LT', now + ttl_s * 1000 + 1, job.run)
  end
  call('HSET', index, unpack(changes))
  if deadline_ms then
    apply_deadline(job.run, deadline_ms)
  end
  call('ZADD', prefix .. 'recorded', 'GT', now, job.run)
  return entry
end

-- Gives the record's entry, or nil.
local function save_record(job, ending, is_dead_letter)
  local pair_count, cuts, common, own = parts_of(job)
  local names, places = {}, {}
  for name, offset, length in string.gmatch(cuts, '(%x+):(%d+):(%d+)') do
    names[#names + 1], places[name] = name, {offset, length}
  end
  local rare, frame_ids = rare_fields(job, ending)
  local frames = frames_name(frame_ids)
  local form = table.concat({pair_count, table.concat(names, ' '), frames or '', common}, ';')
  local stored = {
    status = ending.status, reply_bytes = #ending.reply,
    bytes = JOB_OVERHEAD_BYTES + #ending.reply + #own + (ending.more_bytes or 0),
    form = string.sub(redis.sha1hex(form), 1, 16), own = own,
    rare = next(rare) and cmsgpack.pack(rare) or '',
  }
  names[#names + 1] = stored.form
  names[#names + 1] = frames
  names[#names + 1] = rare.kept

  local entry = append_record(job, stored, names, function(name)
    if name == stored.form then
      return form
    elseif places[name] then
      return cut_from_message(job, unpack(places[name]))
    end
    keep_frames(job.run, name, name == rare.kept and ending.kept_id or frame_ids)
  end)
  if entry and next(rare) then
    local index, parents = run_key('record-index', job.run), parent_entries(job.run, rare.parent, rare.makers)
    for _, parent in ipairs(parents) do
      call('HINCRBY', index, 'users:' .. parent, 1)
    end
    if rare.key then
      call('HINCRBY', index, ':checkpoints', 1)
    end
    if rare.keep then
      call('HSET', index, 'maker:' .. rare.keep, entry .. '/' .. job.id .. ' ' .. ending.kept_id)
    end
    unpin_records(job, is_dead_letter and {} or parents)
  end
  return entry
end
