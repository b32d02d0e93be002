-- Giving a job the ids of its frames, and the jobs that made them.

-- Names the job that made a frame with `keep`, as "run/entry/id", where the entry is that of its record. The entry is
-- empty where version 0.1.0 ended that job. Gives "-" for a frame that no job made.
local function maker_of(run, ref, id, is_kept)
  if is_kept then
    local noted = redis.pcall('HGET', prefix .. 'record-index:' .. run, 'maker:' .. ref)
    local maker, made = string.match(type(noted) == 'string' and noted or '', '(%S+) (%S+)')
    if made == id then
      return run .. '/' .. maker
    end
  elseif ref ~= id then
    return '-'
  end
  local frame = read_hash('frame:' .. id, {'maker', 'made_by'})
  local made_by = frame.made_by and cmsgpack.unpack(frame.made_by)
  return not is_kept and frame.maker or made_by and made_by.run .. '//' .. made_by.id or '-'
end

local function join_makers(makers)
  local joined = table.concat(makers, ' ')
  return string.find(joined, '/', 1, true) and joined or nil
end

-- The `makers` of a job that version 0.1.0 admitted, as far as they can be told now.
local function find_makers(job)
  local makers, next_id = {}, string.gmatch(job.frames or '', '%S+')
  for ref in string.gmatch(job.refs or '', '%S+') do
    local id, is_kept = next_id(), select(4, resolve_frame(ref, job.run))
    makers[#makers + 1] = id and maker_of(job.run, ref, id, is_kept) or '-'
  end
  return join_makers(makers)
end

-- Gives the job its frames' ids and their makers, or says which frame is missing. `early` is what bind_early gave.
local function bind_frames(job, early)
  local ids, makers, next_early = {}, {}, string.gmatch(early or '', '%S+')
  for ref in string.gmatch(job.refs or '', '%S+') do
    local early_id, id, _, _, is_kept = next_early(), resolve_frame(ref, job.run)
    id = not is_kept and early_id ~= '-' and early_id or id
    if not id then
      local may_be_file = string.find(ref, ':', 1, true) and string.find(job.needs or '', ',files', 1, true)
      return 'there is no ' .. (may_be_file and 'stored file or ' or '') .. 'frame "' .. ref .. '"'
    end
    if job.needs and not string.find(job.needs .. ',', ',append,', 1, true)
      and call('HEXISTS', prefix .. 'frame:' .. id, 'base') == 1 then
      job.needs = job.needs .. ',append'
    end
    ids[#ids + 1] = id
    makers[#ids] = maker_of(job.run, ref, id, is_kept)
  end
  job.frames, job.makers = table.concat(ids, ' '), join_makers(makers)
  ref_frames(job.frames, 1)
  ref_frames(early, -1)
end

-- A job with `after` may use a frame that an earlier step has yet to keep. So at admission it takes only the frames
-- that the queue has, and gets the run's kept ones when its checkpoint has ended. Gives the ids, with "-" for the others.
local function bind_early(job)
  local ids = {}
  for ref in string.gmatch(job.refs, '%S+') do
    local id, _, _, is_kept = resolve_frame(ref, job.run)
    ids[#ids + 1] = not is_kept and id or '-'
  end
  local early = table.concat(ids, ' ')
  job.frames = string.gsub(early, '%-', '')
  ref_frames(early, 1)
  return early
end
