-- A script that a worker calls on its control link ends by filling that worker's free slots.
-- ARGV starts with the six values below. The answer is {the script's own result, the claims, the milliseconds
-- after which to ask again for jobs that were left to other workers, or 0, the jobs claimed ahead}.

local worker = {
  name = ARGV[1],
  token = ARGV[2], -- never used before, so it tells the leases of this call from any others
  lease_ms = tonumber(ARGV[3]),
  dead_cap = tonumber(ARGV[4]),
  free = tonumber(ARGV[5]),
  empty = ARGV[6] == '1', -- it holds no other job
  ahead = 0, -- how many jobs may follow its first claim in the same slot
}
local OWN_ARGS = 7

local claims, claims_ahead, ask_again_ms = {}, {}, 0
local positions = {} -- By job name, for the messages that came with this call. The worker has their bytes.

expect_queue()

local function chain_claim(job)
  local chain = cmsgpack.unpack(job.chain)
  return encode(record({
    'key', chain.checkpoint and checkpoint_key(job), 'after_key', chain.parent_key or false, 'depth', chain.depth or 0,
    'policy', job.policy,
  }))
end

local function grant(job)
  job.attempt, job.token, job.worker, job.started_ms = job.attempt + 1, worker.token, worker.name, now
  if job.stored then
    call('HSET', prefix .. 'job:' .. job.name,
      'attempt', job.attempt, 'token', job.token, 'worker', job.worker, 'started_ms', now)
  else
    write_job('job:' .. job.name, job)
  end
  set_lease(job.name, job.needs, worker.lease_ms)
  call('ZADD', prefix .. 'running:' .. job.run, job.seq, job.id)
  worker.free = worker.free - 1
  claims[#claims + 1] = {
    positions[job.name] or call('HGET', prefix .. 'job:' .. job.name, 'message'),
    job.run, job.id, tonumber(job.seed), job.attempt, tonumber(job.replay), math.max(now_us - job.queued_us, 0),
    job.limits or '', job.frames, is_last_try(job) and 1 or 0, job.chain and chain_claim(job) or '',
  }
end

