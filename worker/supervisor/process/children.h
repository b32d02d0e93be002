/* The process's children: zygotes, and the cells that they fork on its behalf. Only this file reaps, so a pid
 * that it knows cannot have passed to another process, and is safe to signal. */
#pragma once

#include "base/error.h"
#include "base/loop.h"

#include <sys/resource.h>
#include <sys/types.h>

struct child {
    pid_t pid; /* 0 until it is known */
    /* Called for each child with no pid yet when an unknown process has died. It is the last chance to set
     * `pid`. */
    void (*identify)(void *context);
    /* The child is forgotten before this is called. */
    void (*exited)(void *context, int status, const struct rusage *usage);
    void *context;
    struct child *next;
};

/* Before the process has threads or children. It blocks SIGCHLD. */
int children_start(struct loop *loop, struct error *err);

/* Waits for every child to exit, so all must have been killed or have had their sockets closed. */
void children_finish(void);

void child_adopt(struct child *child);
void child_forget(struct child *child);
void child_signal(const struct child *child, int signal);

/* "was killed by SIGSEGV" or "exited with status 1", to be freed. */
char *child_describe_exit(int status);
