-- What a job needs, what workers offer, and the lanes that keep a job from the workers that cannot run it.
--
-- Needs are text: a policy, and then limits and features, each after a comma, as in "script,wall_s=600,script".
-- queue/consumer/needs.c writes them. A lane is a set of keys for waiting jobs, named by the needs that a worker must
-- meet to claim from it. The common lane, "", is open to all workers, and is the only one that version 0.1.0 knows.

-- Each worker also offers this and its name as a feature, which gives it a lane of its own. See lib/holders.lua.
local HOLDER_FEATURE = 'worker:'

local function lane_key(lane, key)
  return lane == '' and prefix .. key or prefix .. 'lane:' .. lane .. ':' .. key
end

-- The common lane comes last.
local function all_lanes()
  local lanes = call('ZRANGE', prefix .. 'lanes', '0', '-1')
  lanes[#lanes + 1] = ''
  return lanes
end

local function parse_needs(text)
  local needs = {policy = string.match(text, '^[^,]*'), limits = {}, features = {}}
  for name, value in string.gmatch(text, ',([^,=]+)=?([^,]*)') do
    if value == '' then
      needs.features[name] = true
    else
      needs.limits[name] = tonumber(value)
    end
  end
  return needs
end

-- The limits and features, in order, with numbers in `format`.
local function list_needs(needs, format)
  local words = {}
  for limit, value in pairs(needs.limits) do
    words[#words + 1] = limit .. '=' .. string.format(format, value)
  end
  for feature in pairs(needs.features) do
    words[#words + 1] = feature
  end
  table.sort(words)
  return words
end

-- A job that version 0.1.0 admitted has no `needs` until a worker declines it. A replay may have changed limits.
local function needs_of(job)
  local needs = parse_needs(job.needs or job.policy)
  for limit, value in pairs(job.limits and cmsgpack.unpack(job.limits) or {}) do
    needs.limits[limit] = value
  end
  return needs
end

local unpacked_offers, known_offers = {}, nil

-- Nil for a worker that is not signed in. One of version 0.1.0 lists no features, and does not know lanes.
local function read_offer(worker)
  local stored = read_hash('worker:' .. worker, {'offer', 'features', 'state', 'seen_ms'})
  if stored.offer then
    unpacked_offers[stored.offer] = unpacked_offers[stored.offer] or cmsgpack.unpack(stored.offer)
    return {
      worker = worker,
      policies = unpacked_offers[stored.offer],
      features = parse_needs(',' .. HOLDER_FEATURE .. worker .. ',' .. (stored.features or '')).features,
      seen_ms = tonumber(stored.seen_ms),
      is_serving = stored.state == 'serving',
      is_leaving = stored.state == 'draining',
      knows_lanes = stored.features ~= nil,
    }
  end
end

-- A silent worker counts until it is reaped, since it may be Redis that was away.
local function all_offers()
  if not known_offers then
    known_offers = {}
    for _, worker in ipairs(call('ZRANGE', prefix .. 'workers', 0, -1)) do
      known_offers[#known_offers + 1] = read_offer(worker)
    end
  end
  return known_offers
end

local function can_run(offer, needs)
  local policy = offer.policies[needs.policy]
  if not policy then
    return false
  end
  for limit, value in pairs(needs.limits) do
    if value > (policy.limits[limit] or math.huge) then
      return false
    end
  end
  for feature in pairs(needs.features) do
    if not offer.features[feature] then
      return false
    end
  end
  return true
end

-- Gives the names of the workers that meet these needs, as a set, and counts of the kinds of worker.
local function survey(needs)
  local able, found = {}, {able = 0, unable = 0, able_in_lanes = 0, unable_outside_lanes = 0, staying = 0}
  for _, offer in ipairs(all_offers()) do
    found.staying = found.staying + (offer.is_leaving and 0 or 1)
    if can_run(offer, needs) then
      able[offer.worker] = true
      found.able = found.able + 1
      found.able_in_lanes = found.able_in_lanes + (offer.knows_lanes and 1 or 0)
    else
      found.unable = found.unable + 1
      found.unable_outside_lanes = found.unable_outside_lanes + (offer.knows_lanes and 0 or 1)
    end
  end
  return able, found
end

-- Jobs may ask for any figures, and each lane adds to the cost of a claim. So a limit that all workers allow is left
-- out, and another is rounded up to the next one on offer. The same workers meet the lane's needs as the job's.
local function lane_for(needs)
  local limits = {}
  for limit, asked in pairs(needs.limits) do
    local excludes_some, next_offered = false, math.huge
    for _, offer in ipairs(all_offers()) do
      local policy = offer.policies[needs.policy]
      local most = policy and policy.limits[limit] or math.huge
      excludes_some = excludes_some or most < asked
      next_offered = most >= asked and math.min(next_offered, most) or next_offered
    end
    limits[limit] = excludes_some and (next_offered < math.huge and next_offered or asked) or nil
  end
  return table.concat({needs.policy, unpack(list_needs({limits = limits, features = needs.features}, '%.17g'))}, ',')
end
