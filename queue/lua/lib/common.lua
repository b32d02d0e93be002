-- What every script starts with: its keys, the checks that it can finish, and Redis's clock.
-- schemas/keys.md describes the keys, and how the files of lib/ get into a script.
--
-- A script may have only 200 local names, and pays for making each function on every call. So the scripts that run for
-- every job include some files inside the functions that need them, and a file that few calls need is one function,
-- which gives a table of the others.

local call = redis.call
local prefix = string.sub(KEYS[1], 1, -#'in' - 1)

-- Whether the caller's ACL allows a command, and the server has it.
local function may_call(...)
  local known, allowed = pcall(redis.acl_check_cmd, ...)
  return known and allowed
end

-- While a Cluster slot moves, Redis stops a script at the first key that this node lacks, and keeps the writes before
-- that. So every script first asks for keys that never exist. It takes two, because the node that imports a slot
-- refuses only commands with several keys. Redis's error has no code of its own, so it is given the one for a retry.
local probe = redis.pcall('EXISTS', prefix .. 'absent:1', prefix .. 'absent:2')
if type(probe) == 'table' then
  local is_cluster_error = may_call('EXISTS', prefix .. 'absent:1', prefix .. 'absent:2')
  return is_cluster_error and redis.error_reply('TRYAGAIN the queue\'s Cluster slot is moving or down: ' .. probe.err)
    or probe
end

local LAYOUT = '1'
local layout = call('GET', prefix .. 'layout')
if layout and layout ~= LAYOUT then
  return redis.error_reply('ERR this queue has layout version ' .. layout .. ', and this paddock knows ' .. LAYOUT)
end

local clock = call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now = math.floor(now_us / 1000)

-- Gives a function that calls `make` the first time, and gives its table every time.
local function once(make)
  local made
  return function()
    made = made or make()
    return made
  end
end

local function type_of(key)
  return call('TYPE', prefix .. key).ok
end

-- Says what is wrong where someone has put a value of another type under one of our keys.
local function misfit(key, wanted)
  local found = type_of(key)
  if found ~= wanted and found ~= 'none' then
    return 'the key ' .. prefix .. key .. ' holds a ' .. found .. ', and must be a ' .. wanted
  end
end

-- A script that fails half way is not rolled back, so call this before the first write.
local function expect(wanted, ...)
  for _, key in ipairs({...}) do
    local problem = misfit(key, wanted)
    if problem then
      error({err = 'WRONGTYPE ' .. problem})
    end
  end
end

-- The length of a list that outsiders write to, and so may have given another type.
local function length_of(key)
  return tonumber(redis.pcall('LLEN', prefix .. key)) or 0
end

local function unread_messages()
  return length_of('in') + length_of('triage')
end

local function count(counter, by)
  return call('HINCRBY', prefix .. 'counters', counter, by)
end

local function counter(name)
  return tonumber(call('HGET', prefix .. 'counters', name)) or 0
end

local function read_hash(key, fields)
  local values, found = call('HMGET', prefix .. key, unpack(fields)), {}
  for i, field in ipairs(fields) do
    found[field] = values[i] or nil
  end
  return found
end
