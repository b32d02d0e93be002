"""What the command line needs pandas for. `cli/pandas.c` runs it as a child process."""
