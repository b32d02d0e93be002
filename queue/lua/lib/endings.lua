-- The replies that scripts make themselves.

-- The ending of a job that no cell finished. Its reply has the fields of schemas/reply_pack.c.
local function make_ending(job, status, error_type, message, hint)
  local reply = map({
    'v', 1,
    'meta', {job.meta},
    'attempt', math.max(job.attempt, 1),
    'replay', tonumber(job.replay),
    'status', status,
    'value', false,
    'preview', '',
    'stdout', '',
    'stderr', '',
    'error', map({'type', error_type, 'message', message, 'line', false, 'traceback', '', 'hint', hint or false}),
    'events', list({}),
    'artifacts', map({}),
    'lookahead', false,
    'kept', false,
    'usage', map({'queue_ms', waited_ms(job), 'run_ms', 0, 'cpu_ms', 0, 'peak_memory_mb', 0}),
    'provenance', false,
  }, job)
  return {status = status, reply = encode(reply), reason = message}
end

local function cancellation(job)
  return make_ending(job, 'cancelled', 'Cancelled', 'the job was cancelled')
end
