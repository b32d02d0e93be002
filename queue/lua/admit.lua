#!lua flags=allow-oom
-- Takes messages that a worker has parsed out of their list, and makes each a pending job or answers it.
-- ARGV, after the worker's: the list, which is "triage", or "in" for messages that overtake the line; 0 if other
-- workers may still be coming back from an outage, or else 1; and then the values that parsed_job names for each message.
-- Result: how many still wait in `in`.
--include common frames jobs binding waking leases arrivals claims

local VALUES_PER_MESSAGE = 20
local MOST_LISTED_FRAMES = 30
local is_overtaking, knows_all_workers = ARGV[OWN_ARGS] == 'in', ARGV[OWN_ARGS + 1] == '1'
local FIRST_MESSAGE = OWN_ARGS + 2
local message_count = (#ARGV - FIRST_MESSAGE + 1) / VALUES_PER_MESSAGE
local triage = prefix .. 'triage'
local is_marked = call('EXISTS', prefix .. 'tombstones', prefix .. 'arrivals') > 0
local has_tombstones = is_marked and call('ZCARD', prefix .. 'tombstones') > 0
local arrivals = is_marked and call('ZCARD', prefix .. 'arrivals') > 0 and read_arrivals()

local function parsed_job(position)
  local first = FIRST_MESSAGE + (position - 1) * VALUES_PER_MESSAGE
  local message, size, problem, unfit, run, id, iteration, who, meta, digest, priority, seed, policy, ttl_s, dead_letter,
    refs, needs, after, chain, parts = unpack(ARGV, first, first + VALUES_PER_MESSAGE - 1)
  return {
    position = position, message = message, size = size, run = run, id = id, name = run .. ':' .. id,
    iteration = iteration, who = who, meta = meta, digest = digest, priority = priority, seed = seed, policy = policy,
    ttl_s = ttl_s, dead_letter = dead_letter, refs = refs, needs = needs, attempt = '0', lost = 0, replay = 0,
    after = after ~= '' and after or nil, chain = chain ~= '' and chain or nil, parts = parts ~= '' and parts or nil,
    problem = problem ~= '' and cmsgpack.unpack(problem), unfit = unfit == '1' and 'its message is not a valid job',
    declined = problem ~= '' and unfit ~= '1', -- It is a valid job, but this worker cannot run it.
  }
end

-- The numbers for all of this call's messages are taken at once.
local seq_before
local function seq_of(job)
  seq_before = seq_before or count('seq', message_count) - message_count
  return seq_before + job.position
end

local queueing = once(function()
  --include needs waiting
  return {enqueue = enqueue, needs_of = needs_of, survey = survey, all_offers = all_offers}
end)

local rarely = once(function()
  --include packing needs waiting record_keys records recording settle endings chains tombstones
  return {
    settle = settle, make_ending = make_ending, cancellation = cancellation, chains = chains(),
    pass_tombstones = pass_tombstones,
  }
end)

local function refuse(job, problem, hint)
  return rarely().settle(job, rarely().make_ending(job, 'invalid', 'InvalidJob', problem, hint), worker.dead_cap)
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

local last_enqueued

local function accept(job)
  job.seq = seq_of(job)
  -- A worker that runs this script can read appended frames, so those cost a job no turn through a lane.
  if message_count == 1 and worker.free > 0 and not job.declined
    and not has_features((string.gsub(job.needs, ',append$', ''))) and not has_ready_jobs() then
    grant(job)
  else
    write_job('job:' .. job.name, job)
    has_newcomer = queueing().enqueue(job, last_enqueued) or has_newcomer
    last_enqueued = job
  end
end

-- The points of a sweep name the same frames, which cannot change during this call.
local last_bound

local function bind_as_before(job)
  local needs, last = job.needs, last_bound
  if last and last.job.run == job.run and last.job.refs == job.refs and last.needs == needs then
    job.frames, job.makers, job.needs = last.job.frames, last.job.makers, last.job.needs
    ref_frames(job.frames, '1')
    return nil
  end
  local missing = bind_frames(job)
  last_bound = not missing and {job = job, needs = needs}
  return missing
end

local function accept_step(job)
  local chain = cmsgpack.unpack(job.chain)
  chain.early = bind_early(job)
  job.seq, job.chain = seq_of(job), cmsgpack.pack(chain)
  write_job('job:' .. job.name, job)
  rarely().chains.block(job)
  has_newcomer = true
end

local function another_may_run(job)
  local _, found = queueing().survey(queueing().needs_of(job))
  return found.able > 0 or not knows_all_workers
end

-- `place` is the message's place in the line, from 0. Gives the entry of the dead letter, if it made one.
local function admit(job, place)
  local cancelled = has_tombstones and rarely().pass_tombstones(job, place)
  job.queued_us = arrivals and arrivals.pass(place, is_overtaking) or now_us
  if job.run == '' then
    return refuse(job, job.problem)
  end
  local is_known = call('EXISTS', prefix .. 'job:' .. job.name, prefix .. 'result:' .. job.name) > 0
  local clash = is_known and misfit('job:' .. job.name, 'hash')
    or not (last_enqueued and last_enqueued.run == job.run) and run_clash(job.run)
  local owner = is_known and not clash and owner_of(job.name)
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
    return refuse(job, job.problem, #queueing().all_offers() > 1
      and 'No other worker can run the job either. `paddock status --json` shows what each offers.')
  elseif cancelled then
    return rarely().settle(job, rarely().cancellation(job), worker.dead_cap)
  end

  local steps = job.chain and rarely().chains
  local problem = steps and (steps.too_many_checkpoints(job) or job.after and steps.closes_circle(job))
  if problem then
    return refuse(job, problem)
  elseif job.after then
    return accept_step(job)
  end
  local missing = bind_as_before(job)
  if missing then
    return refuse(job, missing, frames_hint())
  end
  if job.makers then
    --include record_keys
    pin_records(job, parent_entries(job.run, nil, job.makers))
  end
  positions[job.name] = job.position
  accept(job)
end

local triage_length = is_marked and call('LLEN', triage)

-- Two workers may have read the same message, one of them sweeping. Whoever removes it admits it.
local function admit_if_there(job)
  local index = call('LPOS', triage, job.message, 'RANK', '-1')
  if index then
    triage_length = is_marked and triage_length - 1
    admit(job, is_marked and triage_length - index)
    call('LREM', triage, '-1', job.message)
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
for position = 1, message_count do
  local job = parsed_job(position)
  has_chains = has_chains or job.chain
  if is_overtaking then
    admit_out_of_turn(job)
  elseif #job.message == tonumber(job.size) then
    admit_if_there(job)
  else
    admit_oversized(job)
  end
end
local backlog = length_of('in')
if arrivals then
  arrivals.forget_passed()
end
if backlog > 0 or arrivals then
  mark_arrivals(unread_messages(), now_us)
end
if has_chains then
  rarely().chains.advance_now(worker.dead_cap, worker.name)
end
return fill_slots(backlog)
