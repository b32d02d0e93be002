-- Mending stored times after Redis's clock has stepped back. Each is known by lying further ahead than it can, so
-- this does not depend on which worker saw the step.
--
-- The holds in `frame-expiry` are left alone. They must last as long as the replies that name those frames, and
-- Redis's own expiry of those is late by the same step.

local function clock_steps()
  local function entries_between(key, least, most, limit)
    local found = call('ZRANGE', prefix .. key, least, most, 'BYSCORE', 'LIMIT', 0, limit or -1, 'WITHSCORES')
    local scores = {}
    for i = 1, #found, 2 do
      scores[found[i]] = tonumber(found[i + 1])
    end
    return scores
  end

  -- No worker and no lease lasts longer from now than that worker's own lease. `lease_ms` is the caller's.
  local function mend_deadlines(lease_ms)
    local function latest_for(worker)
      return now + (tonumber(call('HGET', prefix .. 'worker:' .. worker, 'lease_ms')) or lease_ms)
    end
    for worker in pairs(entries_between('workers', now + lease_ms + 1, '+inf')) do
      call('ZADD', prefix .. 'workers', 'LT', latest_for(worker), worker)
    end
    for _, base in ipairs({0, FEATURE_LEASES}) do
      for name in pairs(entries_between('leases', base + now + lease_ms + 1, base + FEATURE_LEASES - 1)) do
        local holder = call('HGET', prefix .. 'job:' .. name, 'worker') or ''
        call('ZADD', prefix .. 'leases', 'LT', base + latest_for(holder), name)
      end
    end
  end

  -- Moves the arrival of waiting jobs back by the last step, a part at a time. True where there may be more.
  local function mend_waits()
    local PART, mended = 256, 0
    local step_ms = counter('clock_step_ms')
    for name, queued_ms in pairs(entries_between('waiting', now + 1, '+inf', PART)) do
      queued_ms = math.min(queued_ms - step_ms, now)
      call('ZADD', prefix .. 'waiting', queued_ms, name)
      if call('EXISTS', prefix .. 'job:' .. name) == 1 then
        call('HSET', prefix .. 'job:' .. name, 'queued_us', queued_ms * 1000)
      end
      mended = mended + 1
    end
    return mended == PART
  end

  local function mend_arrivals()
    local key = prefix .. 'arrivals'
    local first_us = call('ZRANGE', key, 0, 0)[1]
    if first_us and tonumber(first_us) > now_us then
      local step_us = counter('clock_step_ms') * 1000
      for time_us, total in pairs(entries_between('arrivals', '-inf', '+inf')) do
        if tonumber(time_us) > now_us then
          call('ZREM', key, time_us)
          call('ZADD', key, 'GT', total, math.min(time_us - step_us, now_us))
        end
      end
    end
  end

  return {mend_deadlines = mend_deadlines, mend_waits = mend_waits, mend_arrivals = mend_arrivals}
end
