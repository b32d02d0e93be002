#!lua flags=allow-oom
-- Deletes all that a run's ended jobs have left: dead letters, replies, kept names, records, and the frames that
-- nothing else uses. It takes many calls, each of them short. ARGV: the run; the last answer's `next`, or "".
-- Answer, packed: {jobs: how many replies this call deleted, next: nil when done}; or {pending: how many jobs of the
-- run wait or run}, where it has deleted nothing.
--include common packing frames chunks collection jobs needs dead record_keys records pruning run_keys

local LETTERS_PER_STEP = 100
local run, jobs = ARGV[1], 0
local stage, cursor = string.match(ARGV[2] == '' and 'letters 0' or ARGV[2], '^(%a+) (%d+)$')

local function pending_jobs()
  local pending = call('ZCARD', prefix .. 'running:' .. run) + call('ZCARD', run_key('blocked', run))
  for _, lane in ipairs(all_lanes()) do
    local ready = lane_key(lane, 'ready:' .. run)
    -- lib/waiting.lua explains the mirrors.
    pending = pending + call('ZCARD', ready) - call('ZCOUNT', ready, 2 ^ 52, 2 ^ 52)
    for _, name in ipairs(call('ZRANGE', lane_key(lane, 'last-tries'), 0, -1)) do
      pending = pending + (string.match(name, '^[^:]*') == run and 1 or 0)
    end
  end
  return pending
end

local function discard_more(upload, chunks)
  if upload then
    discard_upload(upload, chunks)
  end
end

-- Each of these gives the next call's stage and cursor.
local stages = {}

function stages.letters()
  local entries = call('ZRANGE', prefix .. 'dead', '(' .. cursor, '+inf', 'BYSCORE', 'LIMIT', 0, LETTERS_PER_STEP)
  for _, entry in ipairs(entries) do
    if call('HGET', prefix .. 'dead:' .. entry, 'run') == run then
      delete_dead(entry)
    end
  end
  return #entries == LETTERS_PER_STEP and 'letters ' .. entries[#entries] or 'keys 0'
end

function stages.keys()
  local next_cursor = scan_run(run, cursor, function(key, kind)
    if kind == 'result' then
      jobs = jobs + 1
      discard_more(more_of_result(key))
    end
    call('UNLINK', key)
  end)
  return next_cursor ~= '0' and 'keys ' .. next_cursor or 'records 0'
end

function stages.records()
  return pruning().forget_run(run, true) and 'records 0' or 'chunks 0'
end

function stages.chunks()
  return collect_frames() and 'chunks 0'
end

expect_dead()
local pending = pending_jobs()
if pending > 0 then
  return encode(map({'pending', pending}))
end
local next_call = stages[stage]()
return encode(map({'jobs', jobs, 'next', next_call}))
