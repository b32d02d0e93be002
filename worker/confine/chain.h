/* The confinement of chain cells, which run one step after another and can be forked between steps.
 *
 * A chain's first cell is confined once, and all its forks inherit that: they are its family. Nothing is
 * added later, because the kernel stacks only so many rulesets and filters. What differs from step to step is
 * therefore set from outside. The supervisor sets the memory and CPU limits, and through a seccomp listener
 * it decides on each fork and each signal. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    /* The prctl call of confine_announce carries the ticket as this argument, which the kernel ignores. */
    CONFINE_TICKET_ARGUMENT = 4,
};

/* The counterpart of confine_cell, for the first cell of a family. It may use all that lies under
 * `family_folder`, and it leads a new process group. `*ret_listener` is for the supervisor. It is -1 where
 * `may_fork` is false or the host gives no listener, and the cell can then never fork. */
int confine_chain_cell(const char *family_folder, bool may_fork, int *ret_listener, struct error *err);

/* In each fork, first. It asks to die with the supervisor, which from that call learns its pid. `ticket`
 * tells the supervisor which of its requests this fork answers. */
int confine_announce(int64_t ticket, struct error *err);

/* Makes the folder `name`, in the family's folder, this process's own and its working folder. Every process
 * of a family sees its own folder at the same absolute path, so a path that one step saved is right in the
 * next. `maps` is this process's /proc/self/maps, which a fork cannot open for itself, or -1. */
int confine_enter_folder(const char *name, int maps, struct error *err);

/* Whether `fd` is the descriptor that confine_enter_folder was given. */
bool confine_holds_descriptor(int fd);

/* Writes the path that opens the file behind `fd` in any process of the family. */
int confine_path_of(int fd, char *out, size_t room);

/* Has the open file `fd` show the inode number of the file that it is a copy of, until
 * confine_forget_inodes. SQLite refuses to write to a database whose number has changed. */
void confine_keep_inode(int fd, ino_t original);
void confine_forget_inodes(void);
