#include "worker/sandbox/runtime.h"

#include "worker/sandbox/guards/reach.h"

#include <fcntl.h>

static char scratch[PATH_MAX];

void reach_prepare(void) {
    if (!getcwd(scratch, sizeof scratch))
        scratch[0] = '\0';
}

const char *reach_scratch(void) {
    return scratch;
}

/* The real path of `path`, or of the nearest folder above it that exists. */
static bool resolve(const char *path, char real[static PATH_MAX]) {
    char known[PATH_MAX];
    snprintf(known, sizeof known, "%s%s", path[0] == '/' ? "/" : "./", path);
    while (!realpath(known, real)) {
        char *slash = strrchr(known, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
    return true;
}

static bool lies_under(const char *real, const char *folder) {
    size_t len = strlen(folder);
    return strncmp(real, folder, len) == 0 && (real[len] == '/' || real[len] == '\0');
}

bool reach_is_inside(const char *path) {
    char real[PATH_MAX];
    return resolve(path, real) && lies_under(real, scratch);
}

static bool is_among_libraries(const char *path) {
    char real[PATH_MAX];
    bool resolved = resolve(path, real);
    for (Py_ssize_t i = 0; resolved && i < PyList_GET_SIZE(runtime.read_paths); i++)
        if (lies_under(real, PyBytes_AS_STRING(PyList_GET_ITEM(runtime.read_paths, i))))
            return true;
    return false;
}

bool reach_refuses_open(const char *path, bool for_writing) {
    /* The hook comes before the call and never learns its result, so it asks the kernel the same question, in
     * a form that changes nothing. */
    int fd = open(path, (for_writing ? O_WRONLY : O_RDONLY) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0) {
        close(fd);
        return false;
    }
    if (errno == ENOENT && !for_writing && is_among_libraries(path))
        return false;
    return !reach_is_inside(path);
}
