-- Deleting the records whose replies have expired and that nothing needs any more, a few at a time.
--
-- `record-due` says when each run is next worth a pass. A pass goes from the newest record that may have expired to the
-- oldest, so a chain's last step goes before the steps that it needed. The index holds the state of a pass.

local function pruning()
  local PIN_RECHECK_MS = 2000
  -- A pass waits this long for each record that the last one had to leave, which bounds Redis's work on those.
  local PAUSE_PER_SURVIVOR_MS = 2

  -- Gives up the references of one list of frames, and gives its ids. `at_once` spares no time for those who are still
  -- reading them, since removing a run is how someone makes room in a full Redis.
  local function drop_frames(run, name, at_once)
    local ids = call('HGET', run_key('record-frames', run), name) or ''
    call('HDEL', run_key('record-frames', run), name)
    for id in string.gmatch(ids, '[^ -]+') do
      local held_ms = tonumber(call('ZSCORE', prefix .. 'frame-expiry', id)) or 0
      ref_frames(id, -1)
      if at_once and held_ms <= now then
        collect_frame(id)
      end
    end
    return ids
  end

  -- Deletes what is left of a run's record. True where another call has more to do.
  local function forget_run(run, at_once)
    call('UNLINK', run_key('record', run), run_key('record-index', run), run_key('record-pins', run))
    local found = call('HRANDFIELD', run_key('record-frames', run), 64)
    for _, name in ipairs(found) do
      drop_frames(run, name, at_once)
    end
    local has_more = call('EXISTS', run_key('record-frames', run)) == 1
    if not has_more then
      call('ZREM', prefix .. 'recorded', run)
      call('ZREM', prefix .. 'record-due', run)
    end
    return has_more
  end

  local function needs_entry(key, run, entry)
    local job = read_hash(key, {'chain', 'makers'})
    for _, parent in ipairs(parent_entries(run, job.chain and cmsgpack.unpack(job.chain).parent, job.makers)) do
      if parent == entry then
        return true
      end
    end
  end

  local function pin_holds(run, id, entry)
    if needs_entry('job:' .. run .. ':' .. id, run, entry) then
      return true
    end
    local start = id .. ':' .. run
    for _, letter in ipairs(call('ZRANGE', prefix .. 'dead-ids', '[' .. start .. ':', '(' .. start .. ';', 'BYLEX')) do
      if needs_entry('dead:' .. string.match(letter, '%d+$'), run, entry) then
        return true
      end
    end
  end

  -- It removes the pins that no longer hold. Where there are too many to check at once, it answers true.
  local function is_pinned(saved)
    local MOST, key = 64, run_key('record-pins', saved.run)
    local pins = call('ZRANGE', key, '[' .. saved.entry .. ' ', '(' .. saved.entry .. '!', 'BYLEX', 'LIMIT', 0, MOST)
    for _, pin in ipairs(pins) do
      if pin_holds(saved.run, string.match(pin, ' (.*)'), saved.entry) then
        return true
      end
      call('ZREM', key, pin)
    end
    return #pins == MOST
  end

  local function delete_record(saved)
    local index, bytes = run_key('record-index', saved.run), tonumber(saved.bytes)
    local function count_down(field)
      return call('HINCRBY', index, field, -1) <= 0 and call('HDEL', index, field)
    end
    for name in shared_names(saved) do
      if count_down('uses:' .. name) then
        bytes = bytes + call('HSTRLEN', index, 'text:' .. name)
        call('HDEL', index, 'text:' .. name)
        count_frame_bytes(saved.run, drop_frames(saved.run, name), -1)
      end
    end
    for _, parent in ipairs(parent_entries(saved.run, saved.parent, saved.makers)) do
      count_down('users:' .. parent)
    end
    if saved.key then
      count_down(':checkpoints')
    end
    if saved.keep and string.match(call('HGET', index, 'maker:' .. saved.keep) or '', '^[^/]*') == saved.entry then
      call('HDEL', index, 'maker:' .. saved.keep)
    end
    if call('HGET', index, saved.id) == saved.entry then
      call('HDEL', index, saved.id)
      call('HINCRBY', index, ':jobs', -1)
    end
    call('XDEL', run_key('record', saved.run), saved.entry)
    call('HINCRBY', index, ':bytes', -bytes)
  end

  -- Deletes the record if it can go. Otherwise it gives the time at which to look again. A record that others need has
  -- no time of its own, since it goes in the same pass as the last of them.
  local function prune_record(saved)
    local left_ms = call('PTTL', prefix .. 'result:' .. saved.name)
    if left_ms ~= -2 and is_current(saved) then
      return left_ms >= 0 and now + left_ms + 1 or now + 86400000
    elseif call('HEXISTS', run_key('record-index', saved.run), 'users:' .. saved.entry) == 1 then
      return math.huge
    elseif (saved.key or saved.keep) and is_pinned(saved) then
      return now + PIN_RECHECK_MS
    end
    delete_record(saved)
  end

  -- Starts a pass. No record that is newer than `least_ttl_s` can have expired.
  local function first_step(run, least_ttl_s)
    local newest_ms = math.max(now - least_ttl_s * 1000, 0)
    local later = call('XRANGE', run_key('record', run), string.format('%d', newest_ms + 1), '+', 'COUNT', 1)[1]
    -- A job that ends during the pass now sets a time of its own.
    call('HDEL', run_key('record-index', run), ':due_ms')
    return {
      from = string.format('%d', newest_ms), survivors = 0,
      due_ms = later and string.match(later[1], '^%d+') + least_ttl_s * 1000 + 1 or now + 86400000,
    }
  end

  -- Looks at up to `budget` records. Gives how many it looked at.
  local function prune_run(run, budget)
    local index = run_key('record-index', run)
    local least_ttl_s, packed_pass = unpack(call('HMGET', index, ':least_ttl_s', ':pass'))
    if not least_ttl_s or call('XLEN', run_key('record', run)) == 0 then
      return forget_run(run) and budget or 1
    end
    local pass = packed_pass and cmsgpack.unpack(packed_pass) or first_step(run, least_ttl_s)
    local entries = call('XREVRANGE', run_key('record', run), pass.from, '-', 'COUNT', budget)
    for _, entry in ipairs(entries) do
      local due_ms = prune_record(parse_record(run, entry))
      pass.from, pass.due_ms = '(' .. entry[1], math.min(pass.due_ms, due_ms or math.huge)
      pass.survivors = pass.survivors + (due_ms and 1 or 0)
    end

    if call('XLEN', run_key('record', run)) == 0 then
      forget_run(run)
    elseif #entries == budget then
      call('HSET', index, ':pass', cmsgpack.pack(pass))
    else
      local due_ms = math.min(pass.due_ms, tonumber(call('HGET', index, ':due_ms')) or math.huge)
      due_ms = math.max(due_ms, now + 1 + pass.survivors * PAUSE_PER_SURVIVOR_MS)
      call('HDEL', index, ':pass')
      call('HSET', index, ':due_ms', due_ms)
      call('ZADD', prefix .. 'record-due', due_ms, run)
    end
    return math.max(#entries, 1)
  end

  -- A bounded step. True where another would find more to do.
  local function prune_records()
    local budget = 128
    while budget > 0 do
      local run = call('ZRANGE', prefix .. 'record-due', '-inf', now, 'BYSCORE', 'LIMIT', 0, 1)[1]
      if not run then
        return false
      end
      local is_misfit = misfit('record:' .. run, 'stream') or misfit('record-index:' .. run, 'hash')
      budget = budget - (is_misfit and call('ZREM', prefix .. 'record-due', run) or prune_run(run, budget))
    end
    return true
  end

  return {forget_run = forget_run, prune_records = prune_records}
end
