-- Jobs with `after`. Such a job is blocked, and in no lane, until its checkpoint has ended.
--
-- `followers:<run>:<id>` has the jobs that one job blocks. `awaited` names the jobs that have followers, by when to
-- look at each. A job's end sets that time to 0. Version 0.1.0 does not, so heartbeats look at the others now and then.

local function chains()
  local MOST_DEPTH, MOST_CHECKPOINTS = 5000, 100000
  -- Workers sweep up a message that a lost worker left in `triage` within two heartbeats.
  local SWEEP_MS = 5000

  local function change_chain(job, chain)
    job.chain = cmsgpack.pack(chain)
    call('HSET', prefix .. 'job:' .. job.name, 'chain', job.chain, 'policy', job.policy, 'needs', job.needs)
  end

  local function too_many_checkpoints(job)
    return cmsgpack.unpack(job.chain).checkpoint
      and (tonumber(redis.pcall('HGET', run_key('record-index', job.run), ':checkpoints')) or 0) >= MOST_CHECKPOINTS
      and 'the run has ' .. MOST_CHECKPOINTS .. ' checkpoints, which is the limit'
  end

  local function about_checkpoint(job, problem)
    return '`after` names the job "' .. job.after .. '", which ' .. problem
  end

  -- Jobs that wait for each other would wait for ever. Only a job that has followers already can close a circle.
  local function closes_circle(job)
    local id = job.after
    for _ = 1, call('ZSCORE', prefix .. 'awaited', job.name) and MOST_DEPTH or 1 do
      if id == job.id then
        return about_checkpoint(job, id == job.after and 'is this job itself' or 'is itself waiting for this job')
      end
      id = call('ZSCORE', run_key('blocked', job.run), id)
        and call('HGET', prefix .. 'job:' .. job.run .. ':' .. id, 'after')
      if not id then
        return nil
      end
    end
  end

  -- The job's hash is written already. advance decides what becomes of it.
  local function block(job)
    local chain, awaited = cmsgpack.unpack(job.chain), job.run .. ':' .. job.after
    chain.blocked_ms = now
    change_chain(job, chain)
    call('ZADD', prefix .. 'waiting', math.floor(job.queued_us / 1000), job.name)
    call('ZADD', run_key('blocked', job.run), job.seq, job.id)
    call('ZADD', prefix .. 'followers:' .. awaited, job.seq, job.id)
    call('ZADD', prefix .. 'awaited', 0, awaited)
  end

  -- Gives "pending"; "unknown"; "ready" and the checkpoint's record; or "unfit" and the reason.
  local function checkpoint_state(run, id)
    local name, no_checkpoint = run .. ':' .. id, 'was sent without `checkpoint`'
    local pending = type_of('job:' .. name) == 'hash' and read_hash('job:' .. name, {'chain'})
    if pending then
      return pending.chain and cmsgpack.unpack(pending.chain).checkpoint and 'pending' or 'unfit', no_checkpoint
    elseif type_of('result:' .. name) ~= 'string' then
      return 'unknown', 'this run does not have: it was never sent, or its reply has expired'
    end
    local saved = not misfit('record-index:' .. run, 'hash') and not misfit('record:' .. run, 'stream')
      and current_record(run, id)
    if saved and saved.key then
      return 'ready', saved
    end
    local status = saved and saved.status or status_in(call('GET', prefix .. 'result:' .. name))
    if status ~= 'ok' then
      return 'unfit', 'ended as `' .. status .. '`, and not as `ok`'
    end
    return 'unfit', saved and no_checkpoint or 'ended `ok`, but has no record as a checkpoint'
  end

  -- Workers admit messages side by side, so a job may be read before the one that it continues. That one is unknown
  -- only once every message that had been sent by then has been read.
  local function may_be_unread(blocked_ms)
    if unread_messages() == 0 then
      return false
    end
    local oldest_us = tonumber(call('ZRANGE', prefix .. 'arrivals', 0, 0)[1]) or now_us
    return math.abs(now - blocked_ms) < SWEEP_MS or oldest_us / 1000 < blocked_ms + SWEEP_MS / 2
  end

  -- Whoever runs the job may have to replay the chain, so the job needs whatever an earlier step needed.
  local function inherit_needs(job, checkpoint)
    local needs, inherited = parse_needs(job.needs), parse_needs(',' .. checkpoint.needs)
    for limit, value in pairs(inherited.limits) do
      needs.limits[limit] = math.max(needs.limits[limit] or 0, value)
    end
    for feature in pairs(inherited.features) do
      needs.features[feature] = true
    end
    return table.concat({checkpoint.policy, unpack(list_needs(needs, '%.17g'))}, ',')
  end

  -- Makes the job an ordinary waiting one, or gives the reason why it cannot follow this checkpoint.
  local function link(job, checkpoint)
    local chain = cmsgpack.unpack(job.chain)
    local depth = (checkpoint.depth or 0) + 1
    if chain.names_policy and job.policy ~= checkpoint.policy then
      return about_checkpoint(job, 'ran under the policy "' .. checkpoint.policy .. '", and this job asks for "'
        .. job.policy .. '"'), 'A chain has one policy. Leave `policy` out.'
    elseif depth >= MOST_DEPTH then
      return about_checkpoint(job, 'is step ' .. MOST_DEPTH .. ' of its chain, and that is the limit'),
        'Store what the chain has made with `keep`, and start a new one.'
    end
    local missing = bind_frames(job, chain.early)
    if missing then
      return missing
    end
    unblock(job)
    job.policy, job.needs = checkpoint.policy, inherit_needs(job, checkpoint)
    change_chain(job, {
      checkpoint = chain.checkpoint, parent = checkpoint.entry, parent_key = checkpoint.key, depth = depth,
      chain_ms = checkpoint.chain_ms,
    })
    call('HSET', prefix .. 'job:' .. job.name, 'frames', job.frames, 'makers', job.makers or '')
    pin_records(job, parent_entries(job.run, checkpoint.entry, job.makers))
    enqueue(job)
  end

  -- Deals with the first followers of one job. Gives how much of the `budget` that took.
  local function attend_followers(name, budget, dead_cap)
    local run, id = string.match(name, '^([^:]*):(.*)')
    local followers, spent = prefix .. 'followers:' .. name, 1
    local state, found = checkpoint_state(run, id)
    -- The more jobs are awaited, the longer each is left, so that looking at them takes a small share of Redis's time.
    local function look_again(ms_for_each)
      call('ZADD', prefix .. 'awaited', now + ms_for_each * call('ZCARD', prefix .. 'awaited'), name)
      return spent
    end
    if state == 'pending' and call('EXISTS', followers) == 1 then
      return look_again(call('ZSCORE', run_key('blocked', run), id) and 20 or 2)
    end

    for _, follower in ipairs(call('ZRANGE', followers, 0, budget - 1)) do
      local job = load_job(run .. ':' .. follower)
      local blocked_ms = job and job.after == id and not job.token and cmsgpack.unpack(job.chain).blocked_ms
      if not blocked_ms then
        -- Version 0.1.0 has cancelled it.
        call('ZREM', followers, follower)
        if not (job and job.after) then
          call('ZREM', run_key('blocked', run), follower)
        end
      elseif state == 'unknown' and may_be_unread(blocked_ms) then
        return look_again(2)
      else
        local problem, hint
        if state == 'ready' then
          problem, hint = link(job, found)
        else
          problem = about_checkpoint(job, found)
          hint = 'A job can continue only one with `checkpoint` that has ended `ok`.'
        end
        if problem then
          settle(job, make_ending(job, 'invalid', 'InvalidJob', problem, hint), dead_cap)
          dequeue(job)
        end
      end
      -- Recording a job may copy its message.
      spent = spent + 1 + (job and math.floor(job.size / 65536) or 0)
      if spent > budget then
        break
      end
    end
    if call('EXISTS', followers) == 0 then
      call('ZREM', prefix .. 'awaited', name)
    end
    return spent
  end

  -- A bounded step through the jobs that are to be looked at by `time_ms`. True where another would find more to do.
  local function advance(time_ms, dead_cap)
    local budget = 32
    while budget > 0 do
      local name = call('ZRANGE', prefix .. 'awaited', 0, time_ms, 'BYSCORE', 'LIMIT', 0, 1)[1]
      if not name then
        return false
      end
      budget = budget - attend_followers(name, budget, dead_cap)
    end
    return true
  end

  -- For a script that has just ended or blocked a job. It leaves what is too much for one call to a worker's heartbeat.
  local function advance_now(dead_cap, worker)
    if advance(0, dead_cap) then
      wake(worker and {worker} or call('ZRANGE', prefix .. 'workers', 0, 3, 'REV'), 'check')
    end
  end

  return {
    too_many_checkpoints = too_many_checkpoints,
    about_checkpoint = about_checkpoint,
    closes_circle = closes_circle,
    block = block,
    checkpoint_state = checkpoint_state,
    advance = advance,
    advance_now = advance_now,
  }
end