-- The common lane, and those of the others whose needs this worker meets.
local function served_lanes(lanes)
  local served, offer = {}, #lanes > 1 and read_offer(worker.name)
  for _, lane in ipairs(lanes) do
    if lane == '' or offer and can_run(offer, parse_needs(lane)) then
      served[#served + 1] = lane
    end
  end
  return served
end

-- Makes a batch of `first`, which has just been granted, and the jobs behind it in its run, lane and priority. A job
-- that has been tried before stays out, so that one which ends its worker takes no others with it a second time.
local function claim_ahead(first, lane)
  -- So many stay behind for other workers. A run with fewer has nothing to gain, and its replies are never held.
  local LEFT_WAITING, MOST_BYTES = 32, 2 ^ 18
  local run, ready, base = first.run, lane_key(lane, 'ready:' .. first.run), first.priority * PRIORITY_STEP
  local behind = call('ZRANGE', ready, base + 1, base + PRIORITY_STEP - 1, 'BYSCORE', 'LIMIT', '0',
    worker.ahead + LEFT_WAITING)
  if #behind <= LEFT_WAITING then
    return
  end
  local started_ms, lease_end = string.format('%d', now), string.format('%d', lease_score(first.needs, worker.lease_ms))
  local names, leases, running, bytes = {}, {}, {}, tonumber(first.size)
  for i = 1, #behind - LEFT_WAITING do
    local id, name = behind[i], run .. ':' .. behind[i]
    local key = prefix .. 'job:' .. name
    local attempt, needs, its_lane, chain, message, seed, queued_us, frames = unpack(bytes < MOST_BYTES
      and call('HMGET', key, 'attempt', 'needs', 'lane', 'chain', 'message', 'seed', 'queued_us', 'frames') or {})
    if attempt ~= '0' or (needs or nil) ~= first.needs or (its_lane or '') ~= lane or chain then
      break
    end
    call('HSET', key, 'attempt', '1', 'token', worker.token, 'worker', worker.name, 'started_ms', started_ms)
    names[i], bytes = name, bytes + #message
    leases[2 * i - 1], leases[2 * i], running[2 * i - 1], running[2 * i] = lease_end, name, '0', id
    claims_ahead[i] = {message, run, id, tonumber(seed), 1, 0, math.max(now_us - queued_us, 0), '', frames, 0, ''}
  end
  if names[1] then
    call('ZADD', prefix .. 'leases', unpack(leases))
    call('ZADD', prefix .. 'running:' .. run, unpack(running))
    call('ZREM', prefix .. 'waiting', unpack(names))
    call('ZREM', ready, unpack(behind, 1, #names))
    if lane ~= '' then
      call('ZREM', prefix .. 'ready:' .. run, unpack(behind, 1, #names))
    end
  end
end

local function claim(job, lane, lanes)
  dequeue(job)
  grant(job)
  if worker.ahead > 0 and #claims == 1 and job.attempt == 1 and not job.chain then
    claim_ahead(job, lane)
  end
  rank_run(job.run, lanes)
end

-- A last try runs alone. Under load no worker is ever empty by chance, so for each last try one worker joins
-- `clearing` and claims nothing, until some worker is empty. True where this worker is to take nothing more.
local function serve_last_try(lane)
  local last_tries, clearing = lane_key(lane, 'last-tries'), lane_key(lane, 'clearing')
  local name = call('ZRANGE', last_tries, '0', '0')[1]
  local job = name and waiting_job(lane, name, true)
  if not job then
    return false
  end
  if worker.empty then
    claim(job, lane)
    return true
  end
  if call('SCARD', clearing) < call('ZCARD', last_tries) then
    call('SADD', clearing, worker.name)
  end
  return call('SISMEMBER', clearing, worker.name) == 1
end

-- Gives the lane and the run whose turn it is. Scores compare across lanes.
local function next_run(lanes)
  local best_lane, best_run, best_score = nil, nil, ONLY_MIRRORS * PRIORITY_STEP
  for _, lane in ipairs(lanes) do
    local run, score = unpack(call('ZRANGE', lane_key(lane, 'runs'), '0', '0', 'WITHSCORES'))
    if run and tonumber(score) < best_score then
      best_lane, best_run, best_score = lane, run, tonumber(score)
    end
  end
  return best_lane, best_run
end

-- False where no job was left for a free slot.
local function claim_for_free_slots()
  if not has_ready_jobs() then
    return false
  end
  local lanes, may_park = all_lanes(), 64
  if #lanes > 1 and holders().unpark_overdue() then
    lanes = all_lanes()
  end
  local served = served_lanes(lanes)
  for _, lane in ipairs(served) do
    if serve_last_try(lane) then
      return true
    end
  end
  while worker.free > 0 do
    local lane, run = next_run(served)
    if not run or may_park == 0 then
      ask_again_ms = run and 1 or (#lanes > 1 and holders().next_unparking_ms() or 0)
      return false
    end
    local id = first_ready(lane, run)
    local job = id and waiting_job(lane, run .. ':' .. id, false)
    if job and job.after and holders().park_for_holder(job, worker.name) then
      may_park = may_park - 1
      rank_run(run, lanes)
    elseif job then
      claim(job, lane, lanes)
    else
      rank_run(run, lanes)
    end
  end
  return true
end

local function fill_slots(result)
  if worker.free > 0 and not claim_for_free_slots() then
    call('SADD', prefix .. 'idle', worker.name)
  elseif call('EXISTS', prefix .. 'runs', prefix .. 'idle') == 2 then
    wake_idle(call('ZCARD', prefix .. 'waiting'))
  end
  return {result, claims, ask_again_ms, claims_ahead}
end
