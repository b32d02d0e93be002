/* The files of a frozen cell. They lie where no cell can reach them, and each fork gets a copy. */
#pragma once

#include "base/loop.h"
#include "base/tree.h"

struct saved_folder {
    struct loop *loop;
    char *path;
    struct tree_size size;
    int users; /* the cell, and each copy that is being made */
};

/* Takes `path`, which holds `size`. */
struct saved_folder *saved_folder_new(struct loop *loop, char *path, struct tree_size size);

/* The last user's call removes the folder. It does nothing with NULL. */
void saved_folder_unref(struct saved_folder *folder);

/* Copies the files, with their times, into the empty folder `to`, on a thread. `result` is 0 or a negative
 * errno. It fails too where the files are no longer as they were saved, as after a tmp cleaner's visit. */
void saved_folder_copy(struct saved_folder *folder, const char *to, void (*done)(void *context, int result),
                       void *context);
