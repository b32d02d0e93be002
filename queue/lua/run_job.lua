#!lua flags=no-writes
-- One ended job, with its reply. ARGV: the run; the id. Answer: its packed record, or packed nil.
--include common packing record_keys records record_view

local saved = current_record(ARGV[1], ARGV[2])
if not saved then
  return encode(false)
end
saved.is_current = true
return encode(describe_record(saved, message_of(saved), call('GET', prefix .. 'result:' .. saved.name)))
