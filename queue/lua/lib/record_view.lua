-- How a record is described to a reader.

local function binary(bytes)
  return {struct.pack('>BI4', 0xc6, #bytes) .. bytes}
end

local function who_of(saved)
  return cmsgpack.pack('id', saved.id, 'run', saved.run, 'iteration') .. saved.iteration
end

-- The job's message, with its id, or nil where the record has none.
local function message_of(saved)
  local pieces = {saved.pairs ~= '' and struct.pack('>BI2', 0xde, saved.pairs + 3) .. who_of(saved) or ''}
  for name in string.gmatch(saved.texts, '%S+') do
    pieces[#pieces + 1] = call('HGET', run_key('record-index', saved.run), 'text:' .. name) or ''
  end
  local message = table.concat(pieces) .. saved.common .. saved.own
  return message ~= '' and message or nil
end

local function frame_ids_of(saved, name)
  local ids = {}
  for id in string.gmatch(name and call('HGET', run_key('record-frames', saved.run), name) or '', '%S+') do
    ids[#ids + 1] = id ~= '-' and id
  end
  return ids
end

local function makers_of(makers)
  local links = {}
  for word in string.gmatch(makers or '', '%S+') do
    local run, entry, id = string.match(word, '^([^/]*)/([^/]*)/(.*)')
    links[#links + 1] = run and map({'run', run, 'entry', entry ~= '' and entry, 'id', id}) or false
  end
  return list(links)
end

-- `message` and `reply` may be nil.
local function describe_record(saved, message, reply)
  return map({
    'v', RECORD_FORMAT,
    'entry', saved.entry,
    'status', saved.status,
    'seq', tonumber(saved.seq),
    'ended_ms', not saved.adopted and saved.ended_ms,
    'recorded', boolean(not saved.adopted),
    'current', boolean(saved.is_current),
    'message', message and binary(message) or false,
    'seed', tonumber(saved.seed) or false,
    'policy', saved.policy or false,
    'limits', saved.limits and {saved.limits} or false,
    'frame_ids', list(frame_ids_of(saved, saved.frames)),
    'makers', makers_of(saved.makers),
    'checkpoint', boolean(saved.checkpoint),
    'after', saved.after or false,
    'parent', saved.parent or false,
    'depth', saved.depth or 0,
    'key', saved.key or false,
    'kept', frame_ids_of(saved, saved.kept)[1] or false,
    'value_hash', saved.value_hash or false,
    'bytes', tonumber(saved.bytes),
    'reply', reply and binary(reply) or false,
  }, {who = who_of(saved)})
end
