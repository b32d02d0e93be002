#!lua flags=allow-oom
-- Makes the replies of a run's ended jobs, and so their records and frames, live at least this long from now.
-- ARGV: the run; the seconds; the last answer's `next`, or "".
-- Answer, packed: {jobs: how many this call found, next: nil when done}.
--include common packing frames chunks jobs record_keys recording run_keys

local run, seconds, jobs = ARGV[1], tonumber(ARGV[2]), 0
local index = run_key('record-index', run)

local totals = read_hash('record-index:' .. run, {':deadline_ms', ':jobs'})
local deadline_ms = totals[':jobs'] and later_deadline(totals[':deadline_ms'], seconds, totals[':jobs'])
if deadline_ms then
  call('HSET', index, ':deadline_ms', deadline_ms)
  apply_deadline(run, deadline_ms)
end

local cursor = scan_run(run, ARGV[3] == '' and 0 or ARGV[3], function(key, kind, name)
  if kind ~= 'live' then
    call('EXPIRE', key, seconds, 'GT')
  end
  if kind == 'result' then
    jobs = jobs + 1
    local upload, chunks = more_of_result(key)
    each_chunk('EXPIRE', upload, chunks or 0, seconds, 'GT')
  elseif kind == 'kept' and call('HEXISTS', index, 'maker:' .. name) == 0 then
    -- Version 0.1.0 kept this frame, so no record keeps it alive.
    hold_frame(parse_name(call('GET', key)), seconds * 1000)
  end
end)
return encode(map({'jobs', jobs, 'next', cursor ~= '0' and cursor}))
