"""The checks that run a job again on changed data, to see whether it cheats."""
