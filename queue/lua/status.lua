#!lua flags=no-writes
-- How the queue stands. ARGV: the most runs to list. Answer: a packed map; schemas/keys.md has its fields.
--include common packing jobs waking leases needs waiting arrivals memory

-- A batch counts as one running job, and its other jobs as waiting.
local leased, running = call('ZRANGE', prefix .. 'leases', 0, -1), {}
for _, name in ipairs(leased) do
  running[#running + 1] = not is_ahead(name) and name or nil
end
local lanes = all_lanes()

local function jobs_by_worker()
  local busy = {}
  for _, name in ipairs(running) do
    local worker = call('HGET', prefix .. 'job:' .. name, 'worker') or ''
    busy[worker] = (busy[worker] or 0) + 1
  end
  return busy
end

local function live_workers()
  local busy = jobs_by_worker()
  local workers, slots, held, first_digest, agree = {}, 0, 0, nil, true
  for _, name in ipairs(call('ZRANGE', prefix .. 'workers', now, '+inf', 'BYSCORE')) do
    local worker =
      read_hash('worker:' .. name, {'slots', 'state', 'lease_ms', 'offer', 'offer_digest', 'features', 'seen_ms'})
    if worker.slots then
      local checkpoints = type_of('holdings:' .. name) == 'hash' and call('HLEN', prefix .. 'holdings:' .. name) or 0
      slots, held = slots + worker.slots, held + checkpoints
      first_digest = first_digest or worker.offer_digest
      agree = agree and worker.offer_digest == first_digest
      workers[#workers + 1] = map({
        'name', name,
        'state', worker.state,
        'slots', tonumber(worker.slots),
        'busy', busy[name] or 0,
        'checkpoints', checkpoints,
        'lease_ms', tonumber(worker.lease_ms),
        'seen_ms', tonumber(worker.seen_ms),
        'offer_digest', worker.offer_digest,
        'offer', {worker.offer},
        'features', list(list_needs(parse_needs(',' .. (worker.features or '')))),
      })
    end
  end
  return workers, slots, agree, held
end

local function ready_jobs(run)
  local jobs = call('ZCARD', prefix .. 'blocked:' .. run)
    - call('ZCOUNT', prefix .. 'ready:' .. run, MIRROR_SCORE, MIRROR_SCORE)
  for _, lane in ipairs(lanes) do
    jobs = jobs + call('ZCARD', lane_key(lane, 'ready:' .. run))
  end
  return jobs
end

-- First the runs that are using slots, have a last try waiting or wait for particular workers. Then the others, in the
-- order that they will be served.
local function busy_runs(limit)
  local names, last_tries, total = {}, {}, call('ZCARD', prefix .. 'runs')
  local function add(name)
    local run = string.match(name, '^[^:]*')
    if not last_tries[run] then
      names[#names + 1], last_tries[run] = run, 0
      total = total + (call('ZSCORE', prefix .. 'runs', run) and 0 or 1)
    end
    return run
  end
  for _, name in ipairs(leased) do
    add(name)
  end
  for _, lane in ipairs(lanes) do
    for _, name in ipairs(call('ZRANGE', lane_key(lane, 'last-tries'), 0, -1)) do
      local run = add(name)
      last_tries[run] = last_tries[run] + 1
    end
    for _, run in ipairs(call('ZRANGE', lane_key(lane, 'runs'), 0, lane == '' and limit or -1)) do
      add(run)
    end
  end

  local runs = {}
  for i = 1, math.min(#names, limit) do
    local slots = slots_of(names[i])
    runs[i] = map({
      'run', names[i],
      'waiting', ready_jobs(names[i]) + last_tries[names[i]] + call('ZCARD', prefix .. 'running:' .. names[i]) - slots,
      'running', slots,
    })
  end
  return runs, total
end

local counters = call('HGETALL', prefix .. 'counters')

local function counts_of(group)
  local fields = {}
  for i = 1, #counters, 2 do
    local name = string.match(counters[i], '^' .. group .. ':(.*)')
    if name then
      fields[#fields + 1] = name
      fields[#fields + 1] = tonumber(counters[i + 1])
    end
  end
  return map(fields)
end

local workers, slots, agree, held = live_workers()
local runs, run_count = busy_runs(tonumber(ARGV[1]))
return encode(map({
  'queue', string.match(prefix, '{(.*)}'),
  'now_ms', now,
  'workers', list(workers),
  'workers_agree', boolean(agree),
  'slots', slots,
  'unread', unread_messages(),
  'waiting', call('ZCARD', prefix .. 'waiting') + #leased - #running,
  'running', #running,
  'oldest_wait_ms', oldest_wait_ms(),
  'runs', list(runs),
  'run_count', run_count,
  'dead_letters', call('ZCARD', prefix .. 'dead'),
  'dead_dropped', counter('dead_dropped'),
  'ended', counts_of('status'),
  'layers', counts_of('layer'),
  'checkpoints', map({'held', held, 'hits', counter('checkpoint:hits'), 'rebuilds', counter('checkpoint:rebuilds')}),
  'repeats', counter('repeats'),
  'lanes', list({unpack(lanes, 1, #lanes - 1)}),
  'memory', memory_record(),
  'replies_dropped', counter('replies_dropped'),
}))
