#!lua flags=allow-oom
-- A full Redis refuses BLMOVE. This turns all of `in` into `triage`, for workers to sweep, and copies nothing.
--include common

if type_of('triage') == 'none' and type_of('in') == 'list' then
  call('RENAME', prefix .. 'in', prefix .. 'triage')
end
return 0
