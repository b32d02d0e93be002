"""What a cell does in Python. Job code never imports it."""

JOB_FILENAME = "<job>"  # as in interpreter.h
