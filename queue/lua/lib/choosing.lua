-- Choosing the jobs that a worker's free slots get. lib/claims.lua includes this only where some job is ready.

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
    -- A key of the wrong type ends the batch. An error here would leave the jobs before it with no lease.
    local attempt, needs, its_lane, chain, message, seed, queued_us, frames = unpack(bytes < MOST_BYTES
      and redis.pcall('HMGET', key, 'attempt', 'needs', 'lane', 'chain', 'message', 'seed', 'queued_us', 'frames') or {})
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
local function claim_for_free_slots(lanes)
  local may_park = 64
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
