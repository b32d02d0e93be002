-- A script that a worker calls on its control link ends by filling that worker's free slots.
-- ARGV starts with the six values below. The answer is {the script's own result, the claims, the milliseconds
-- after which to ask again for jobs that were left to other workers, or 0}.

local worker = {
  name = ARGV[1],
  token = ARGV[2], -- never used before, so it tells the leases of this call from any others
  lease_ms = tonumber(ARGV[3]),
  dead_cap = tonumber(ARGV[4]),
  free = tonumber(ARGV[5]),
  empty = ARGV[6] == '1', -- it holds no other job
}
local OWN_ARGS = 7

local claims, ask_again_ms = {}, 0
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

local function claim(job, lanes)
  dequeue(job)
  grant(job)
  rank_run(job.run, lanes)
end

-- A last try runs alone. Under load no worker is ever empty by chance, so for each last try one worker joins
-- `clearing` and claims nothing, until some worker is empty. True where this worker is to take nothing more.
local function serve_last_try(lane)
  local last_tries, clearing = lane_key(lane, 'last-tries'), lane_key(lane, 'clearing')
  local name = call('ZRANGE', last_tries, 0, 0)[1]
  local job = name and waiting_job(lane, name, true)
  if not job then
    return false
  end
  if worker.empty then
    claim(job)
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
    local run, score = unpack(call('ZRANGE', lane_key(lane, 'runs'), 0, 0, 'WITHSCORES'))
    if run and tonumber(score) < best_score then
      best_lane, best_run, best_score = lane, run, tonumber(score)
    end
  end
  return best_lane, best_run
end

-- False where no job was left for a free slot.
local function claim_for_free_slots()
  -- On a quiet queue this spares three reads, twice for each job.
  if call('EXISTS', prefix .. 'runs', prefix .. 'last-tries', prefix .. 'lanes') == 0 then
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
      claim(job, lanes)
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
  return {result, claims, ask_again_ms}
end
