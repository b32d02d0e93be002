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

const char *path_python(void) {
    const char *chosen = getenv("PADDOCK_PYTHON");
    return chosen && *chosen ? chosen : PADDOCK_PYTHON;
}
