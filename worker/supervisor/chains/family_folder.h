/* The one folder that Landlock lets a family write under. Each running cell has a folder of its own inside.
 *
 * A fork cannot be given narrower rules than its parent, so the cells are kept apart by names and modes.
 * Their folders have names that cannot be guessed, and the family's folder can be passed through but neither
 * listed nor changed. */
#pragma once

#include "base/error.h"
#include "base/loop.h"

#include <dirent.h>

enum {
    FOLDER_NAME_SIZE = 33,
};

struct family_folder {
    char *parent; /* the worker's scratch folder, which no cell can reach */
    char *path;
    DIR *listing; /* opened while the folder could still be read */
    char (*names)[FOLDER_NAME_SIZE];
    size_t count;
    bool tampered; /* A cell has changed it, in a moment when it had to be writable. */
};

int family_folder_make(const char *parent, struct family_folder *ret, struct error *err);

/* Once no process of the family is left. */
void family_folder_remove(struct family_folder *folder, struct loop *loop);

/* A path to be freed, beside the family's folder, that nothing has yet. */
char *family_folder_outside_path(const struct family_folder *folder);

/* Moves the folder `from` in, or makes an empty one where that is NULL. Gives its path, to be freed, or NULL
 * with errno set. */
char *family_folder_add(struct family_folder *folder, const char *from);

/* Moves the folder `path` out of the family's reach, and gives its new path, to be freed. An empty one is
 * removed, and gives NULL, as does a failure. */
char *family_folder_take(struct family_folder *folder, const char *path);
