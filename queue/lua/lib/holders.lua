-- Steering a job to a worker that has its checkpoint in memory.
--
-- A worker that comes to such a job and lacks the checkpoint could rebuild it, which takes about as long as the chain
-- first ran. So it leaves the job to a holder for that long, and takes it only then. That costs at most twice the
-- better choice. Meanwhile the job is parked in a lane that only the holder serves.

local function holders()
  -- Added to the chain's run time: the time to wake a holder, and what a rebuild costs beyond running the code.
  local LEAST_PATIENCE_MS = 250
  -- A holder may start to drain, so a long wait is decided again this often.
  local LONGEST_PARKING_MS = 5000
  -- A worker that has missed a few heartbeats is not waited for, although its leases still hold.
  local SILENT_HOLDER_MS = 3000
  -- A worker says when its rebuild has ended or failed. This bounds the wait where that word is lost.
  local REBUILD_MARGIN_MS = 10000

  -- `holdings:<worker>` maps each checkpoint's key to the time since which the worker has it. That time is ahead while
  -- the worker is rebuilding it.
  local function note_holding(worker, key, since_ms)
    if call('EXISTS', prefix .. 'worker:' .. worker) == 1 then
      call('HSET', prefix .. 'holdings:' .. worker, key, since_ms)
      call('EXPIRE', prefix .. 'holdings:' .. worker, 86400)
    end
  end

  -- Gives a holder that can take the job, an idle one if there is one, and the time since which it has the checkpoint.
  local function find_holder(job, key)
    local needs, holder, holder_since_ms = needs_of(job), nil, nil
    for _, offer in ipairs(all_offers()) do
      local since_ms = tonumber(call('HGET', prefix .. 'holdings:' .. offer.worker, key))
      if since_ms and offer.is_serving and now - offer.seen_ms < SILENT_HOLDER_MS and can_run(offer, needs)
        and (not holder or call('SISMEMBER', prefix .. 'idle', offer.worker) == 1) then
        holder, holder_since_ms = offer.worker, since_ms
      end
    end
    return holder, holder_since_ms
  end

  -- For a job that `worker` is about to claim. True where it has been left to a holder instead.
  local function park_for_holder(job, worker)
    local chain = cmsgpack.unpack(job.chain)
    if not chain.parent_key or call('HEXISTS', prefix .. 'holdings:' .. worker, chain.parent_key) == 1 then
      return false
    end
    local patience_ms = LEAST_PATIENCE_MS + chain.chain_ms
    local holder, since_ms = find_holder(job, chain.parent_key)
    -- The wait counts from when another worker first had a slot for the job.
    local parked_ms = math.min(chain.parked_ms or now, now)
    local left_ms = holder and math.max(parked_ms, since_ms) + patience_ms - now or 0
    if left_ms <= 0 then
      -- This worker will rebuild it. The jobs behind this one wait for that, rather than rebuild it elsewhere too.
      note_holding(worker, chain.parent_key, now + 2 * chain.chain_ms + REBUILD_MARGIN_MS)
      return false
    end
    chain.parked_ms = parked_ms
    call('HSET', prefix .. 'job:' .. job.name, 'chain', cmsgpack.pack(chain))
    dequeue(job)
    job.holder = holder
    enqueue(job)
    -- A rebuild may end sooner than expected, so the job is looked at again after one more patience at most.
    call('ZADD', prefix .. 'parked', now + math.min(left_ms, patience_ms, LONGEST_PARKING_MS), job.name)
    return true
  end

  -- Moves some of the parked jobs whose time is up back to their own lanes. True where there were any.
  local function unpark_overdue()
    local key = prefix .. 'parked'
    local names = call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', 0, 64)
    -- A time that is too far ahead was set before Redis's clock stepped back.
    names[#names + 1] = call('ZRANGE', key, now + LONGEST_PARKING_MS + 1, '+inf', 'BYSCORE', 'LIMIT', 0, 1)[1]
    for _, name in ipairs(names) do
      call('ZREM', key, name)
      local job = load_job(name)
      if job and not job.token and string.find(job.lane or '', HOLDER_FEATURE, 1, true) then
        dequeue(job)
        rank_run(job.run)
        enqueue(job)
      end
    end
    return #names > 0
  end

  -- In how many milliseconds the next parked job's time is up, or 0 where none is parked.
  local function next_unparking_ms()
    local time_ms = call('ZRANGE', prefix .. 'parked', 0, 0, 'WITHSCORES')[2]
    return time_ms and math.max(time_ms - now, 1) or 0
  end

  return {
    note_holding = note_holding,
    park_for_holder = park_for_holder,
    unpark_overdue = unpark_overdue,
    next_unparking_ms = next_unparking_ms,
  }
end
