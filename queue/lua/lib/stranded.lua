-- Jobs that wait in a lane which no worker serves any more.

local function stranded()
  local function refuse_stranded(job, needs, dead_cap)
    local wanted = {'the policy "' .. needs.policy .. '"', unpack(list_needs(needs, '%.10g'))}
    local message = 'no live worker can run the job, which needs ' .. table.concat(wanted, ', ')
    local hint = '`paddock status --json` shows what each worker offers. Start one that can run the job, and replay it.'
    settle(job, make_ending(job, 'invalid', 'InvalidJob', message, hint), dead_cap)
  end

  -- A job may need less than its lane's name says, and then moves to a lane that has a worker. True where the entry has
  -- left this lane.
  local function rehome(lane, name, as_last_try, dead_cap)
    local job = waiting_job(lane, name, as_last_try)
    if not job then
      return true
    end
    local needs = needs_of(job)
    local _, found = survey(needs)
    dequeue(job)
    rank_run(job.run)
    if found.able == 0 then
      refuse_stranded(job, needs, dead_cap)
      return true
    end
    job.declined = true
    enqueue(job)
    return job.lane ~= lane
  end

  -- Deals with a part of the lane. True where some entry has left it.
  local function rehome_some(lane, dead_cap)
    local budget, moved = 128, false
    for _, name in ipairs(call('ZRANGE', lane_key(lane, 'last-tries'), 0, budget - 1)) do
      moved = rehome(lane, name, true, dead_cap) or moved
    end
    for _, run in ipairs(call('ZRANGE', lane_key(lane, 'runs'), 0, budget - 1)) do
      for _, id in ipairs(budget > 0 and call('ZRANGE', lane_key(lane, 'ready:' .. run), 0, budget - 1) or {}) do
        moved = rehome(lane, run .. ':' .. id, false, dead_cap) or moved
        budget = budget - 1
      end
    end
    return moved
  end

  -- Closes empty lanes. With `may_judge` it also empties those that no worker serves, unless all the queue's workers
  -- are leaving: then every job waits, as usual. True where another call may find more to do.
  local function tend_lanes(may_judge, dead_cap)
    local has_more = false
    for _, lane in ipairs(call('ZRANGE', prefix .. 'lanes', 0, -1)) do
      local _, found = survey(parse_needs(lane))
      if may_judge and found.able_in_lanes == 0 and found.staying > 0 then
        has_more = rehome_some(lane, dead_cap) or has_more
      end
      if call('EXISTS', lane_key(lane, 'runs'), lane_key(lane, 'last-tries')) == 0 then
        call('ZREM', prefix .. 'lanes', lane)
      end
    end
    return has_more
  end

  return {tend_lanes = tend_lanes}
end
