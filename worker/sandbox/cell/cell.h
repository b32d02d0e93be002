/* A cell: a child of the zygote that confines itself, waits as a spare, and serves one job or call. */
#pragma once

/* `fds` are its socket, stdout and stderr. */
_Noreturn void cell_main(const char *scratch, const int fds[static 3]);

/* In a process that was just forked: makes those three its own. */
void cell_take_streams(const int fds[static 3]);
