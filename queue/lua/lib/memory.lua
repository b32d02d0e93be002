-- Redis's memory. A full Redis refuses every run's jobs, so large replies may fill only a share of it.

local BULK_SHARE = 0.9

-- Gives {used, max, room} in bytes, or nil where Redis does not tell. `room` is what large replies may still take.
-- It and `max` are false where there is no `maxmemory`.
local function redis_memory()
  local info = may_call('INFO', 'memory') and redis.pcall('INFO', 'memory')
  local function figure(name)
    return type(info) == 'string' and tonumber(string.match(info, '\n' .. name .. ':(%d+)'))
  end
  local used, max = figure('used_memory'), figure('maxmemory')
  if not used or not max then
    return nil
  end
  -- Redis does not hold its buffers for replicas and for the append-only file against `maxmemory`.
  used = used - (figure('mem_not_counted_for_evict') or 0)
  return {used = used, max = max > 0 and max, room = max > 0 and math.max(math.floor(max * BULK_SHARE) - used, 0)}
end

local function room_for_bulk()
  local memory = redis_memory()
  return memory and memory.room or false
end

local function memory_record()
  local memory = redis_memory()
  return memory and map({'used', memory.used, 'max', memory.max, 'room', memory.room}) or false
end
