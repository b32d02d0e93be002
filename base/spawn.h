/* Starting a program that does not outlive this process, even when this one gets SIGKILL. */
#pragma once

#include <sys/types.h>

struct spawn {
    const char *const *argv; /* the program is looked for on PATH */
    const char *const *environment;
    int descriptors[3]; /* its stdin, stdout and stderr; -1 to share ours */
    int death_signal;   /* what it is sent when we end, or 0 */
};

/* Gives the pid, or a negative errno. The program starts with no signal blocked. */
pid_t spawn_tied(const struct spawn *spawn);
