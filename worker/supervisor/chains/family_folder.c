#include "worker/supervisor/chains/family_folder.h"

#include "base/io.h"
#include "worker/supervisor/process/cell.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char *random_path(const char *parent) {
    char name[FOLDER_NAME_SIZE];
    random_hex(name, sizeof name);
    return xasprintf("%s/%s", parent, name);
}

char *family_folder_outside_path(const struct family_folder *folder) {
    return random_path(folder->parent);
}

static size_t index_of(const struct family_folder *folder, const char *name) {
    size_t i = 0;
    while (i < folder->count && strcmp(folder->names[i], name) != 0)
        i++;
    return i;
}

/* Cells run as the worker's user, so while the supervisor can change the folder, they can too. */
static void unlock(struct family_folder *folder) {
    fchmod(dirfd(folder->listing), S_IWUSR | S_IXUSR);
}

static void lock(struct family_folder *folder) {
    folder->tampered |= fchmod(dirfd(folder->listing), S_IXUSR) < 0;
    size_t found = 0;
    rewinddir(folder->listing);
    for (const struct dirent *entry; (entry = readdir(folder->listing));) {
        if (index_of(folder, entry->d_name) < folder->count)
            found++;
        else if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            folder->tampered = true;
    }
    folder->tampered |= found != folder->count;
}

int family_folder_make(const char *parent, struct family_folder *ret, struct error *err) {
    CLEANUP(free_pointer) char *path = random_path(parent);
    DIR *listing = mkdir(path, S_IRWXU) < 0 ? NULL : opendir(path);
    if (!listing) {
        int result = fail_errno(err, "cannot make a folder in %s", parent);
        rmdir(path);
        return result;
    }
    *ret = (struct family_folder){xstrdup(parent), xstrdup(path), listing};
    lock(ret);
    return 0;
}

void family_folder_remove(struct family_folder *folder, struct loop *loop) {
    fchmod(dirfd(folder->listing), S_IRWXU);
    closedir(folder->listing);
    cells_remove_folder(loop, folder->path);
    free(folder->parent);
    free(folder->names);
    *folder = (struct family_folder){0};
}

char *family_folder_add(struct family_folder *folder, const char *from) {
    char *path = random_path(folder->path);
    unlock(folder);
    int failure = (from ? rename(from, path) : mkdir(path, S_IRWXU)) < 0 ? errno : 0;
    if (failure) {
        free_pointer(&path);
    } else {
        folder->names = xrealloc(folder->names, (folder->count + 1) * sizeof *folder->names);
        memcpy(folder->names[folder->count++], strrchr(path, '/') + 1, FOLDER_NAME_SIZE);
    }
    lock(folder);
    errno = failure;
    return path;
}

char *family_folder_take(struct family_folder *folder, const char *path) {
    size_t index = index_of(folder, strrchr(path, '/') + 1);
    if (index < folder->count)
        memmove(folder->names[index], folder->names[--folder->count], FOLDER_NAME_SIZE);
    char *outside = family_folder_outside_path(folder);
    unlock(folder);
    if (rmdir(path) == 0 || rename(path, outside) < 0)
        free_pointer(&outside);
    lock(folder);
    return outside;
}
