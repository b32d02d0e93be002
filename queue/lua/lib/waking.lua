-- Telling workers that there is something for them to do.

local function wake(workers, reason)
  for _, worker in ipairs(workers) do
    call('RPUSH', prefix .. 'wake:' .. worker, reason)
    call('EXPIRE', prefix .. 'wake:' .. worker, 60)
  end
end

-- Wakes one worker more than there are jobs, in case one of those workers has just died.
local function wake_idle(jobs)
  wake(call('SPOP', prefix .. 'idle', jobs + 1), 'claim')
end
