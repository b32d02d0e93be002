/* A folder that the workers of one user on one host share. The last to leave removes it.
 *
 * Membership is a shared flock on the folder, so a worker that is killed leaves it as surely as one that
 * exits. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

struct folder {
    char *path; /* absolute; NULL unless joined */
    int fd;
};

/* Joins `parent`/`name`-UID, making both where they are missing. It is always a folder of its own, so that
 * paddock never removes a file that is not its own. */
int folder_join(const char *parent, const char *name, struct folder *ret, struct error *err);
void folder_leave(struct folder *folder);

/* Makes and joins the folder again if it was removed, as by a tmp cleaner, and says whether it did. */
bool folder_restore(const struct folder *folder);

/* Removes the folders inside that nobody has joined: what killed workers left. */
void folder_sweep(const struct folder *folder);
