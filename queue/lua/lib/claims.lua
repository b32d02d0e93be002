-- A script that a worker calls on its control link ends by filling that worker's free slots.
-- ARGV starts with the six values below. The answer is {the script's own result; the claims; the milliseconds after
-- which to ask again for jobs that were left to other workers, or 0; the jobs claimed ahead; 1 where the worker is to
-- cut a batch short, or 0}.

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
local has_newcomer = false -- This call has admitted a job that should not wait for a batch to end.
local positions = {} -- By job name, for the messages that came with this call. The worker has their bytes.

expect_queue()

local function chain_claim(job)
  local chain = cmsgpack.unpack(job.chain)
  return cmsgpack.pack({
    key = chain.checkpoint and checkpoint_key(job) or nil, after_key = chain.parent_key, depth = chain.depth or 0,
    policy = job.policy,
  })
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

-- Whether any job waits in a lane.
local function has_ready_jobs()
  return call('EXISTS', prefix .. 'runs', prefix .. 'last-tries', prefix .. 'lanes') > 0
end

-- `changed_run` is nil, or a run that has yet to be ranked after its slots changed.
local function fill_slots(result, changed_run)
  local stays_idle = worker.free > 0
  if (stays_idle or changed_run) and has_ready_jobs() then
    --include needs waiting holders choosing
    local lanes = all_lanes()
    if changed_run then
      rank_run(changed_run, lanes)
    end
    stays_idle = stays_idle and not claim_for_free_slots(lanes)
  end
  if stays_idle then
    call('SADD', prefix .. 'idle', worker.name)
  elseif call('EXISTS', prefix .. 'runs', prefix .. 'idle') == 2 then
    wake_idle(call('ZCARD', prefix .. 'waiting'))
  end
  return {result, claims, ask_again_ms, claims_ahead, has_newcomer and not claims[1] and 1 or 0}
end
