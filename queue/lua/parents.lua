#!lua flags=no-writes
-- The records that a pending job needs. ARGV: its name.
-- Answer, packed: {after, parent, makers}, which mean what they do in a record; or nil where it is not pending.
--include common packing frames jobs binding record_keys record_view

local job = load_job(ARGV[1])
return encode(job and map({
  'after', job.after or false,
  'parent', job.chain and cmsgpack.unpack(job.chain).parent or false,
  'makers', makers_of(job.makers or not job.parts and find_makers(job)),
}) or false)
