#!lua flags=allow-oom
-- Cancels a job, or a run's jobs, that were sent before now. A large run takes several calls.
-- ARGV: the run; the id, or "" for all; after the first call, the last answer's `resume`, or else ""; and "1" where
-- the caller will follow up with stopping.lua, so that running jobs can be left to their workers to stop.
-- Answer, packed: {cancelled, unread: messages still to be checked, ended: the one job had ended already,
-- resume: nil when done, stopping: the names of the jobs left to their workers}.
--include common packing frames jobs binding waking leases needs waiting record_keys records recording settle endings chains stops tombstones

local BATCH = 128
local run, id, resume, will_follow_up = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1'
local cancelled, examined, stopping = 0, 0, {}

local function cancel(name)
  local job = load_job(name)
  if not job then
    return
  end
  if will_follow_up and job.token and ask_to_stop(job) then
    stopping[#stopping + 1] = name
  else
    cancel_now(job)
  end
  cancelled = cancelled + 1
end

-- Each entry is removed here, since one whose job has gone would otherwise be found again and again.
local function cancel_range(key, first, last, ...)
  local ids = call('ZRANGE', key, first, last, 'BYSCORE', 'LIMIT', 0, BATCH - examined, ...)
  for _, found in ipairs(ids) do
    cancel(run .. ':' .. found)
    call('ZREM', key, found)
  end
  examined = examined + #ids
end

-- Waiting jobs go first, or they would take the slots that the running ones give up.
local function cancel_run(last_seq)
  -- The last steps of a chain go first, or a worker would answer them as `invalid` between two calls.
  cancel_range(run_key('blocked', run), last_seq, 0, 'REV')
  for _, lane in ipairs(all_lanes()) do
    for priority = 0, 2 do
      cancel_range(lane_key(lane, 'ready:' .. run), priority * PRIORITY_STEP + 1, priority * PRIORITY_STEP + last_seq)
    end
    for _, name in ipairs(call('ZRANGE', lane_key(lane, 'last-tries'), 0, last_seq, 'BYSCORE')) do
      if string.sub(name, 1, #run + 1) == run .. ':' then
        cancel(name)
      end
    end
  end
  if examined >= BATCH then
    return last_seq
  end
  for _, found in ipairs(call('ZRANGE', prefix .. 'running:' .. run, 0, last_seq, 'BYSCORE')) do
    -- A job that was claimed ahead has the score 0 there, whenever it was sent.
    if (tonumber(call('HGET', prefix .. 'job:' .. run .. ':' .. found, 'seq')) or 0) <= last_seq then
      cancel(run .. ':' .. found)
    end
  end
end

expect_queue()
local name = id == '' and run or run .. ':' .. id
local ended, unread = false, 0
if id == '' then
  unread = resume and 0 or add_tombstone(name)
  resume = cancel_run(resume or counter('seq'))
else
  cancel(name)
  ended = cancelled == 0 and owner_of(name)
  unread = cancelled == 0 and not ended and add_tombstone(name) or 0
end
rank_run(run)
if not resume then
  chains().advance_now(math.huge)
end
return encode(map({'cancelled', cancelled, 'unread', unread, 'ended', boolean(ended), 'resume', resume or false,
  'stopping', list(stopping)}))
