#!lua flags=allow-oom
-- Stores a chunk of a job's small result where a full Redis refused a plain SET, so that the queue can drain.
-- ARGV: the upload, the chunk's index, its bytes, its life in seconds.
--include common chunks

return call('SET', chunk_key(ARGV[1], ARGV[2]), ARGV[3], 'EX', ARGV[4])
