#!lua flags=allow-oom
-- Fills a worker's free slots. With none free, it passes a wake-up on to other workers.
--include common jobs waking leases claims

return fill_slots(0)
