#!lua flags=allow-oom
-- Takes messages that a worker has parsed out of their list, and makes each a pending job or answers it.
-- ARGV, after the worker's: the list, which is "triage", or "in" for messages that overtake the line; 0 if other
-- workers may still be coming back from an outage, or else 1; and then the values of PARSED for each message.
-- Result: how many still wait in `in`.
--include common frames jobs needs waiting leases dead records recording settle chains holders claims tombstones arrivals

local PARSED = {
  'message', 'size', 'problem', 'unfit', 'run', 'id', 'iteration', 'who', 'meta', 'digest', 'priority', 'seed',
  'policy', 'ttl_s', 'dead_letter', 'refs', 'needs', 'after', 'chain', 'parts',
}
local MOST_LISTED_FRAMES = 30
local is_overtaking, knows_all_workers = ARGV[OWN_ARGS] == 'in', ARGV[OWN_ARGS + 1] == '1'
local FIRST_MESSAGE = OWN_ARGS + 2
local batch = (#ARGV - FIRST_MESSAGE + 1) / #PARSED
local triage = prefix .. 'triage'
local has_tombstones = call('ZCARD', prefix .. 'tombstones') > 0
local has_arrivals = call('ZCARD', prefix .. 'arrivals') > 0

local function parsed_job(position)
  local job = {v = JOB_FORMAT, attempt = 0, lost = 0, replay = 0}
  for i, field in ipairs(PARSED) do
    job[field] = ARGV[FIRST_MESSAGE + (position - 1) * #PARSED + i - 1]
  end
  for _, field in ipairs({'after', 'chain', 'parts'}) do
    job[field] = job[field] ~= '' and job[field] or nil
  end
  job.name = job.run .. ':' .. job.id
  job.problem = job.problem ~= '' and cmsgpack.unpack(job.problem)
  job.unfit = job.unfit == '1' and 'its message is not a valid job'
  job.declined = job.problem and not job.unfit -- It is a valid job, but this worker cannot run it.
  return job
end

local function refuse(job, problem, hint)
  return settle(job, verdict(job, 'invalid', 'InvalidJob', problem, hint), worker.dead_cap)
end

local function frames_hint()
  local stored = call('HLEN', prefix .. 'frame-names')
  if stored == 0 then
    return 'This queue has no named frame. `paddock frame put` stores one.'
  elseif stored > MOST_LISTED_FRAMES then
    return '`paddock frame ls` lists the ' .. stored .. ' frames, and `paddock frame put` stores one.'
  end
  local names = call('HKEYS', prefix .. 'frame-names')
  table.sort(names)
  return 'The frames are: ' .. table.concat(names, ', ') .. '. `paddock frame put` stores another.'
end

local function accept(job)
  job.seq = count('seq', 1)
  -- A worker that runs this script can read appended frames, so those cost a job no turn through a lane.
  local other_needs = string.gsub(job.needs, ',append$', '')
  if batch == 1 and worker.free > 0 and not job.declined and not has_features(other_needs)
    and call('EXISTS', prefix .. 'runs', prefix .. 'last-tries', prefix .. 'lanes') == 0 then
    grant(job)
  else
    write_job('job:' .. job.name, job)
    enqueue(job)
  end
end

local function accept_step(job)
  local chain = cmsgpack.unpack(job.chain)
  chain.early = bind_early(job)
  job.seq, job.chain = count('seq', 1), cmsgpack.pack(chain)
  write_job('job:' .. job.name, job)
  chains().block(job)
end

local function another_may_run(job)
  local _, found = survey(needs_of(job))
  return found.able > 0 or not knows_all_workers
end

-- `place` is the message's place in the line, from 0. Gives the entry of the dead letter, if it made one.
local function admit(job, place)
  local cancelled = has_tombstones and pass_tombstones(job, place)
  job.queued_us = has_arrivals and pass_arrivals(place, is_overtaking) or now_us
  if job.run == '' then
    return refuse(job, job.problem)
  end
  local clash = key_clash(job)
  local owner = not clash and owner_of(job.name)
  if owner == job.digest then
    count('repeats', 1)
    return nil
  elseif clash or owner then
    job.intruder, job.unfit = true, job.unfit or owner and 'a different job of its run had its id'
    return refuse(job, clash or 'a different job of this run already has the id "' .. job.id .. '"',
      owner and 'Give each job an id of its own, or leave the id out.')
  elseif job.unfit then
    return refuse(job, job.problem)
  elseif job.declined and not another_may_run(job) then
    return refuse(job, job.problem, #all_offers() > 1
      and 'No other worker can run the job either. `paddock status --json` shows what each offers.')
  elseif cancelled then
    return settle(job, cancellation(job), worker.dead_cap)
  end

  local problem = job.chain and (chains().too_many_checkpoints(job) or job.after and chains().closes_circle(job))
  if problem then
    return refuse(job, problem)
  elseif job.after then
    return accept_step(job)
  end
  local missing = bind_frames(job)
  if missing then
    return refuse(job, missing, frames_hint())
  end
  if job.makers then
    pin_records(job, parent_entries(job.run, nil, job.makers))
  end
  positions[job.name] = job.position
  accept(job)
end

-- Two workers may have read the same message, one of them sweeping. Whoever removes it admits it.
local function admit_if_there(job)
  local index = call('LPOS', triage, job.message, 'RANK', -1)
  if index then
    admit(job, (has_tombstones or has_arrivals) and call('LLEN', triage) - 1 - index)
    call('LREM', triage, -1, job.message)
  end
end

-- The search starts from the newest, which is where a message that overtakes is likely to be.
local function admit_out_of_turn(job)
  local index = call('LPOS', prefix .. 'in', job.message)
  if index then
    admit(job, unread_messages() - 1 - index)
    call('LREM', prefix .. 'in', 1, job.message)
  end
end

-- A message past the size limit would stall Redis on its way through Lua, so it is known by its place: the
-- worker saw it as the oldest in `triage`, and sends in its stead the counter `oversized` as read before that.
-- Only this function can remove such a message, so it is still there if the counter has not moved.
local function admit_oversized(job)
  local length = call('LLEN', triage)
  if length == 0 or counter('oversized') ~= tonumber(job.message) then
    return
  end
  job.message = ''
  local entry = admit(job, 0)
  count('oversized', 1)
  if entry then
    local kept = prefix .. 'dead-message:' .. entry
    call(length == 1 and 'RENAME' or 'COPY', triage, kept)
    call('LTRIM', kept, -1, -1)
    call('HSET', prefix .. 'dead:' .. entry, 'oversized', 1)
  end
  call('LTRIM', triage, 0, -2)
end

local has_chains = false
for position = 1, batch do
  local job = parsed_job(position)
  job.position, has_chains = position, has_chains or job.chain
  if is_overtaking then
    admit_out_of_turn(job)
  elseif #job.message == tonumber(job.size) then
    admit_if_there(job)
  else
    admit_oversized(job)
  end
end
local backlog = length_of('in')
if backlog > 0 or has_arrivals then
  forget_passed_marks()
  mark_arrivals(unread_messages(), now_us)
end
if has_chains then
  chains().advance_now(worker.dead_cap, worker.name)
end
return fill_slots(backlog)
