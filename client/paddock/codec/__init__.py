"""Values and tables to bytes and back. The client, the command line and the cells all use it."""
