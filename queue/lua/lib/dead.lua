-- Dead letters. Each has a number, its `entry`, since a job's id may be missing or used twice.

local DEAD_MAX_BYTES = 2 ^ 30

local function dead_id(letter, entry)
  return letter.id .. ':' .. letter.run .. ':' .. entry
end

-- Takes the entry out of the indexes, and leaves its keys and its frames to the caller.
local function unlist_dead(entry)
  call('ZREM', prefix .. 'dead', entry)
  local letter = read_hash('dead:' .. entry, {'id', 'run', 'frames', 'bytes'})
  if letter.id then
    call('ZREM', prefix .. 'dead-ids', dead_id(letter, entry))
    count('dead_bytes', -letter.bytes)
  end
  return letter
end

local function delete_dead(entry)
  ref_frames(unlist_dead(entry).frames, -1)
  call('UNLINK', prefix .. 'dead:' .. entry, prefix .. 'dead-message:' .. entry)
end

-- The oldest make way, and are counted: workers log the count, and `status` and `dlq list` show it.
local function trim_dead(cap)
  for _ = 1, 100 do
    local entries = call('ZCARD', prefix .. 'dead')
    if entries <= 1 or entries <= cap and counter('dead_bytes') <= DEAD_MAX_BYTES then
      return
    end
    delete_dead(call('ZRANGE', prefix .. 'dead', 0, 0)[1])
    count('dead_dropped', 1)
  end
end
