#include "base/paths.h"

#include "base/alloc.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void drop_last_part(char *path) {
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
}

static const char *under_prefix(char cached[static PATH_MAX], const char *relative) {
    if (cached[0])
        return cached;
    if (readlink("/proc/self/exe", cached, PATH_MAX - 1) < 0)
        return relative;
    drop_last_part(cached);
    const char *folder = strrchr(cached, '/');
    if (folder && strcmp(folder, "/paddock") == 0)
        drop_last_part(cached);
    drop_last_part(cached);
    size_t len = strlen(cached);
    snprintf(cached + len, PATH_MAX - len, "/%s", relative);
    return cached;
}

const char *path_paddock(void) {
    static char path[PATH_MAX];
    return under_prefix(path, "bin/paddock");
}

const char *path_zygote(void) {
    static char path[PATH_MAX];
    return under_prefix(path, "lib/paddock/paddock-zygote");
}

const char *path_python_packages(void) {
    static char path[PATH_MAX];
    return under_prefix(path, "lib/paddock/python");
}

char *path_find_program(const char *name) {
    for (const char *rest = getenv("PATH"); rest && *rest;) {
        size_t len = strcspn(rest, ":");
        char *found = xasprintf("%.*s/%s", (int)len, rest, name);
        if (rest[0] == '/' && access(found, X_OK) == 0)
            return found;
        free(found);
        rest += len + (rest[len] == ':');
    }
    return NULL;
}

/* No link is resolved: a virtual environment's interpreter is a link, and is known by where that stands. */
static const char *environment_python(void) {
    static char beside[PATH_MAX], *on_path;
    const char *python = under_prefix(beside, "bin/" PADDOCK_PYTHON);
    if (!on_path && access(python, X_OK) < 0)
        on_path = path_find_program(PADDOCK_PYTHON);
    return on_path ? on_path : python;
}

const char *path_python(void) {
    const char *chosen = getenv("PADDOCK_PYTHON");
    if (chosen && *chosen)
        return chosen;
    return PADDOCK_PYTHON[0] == '/' ? PADDOCK_PYTHON : environment_python();
}
