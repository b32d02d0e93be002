-- The order of waiting jobs. In each lane, `runs` ranks the runs, `ready:<run>` ranks a run's jobs, and `last-tries`
-- has the jobs that must run alone.

-- Scores pack several figures into a double's 53 bits, the priority highest.
local PRIORITY_STEP, SLOTS_STEP, MAX_SLOTS = 2 ^ 51, 2 ^ 39, 4095

-- The scripts of version 0.1.0 see only the common lane. So that they can still cancel, count and run a job of another
-- lane, its id is mirrored in the common `ready:<run>`. A mirror has this score, which no real entry has, since `seq`
-- starts at 1. A run that has only mirrors there is ranked below the lowest priority.
local MIRROR_SCORE, ONLY_MIRRORS = 2 * PRIORITY_STEP, 3

local woken_lanes = {}

local function wake_able(lane, able)
  for _, worker in ipairs(woken_lanes[lane] and {} or call('SMEMBERS', prefix .. 'idle')) do
    if able[worker] then
      wake({worker}, 'claim')
    end
  end
  woken_lanes[lane] = true
end

-- Gives the id and the priority of the run's next job in a lane.
local function first_ready(lane, run)
  local key = lane_key(lane, 'ready:' .. run)
  local id, score = unpack(call('ZRANGE', key, '0', '0', 'WITHSCORES'))
  if id and tonumber(score) == MIRROR_SCORE then
    id, score = unpack(call('ZRANGE', key, MIRROR_SCORE + 1, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES'))
    return id, id and 2 or ONLY_MIRRORS
  end
  return id, id and math.floor(score / PRIORITY_STEP)
end

-- A job that was claimed ahead has the score 0, and no slot of its own. An ACL written for version 0.1.0 lacks ZCOUNT.
local function slots_of(run)
  local key = prefix .. 'running:' .. run
  return tonumber(redis.pcall('ZCOUNT', key, '1', '+inf')) or call('ZCARD', key)
end

-- Claims take the lowest score: by priority, then by the slots that the run is using, then by its turn.
local function run_score(run, priority, turn)
  return priority * PRIORITY_STEP + math.min(slots_of(run), MAX_SLOTS) * SLOTS_STEP + turn % SLOTS_STEP
end

-- Call this after a run's jobs or slots have changed. The run goes behind those that rank the same.
local function rank_run(run, lanes)
  for _, lane in ipairs(lanes or all_lanes()) do
    local _, priority = first_ready(lane, run)
    if priority then
      call('ZADD', lane_key(lane, 'runs'), run_score(run, priority, count('seq', 1)), run)
    else
      call('ZREM', lane_key(lane, 'runs'), run)
    end
  end
end

-- Gives the job's lane, whether to mirror it, and the workers that can run it. `job.declined` says that some worker
-- cannot. Without that, a job that asks for nothing special goes to the common lane with no look at the workers.
local function choose_lane(job)
  if not job.declined and not job.limits and (job.needs or 'research') == 'research' then
    return ''
  end
  local needs = needs_of(job)
  if job.holder then
    needs.features[HOLDER_FEATURE .. job.holder] = true
  end
  local able, found = survey(needs)
  if next(needs.features) then
    return lane_for(needs), false, able
  elseif found.unable == 0 and not job.declined then
    return ''
  end
  -- A worker of version 0.1.0 would take a mirrored job that it cannot run, and answer `invalid`.
  return lane_for(needs), found.unable_outside_lanes == 0 or found.able_in_lanes == 0 and found.able > 0, able
end

-- `before` is nil, or a job that has just been added. Where this one stands behind it, the run's rank is as it was.
-- True where the run has moved up, or had no job ready.
local function add_ready(lane, job, score, priority, before)
  call('ZADD', lane_key(lane, 'ready:' .. job.run), score, job.id)
  return not (before and before.run == job.run and before.lane == job.lane and before.priority == priority)
    and call('ZADD', lane_key(lane, 'runs'), 'LT', 'CH', run_score(job.run, priority, job.seq), job.run) == 1
end

-- A job keeps its `seq`, so one that comes back stands ahead of those that never started. A script that admits many
-- jobs gives the one that it enqueued last as `before`. Gives what add_ready gives.
local function enqueue(job, before)
  local has_moved_up = false
  local lane, mirrored, able = choose_lane(job)
  if lane ~= (job.lane or '') then
    job.lane = lane
    call('HSET', prefix .. 'job:' .. job.name, 'lane', lane)
  end
  call('ZADD', prefix .. 'waiting', math.floor(job.queued_us / 1000), job.name)
  if is_last_try(job) then
    call('ZADD', lane_key(lane, 'last-tries'), job.seq, job.name)
    wake_idle(call('SCARD', prefix .. 'idle'))
  else
    has_moved_up = add_ready(lane, job, job.priority * PRIORITY_STEP + job.seq, job.priority, before)
  end
  if mirrored then
    add_ready('', job, MIRROR_SCORE, ONLY_MIRRORS)
  end
  if lane ~= '' then
    call('ZADD', prefix .. 'lanes', 0, lane)
    wake_able(lane, able)
  end
  return has_moved_up
end

local function remove_last_try(lane, name)
  if call('ZREM', lane_key(lane, 'last-tries'), name) == 1 then
    wake(call('SMEMBERS', lane_key(lane, 'clearing')), 'claim')
    call('DEL', lane_key(lane, 'clearing'))
  end
end

-- The caller ranks the run afterwards. A job of another lane may be in the common lane too: as a mirror, or because
-- version 0.1.0 put it back there.
local function dequeue(job)
  call('ZREM', prefix .. 'waiting', job.name)
  if job.after then
    call('ZREM', prefix .. 'parked', job.name)
  end
  for _, lane in ipairs({'', job.lane ~= '' and job.lane or nil}) do
    call('ZREM', lane_key(lane, 'ready:' .. job.run), job.id)
    if is_last_try(job) then
      remove_last_try(lane, job.name)
    end
  end
end

-- Gives the job that an entry of a lane stands for. Where there is none, it removes the entry. That happens when
-- version 0.1.0 has cancelled or claimed the job, and when Redis has evicted it or someone has deleted it.
local function waiting_job(lane, name, as_last_try)
  local job = load_job(name)
  if job and not job.token and is_last_try(job) == as_last_try and (lane == '' or lane == job.lane) then
    return job
  end
  local run, id = string.match(name, '^([^:]*):(.*)')
  if as_last_try then
    remove_last_try(lane, name)
  else
    call('ZREM', lane_key(lane, 'ready:' .. run), id)
  end
  if not job then
    call('ZREM', prefix .. 'waiting', name)
    call('ZREM', prefix .. 'ready:' .. run, id)
  end
  rank_run(run)
end

local function end_lease(job)
  end_leases({job})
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
