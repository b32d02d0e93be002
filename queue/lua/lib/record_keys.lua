-- What the writers and the readers of records share. schemas/keys.md describes the format.

local RECORD_FORMAT = 1

local function run_key(kind, run)
  return prefix .. kind .. ':' .. run
end

-- Enough of a digest to tell that an id has since gone to another job.
local function short_digest(digest)
  return string.sub(digest or '', -8)
end

-- The entries of the records of its own run that a job or a record needs: its checkpoint's, and those of the jobs that
-- made its kept frames.
local function parent_entries(run, parent, makers)
  local entries = {parent}
  for makers_run, entry in string.gmatch(makers or '', '([^ /]+)/([^ /]+)/') do
    entries[#entries + 1] = makers_run == run and entry or nil
  end
  return entries
end

-- Keeps the index's total of the run's frames, in which each counts once however many lists have it.
local function count_frame_bytes(run, ids, by)
  local index = run_key('record-index', run)
  for id in string.gmatch(ids, '[^ -]+') do
    local uses = call('HINCRBY', index, 'uses:' .. id, by)
    if uses == math.max(by, 0) then
      local size = call('HGET', prefix .. 'frame:' .. id, 'size') or 0
      call('HINCRBY', index, ':frame_bytes', string.format('%d', by * size))
    end
    if uses <= 0 then
      call('HDEL', index, 'uses:' .. id)
    end
  end
end

-- A pending job or a dead letter keeps the records that it needs, however long it stays. The scripts of version 0.1.0
-- take no pin away, so lib/pruning.lua checks each one before it trusts it.
local function pin_records(job, entries)
  for _, entry in ipairs(entries) do
    call('ZADD', run_key('record-pins', job.run), 0, entry .. ' ' .. job.id)
    call('PERSIST', run_key('record', job.run))
    call('PERSIST', run_key('record-index', job.run))
  end
end
