-- Reading the records of ended jobs. A run's records are the entries of one stream, in the order that the jobs ended.
-- A record is known by the id of its entry.

-- `entry` is as XRANGE gives it. What a sweep's points share is in their `form`, and what few jobs have is in `rare`.
local function parse_record(run, entry)
  local fields = entry[2]
  local saved = {}
  for i = 1, #fields, 2 do
    saved[fields[i]] = fields[i + 1]
  end
  if tonumber(saved.v) ~= RECORD_FORMAT then
    error({err = 'ERR the run ' .. run .. ' has a record of version ' .. tostring(saved.v)
      .. ', and this paddock knows ' .. RECORD_FORMAT})
  end
  for field, value in pairs(saved.rare ~= '' and cmsgpack.unpack(saved.rare) or {}) do
    saved[field] = value
  end
  local form = call('HGET', run_key('record-index', run), 'text:' .. saved.form) or ';;;'
  saved.pairs, saved.texts, saved.frames, saved.common = string.match(form, '^(%d*);([^;]*);([^;]*);(.*)')
  saved.run, saved.entry, saved.name = run, entry[1], run .. ':' .. saved.id
  saved.ended_ms = tonumber(string.match(entry[1], '^%d+'))
  return saved
end

local function load_record(run, entry)
  local found = entry and entry ~= '' and call('XRANGE', run_key('record', run), entry, entry)[1]
  return found and parse_record(run, found)
end

-- Whether the job's result is still the reply that this record was made with. It may have expired, or a replay or
-- another job may have replaced it. Version 0.1.0 does so without a word to the index.
local function is_current(saved)
  return call('HGET', run_key('record-index', saved.run), saved.id) == saved.entry
    and redis.pcall('STRLEN', prefix .. 'result:' .. saved.name) == tonumber(saved.reply_bytes)
    and short_digest(call('GET', prefix .. 'digest:' .. saved.name)) == saved.digest
end

local function current_record(run, id)
  local saved = load_record(run, call('HGET', run_key('record-index', run), id))
  return saved and is_current(saved) and saved
end

-- cmsgpack cannot read a whole reply, which may hold bytes. Every writer puts `status` just after `replay`.
local function status_in(reply)
  local length, start = string.match(reply, '\166replay..?.?\166status([\161-\191])()')
  return length and string.sub(reply, start, start + string.byte(length) - 161) or 'failed'
end

-- The names of the texts and of the lists of frames that a record counts as a user of.
local function shared_names(saved)
  return string.gmatch(table.concat({saved.form, saved.texts, saved.frames, saved.kept}, ' '), '%S+')
end
