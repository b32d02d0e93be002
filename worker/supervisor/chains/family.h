/* A family: a chain's first cell and all that are forked from it. They share a Landlock domain, a seccomp
 * listener and a process group, and all belong to one run.
 *
 * Each has run job code or is a copy of one that has, so nothing that they say is believed. The kernel stops
 * each of their forks and signals, and this file decides on it. */
#pragma once

#include "worker/supervisor/chains/family_folder.h"
#include "worker/supervisor/process/cell.h"

/* How far a new process has come. Each stage is reached by one system call, which the listener sees. */
enum birth {
    BIRTH_ASKED,  /* Its parent may fork once. */
    BIRTH_FORKED, /* The parent has, so a process may exist whose pid is not known. */
    BIRTH_DONE,   /* It has shown itself, by asking to die with the supervisor. */
};

/* The owner sets the members above the gap. */
struct member {
    struct cell *cell;
    struct member *parent; /* the nearest ancestor that is still a member, or NULL */
    enum birth birth;
    void (*born)(void *context); /* It must not free the member. */
    void *context;

    struct family *family;
    int64_t ticket; /* by which the new process says which member it is */
    struct member *next;
};

struct family {
    struct loop *loop;
    struct family_folder folder;
    pid_t group; /* 0 until the first cell has said its pid */
    struct watch listener;
    bool can_fork;
    struct member *members;
    int64_t last_ticket;
};

int family_new(struct loop *loop, const char *scratch_root, struct family **ret, struct error *err);

/* The first cell has said its pid. Takes `listener`, which may be -1. */
void family_start(struct family *family, pid_t group, int listener);

void family_join(struct family *family, struct member *member);

/* Once its process is reaped, or never came. When the last member leaves, the family is freed, and any
 * process that was never a member is killed. */
void family_leave(struct member *member);

/* Kills every process of the family. */
void family_kill(struct family *family);
