-- A msgpack writer.
--
-- cmsgpack cannot copy packed bytes, keep a map's order, or tell an empty map from an empty list. Here a value
-- is a string, a number, false for nil, or {bytes} for what is packed already, as `list` and `map` give it.

local function encode(value)
  if type(value) == 'table' then
    return value[1]
  end
  return value and cmsgpack.pack(value) or '\192'
end

local function boolean(value)
  return {value and '\195' or '\194'}
end

local function container(head, values)
  local parts = {head}
  for i, value in ipairs(values) do
    parts[i + 1] = encode(value)
  end
  return {table.concat(parts)}
end

local function list(values)
  return container(struct.pack('>BI4', 0xdd, #values), values)
end

-- A map of the keys and values that alternate in `fields`, after a job's id, run and iteration if one is given.
local function map(fields, job)
  return container(struct.pack('>BI2', 0xde, #fields / 2 + (job and 3 or 0)) .. (job and job.who or ''), fields)
end
