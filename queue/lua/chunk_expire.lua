#!lua flags=allow-oom
-- Gives an unfinished upload more time, or with 0 seconds discards it. ARGV: the upload, its chunks, seconds.
--include common chunks

each_chunk('EXPIRE', ARGV[1], ARGV[2], ARGV[3])
return 0
