#!lua flags=no-writes
-- A page of a run's records, in the order that the jobs ended. A job that was replayed comes at its latest end.
-- ARGV: the run; the last answer's `last`, or ""; the most to give; "1" to add the replies; "1" to add the records
-- whose replies have expired but which later ones need.
-- Answer, packed: {jobs, last, more}. It stops short once it holds a few megabytes.
--include common packing record_keys records record_view

local STEP, MOST_EXAMINED, MOST_BYTES = 32, 512, 2 ^ 21
local run, last, most = ARGV[1], ARGV[2], tonumber(ARGV[3])
local with_replies, with_ancestors = ARGV[4] == '1', ARGV[5] == '1'
local jobs, examined, bytes = {}, 0, 0

local function add(saved)
  saved.is_current = is_current(saved)
  if saved.is_current
    or with_ancestors and call('HEXISTS', run_key('record-index', run), 'users:' .. saved.entry) == 1 then
    local reply = with_replies and saved.is_current and call('GET', prefix .. 'result:' .. saved.name)
    jobs[#jobs + 1] = describe_record(saved, message_of(saved), reply)
    bytes = bytes + #jobs[#jobs][1]
  end
end

-- True where records are left.
local function read_page()
  repeat
    local entries = call('XRANGE', run_key('record', run), last == '' and '-' or '(' .. last, '+', 'COUNT', STEP)
    for _, entry in ipairs(entries) do
      if #jobs >= most or examined >= MOST_EXAMINED or bytes >= MOST_BYTES then
        return true
      end
      add(parse_record(run, entry))
      last, examined = entry[1], examined + 1
    end
  until #entries < STEP
end

local has_more = read_page()
return encode(map({'jobs', list(jobs), 'last', last, 'more', boolean(has_more)}))
