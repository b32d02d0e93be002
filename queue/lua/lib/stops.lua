-- The two ways to end a cancelled job. Only its worker has what a running job has printed, so that worker is first
-- asked to stop the job and to send the reply. If it does not, the reply is made here.

-- The mark is the job's count of replays, so it does not catch the replay of a dead letter that carries it.
local function is_stopping(name)
  local job = read_hash('job:' .. name, {'stopping', 'replay'})
  return job.stopping ~= nil and job.stopping == job.replay
end

-- False where the worker is lost already, or is too old to know the mark, which came with the feature "live".
local function ask_to_stop(job)
  local offer = read_offer(job.worker)
  if not offer or not offer.features.live or (tonumber(call('ZSCORE', prefix .. 'workers', job.worker)) or 0) < now then
    return false
  end
  call('HSET', prefix .. 'job:' .. job.name, 'stopping', job.replay)
  wake({job.worker}, 'check')
  return true
end

local function cancel_now(job)
  -- A cancelled job makes a dead letter only if its reply key is unusable, which is no reason to drop others.
  settle(job, cancellation(job), math.huge)
  if job.token then
    end_lease(job)
    wake({job.worker}, 'check')
  else
    dequeue(job)
  end
end
