#!lua flags=allow-oom
-- Makes a dead letter a waiting job again, with the frames and seed that it had. The entry goes in the same
-- step, so of two who replay it at once, one is refused.
-- ARGV: the entry; a packed map of limits to change, or ""; and optionally the letter's `died_ms`, or 0. Entry numbers
-- start again where Redis has lost its data, so a caller that saw the letter long ago gives that time too.
-- Answer, packed: {id, run, iteration, entry, attempt and replay: as its next reply will have them}, or {refused}.
--include common packing frames jobs binding waking leases needs waiting dead record_keys records recording settle endings chains

local entry = ARGV[1]
local key = 'dead:' .. entry

local function changed_limits(job)
  local limits = job.limits and cmsgpack.unpack(job.limits) or {}
  for limit, value in pairs(ARGV[2] ~= '' and cmsgpack.unpack(ARGV[2]) or {}) do
    limits[limit] = value
  end
  return limits
end

-- Where no worker can run the job because of the changed limits, says which is too high for one of them.
local function excess(job, limits)
  local needs, problem = needs_of({needs = job.needs, policy = job.policy, limits = cmsgpack.pack(limits)}), nil
  for _, offer in ipairs(all_offers()) do
    if can_run(offer, needs) then
      return nil
    end
    local policy = offer.policies[job.policy]
    for limit, value in pairs(policy and limits or {}) do
      local most = policy.limits[limit]
      if most and value > most then
        problem = limit .. ' is ' .. value .. ', and worker ' .. offer.worker .. ' allows at most ' .. most
      end
    end
  end
  return problem
end

local function id_taken(job)
  local owner = owner_of(job.name)
  if owner and owner ~= job.digest then
    return 'a different job of its run has its id'
  end
  return type_of('job:' .. job.name) ~= 'none' and 'a job with its id is waiting or running'
end

-- A step that never had its checkpoint is blocked again, as it was at admission.
local function lacks_checkpoint(job)
  local state, problem = chains().checkpoint_state(job.run, job.after)
  if state == 'unknown' or state == 'unfit' then
    return chains().about_checkpoint(job, problem)
  end
  return chains().closes_circle(job)
end

expect_queue()
expect_dead()
local job = read_job(key)
if not job.id then
  return encode(map({'refused', 'it has been replayed or purged meanwhile'}))
end
local died_ms = tonumber(ARGV[3]) or 0
if died_ms ~= 0 and died_ms ~= tonumber(call('HGET', prefix .. key, 'died_ms')) then
  return encode(map({'refused', 'it is gone, and another dead letter has its number'}))
end
job.name = job.run .. ':' .. job.id
local limits = changed_limits(job)
local is_unlinked = job.after and not cmsgpack.unpack(job.chain).parent
local refused = call('HGET', prefix .. key, 'unfit') or misfit('job:' .. job.name, 'hash') or run_clash(job.run)
  or id_taken(job) or excess(job, limits)
  or is_unlinked and lacks_checkpoint(job) or not is_unlinked and not job.frames and bind_frames(job)
if refused then
  return encode(map({'refused', refused}))
end

unlist_dead(entry)
call('UNLINK', prefix .. 'live:' .. job.name)
job.seq, job.queued_us, job.lost, job.replay = count('seq', 1), now_us, 0, job.replay + 1
call('HDEL', prefix .. key, 'status', 'reason', 'reply', 'died_ms', 'bytes')
call('HSET', prefix .. key, 'seq', job.seq, 'queued_us', now_us, 'lost', 0, 'replay', job.replay,
  'frames', job.frames or '', 'makers', job.makers or '')
if next(limits) then
  job.limits = cmsgpack.pack(limits)
  call('HSET', prefix .. key, 'limits', job.limits)
end
call('RENAME', prefix .. key, prefix .. 'job:' .. job.name)
if is_unlinked then
  chains().block(job)
  chains().advance_now(math.huge)
else
  pin_records(job, parent_entries(job.run, nil, job.makers))
  enqueue(job)
end
wake_idle(1)
return encode(map({'entry', tonumber(entry), 'attempt', job.attempt + 1, 'replay', job.replay}, job))
