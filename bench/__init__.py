"""Benchmarks: paddock beside in-process exec, Celery and RQ, on the same cores in one run."""
