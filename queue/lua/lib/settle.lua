-- A job's end: its one reply, its result, the records that it leaves, and perhaps a dead letter.

local RECENT_CAP, HISTORY_CAP = '10000', 32
local LIVE_AFTER_END_S = 30
local MOST_WATCHERS, MAILBOX_S = '10000', '60'

local DEAD_LETTER_UNDER = {
  limit = 'faults', crashed = 'faults', failed = 'faults', invalid = 'faults',
  error = 'all', rejected = 'all', denied = 'all',
}

local function waited_ms(job)
  return math.max((job.started_ms or now) - math.floor(job.queued_us / 1000), 0)
end

local function history_with(job, ending)
  local history = job.history and cmsgpack.unpack(job.history) or {}
  if job.worker then
    history[#history + 1] = {
      attempt = tonumber(job.attempt), worker = job.worker, started_ms = tonumber(job.started_ms), ended_ms = now,
      ending = ending,
    }
  end
  if #history > HISTORY_CAP then
    table.remove(history, 1)
  end
  return cmsgpack.pack(history)
end

local function bury(job, ending, cap)
  --include dead
  job = job.is_partial and load_job(job.name) or job
  local entry = count('dead_entry', 1)
  local key, bytes = 'dead:' .. entry, job.size + #ending.reply
  if job.stored then
    call('RENAME', prefix .. 'job:' .. job.name, prefix .. key)
    call('HDEL', prefix .. key, 'token', 'worker', 'started_ms')
  else
    write_job(key, job)
  end
  call('HSET', prefix .. key, 'status', ending.status, 'reason', ending.reason, 'reply', ending.reply,
    'died_ms', now, 'bytes', bytes, 'attempt', math.max(job.attempt, 1),
    'history', history_with(job, ending.attempt_ending or ending.status))
  if job.unfit then
    call('HSET', prefix .. key, 'unfit', job.unfit)
  end
  call('ZADD', prefix .. 'dead', entry, entry)
  call('ZADD', prefix .. 'dead-ids', 0, dead_id(job, entry))
  count('dead_bytes', bytes)
  trim_dead(cap)
  return entry
end

-- Clients that wait for this one job have left their mailboxes' names with await.lua.
local function tell_watchers(job)
  local key = prefix .. 'watchers:' .. job.name
  for _, mailbox in ipairs(redis.pcall('SPOP', key, MOST_WATCHERS)) do
    redis.pcall('RPUSH', prefix .. 'mailbox:' .. mailbox, job.name)
    call('EXPIRE', prefix .. 'mailbox:' .. mailbox, MAILBOX_S)
  end
end

-- For the dashboard. An error here must not stop the job's end.
local function note_recent(job, ending)
  local pair_count, rare = 10, ''
  if job.intruder then
    pair_count, rare = pair_count + 1, cmsgpack.pack('refused', true)
  end
  if ending.verdicts then
    pair_count, rare = pair_count + 1, rare .. cmsgpack.pack('verdicts') .. ending.verdicts
  end
  local fields = cmsgpack.pack('v', 2, 'seq', tonumber(job.seq), 'status', ending.status, 'ended_ms', now,
    'queue_ms', waited_ms(job), 'run_ms', ending.run_ms or 0, 'layers', ending.layers or {})
  redis.pcall('XADD', prefix .. 'recent', 'MAXLEN', '~', RECENT_CAP, '*',
    'job', string.char(0x80 + pair_count) .. job.who .. fields .. rare)
end

local function count_endings(jobs)
  local statuses = {}
  for _, job in ipairs(jobs) do
    local ending = job.ending
    statuses[ending.status] = (statuses[ending.status] or 0) + 1
    if ending.lost_bulk then
      count('replies_dropped', 1)
    end
    for i = 1, ending.layers and #ending.layers or 0 do
      count('layer:' .. ending.layers[i], 1)
    end
  end
  for status, total in pairs(statuses) do
    count('status:' .. status, total)
  end
  count('settled', #jobs)
end

-- Gives each ending its `reply_key`, where that can be written, and `is_dead` where it makes a dead letter.
local function choose_destinations(jobs)
  local iteration, reply_key, blocked
  for _, job in ipairs(jobs) do
    local ending = job.ending
    if job.run ~= '' and job.iteration ~= iteration then
      iteration, reply_key = job.iteration, 'reply:' .. job.run .. ':' .. job.iteration
      blocked = misfit(reply_key, 'list')
    end
    if blocked then
      ending.reason = 'the reply could not be delivered: ' .. blocked
    end
    local under = ending.lost_bulk and 'faults' or DEAD_LETTER_UNDER[ending.status]
    ending.reply_key = not blocked and reply_key
    if not ending.reply_key or under and (job.dead_letter == under or job.dead_letter == 'all') then
      ending.is_dead = true
      expect_dead()
    end
  end
end

-- Neighbours that share a reply key and a `ttl_s` go in one command.
local function deliver(jobs)
  local replies = {}
  for i, job in ipairs(jobs) do
    local key, following = job.ending.reply_key, jobs[i + 1]
    replies[#replies + 1] = job.ending.reply
    if not (following and following.ending.reply_key == key and following.ttl_s == job.ttl_s) then
      if key and call('RPUSH', prefix .. key, unpack(replies)) == #replies then
        call('EXPIRE', prefix .. key, job.ttl_s)
      elseif key then
        call('EXPIRE', prefix .. key, job.ttl_s, 'GT')
      end
      replies = {}
    end
  end
end

-- For jobs that own their ids.
local function store_results(jobs)
  for _, job in ipairs(jobs) do
    call('SET', prefix .. 'result:' .. job.name, job.ending.reply, 'EX', job.ttl_s)
    call('SET', prefix .. 'digest:' .. job.name, job.digest, 'EX', job.ttl_s)
    if job.chain then
      call('ZADD', prefix .. 'awaited', 'XX', 0, job.name)
      if job.after then
        unblock(job)
      end
    end
    -- The stream must not outlive the reply, since another job may then take the id.
    if job.needs and string.find(job.needs, ',live', 1, true) then
      call('EXPIRE', prefix .. 'live:' .. job.name, math.min(LIVE_AFTER_END_S, job.ttl_s))
    end
  end
  save_records(jobs)
end

-- Ends some jobs of one run. The `ending` of each has the status, the packed reply and a reason in a line. It is given
-- the entry of the job's record, and that of its dead letter. A job that took another's id must come alone. The caller
-- takes the jobs out of the lists that they were in, afterwards.
local function settle_all(jobs, dead_cap)
  choose_destinations(jobs)
  deliver(jobs)
  if jobs[1].run ~= '' and not jobs[1].intruder then
    store_results(jobs)
  end
  count_endings(jobs)
  local hashes, frame_users = {}, {}
  for _, job in ipairs(jobs) do
    tell_watchers(job)
    note_recent(job, job.ending)
    if job.ending.is_dead then
      job.ending.dead_entry = bury(job, job.ending, dead_cap)
    elseif job.stored then
      hashes[#hashes + 1] = prefix .. 'job:' .. job.name
      frame_users[job.frames or ''] = (frame_users[job.frames or ''] or 0) + 1
    end
  end
  if hashes[1] then
    call('UNLINK', unpack(hashes))
  end
  for ids, users in pairs(frame_users) do
    ref_frames(ids, -users)
  end
end

-- Gives the dead letter's entry, if one was made.
local function settle(job, ending, dead_cap)
  job.ending = ending
  settle_all({job}, dead_cap)
  return ending.dead_entry
end
