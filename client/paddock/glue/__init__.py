"""pandas glue, shared by the client, the command line and the cells."""
