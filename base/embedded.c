#include "base/embedded.h"

#include <string.h>

struct span embedded(const char *path) {
    const struct embedded_file *file = embedded_files;
    while (file->path && strcmp(file->path, path) != 0)
        file++;
    return file->bytes;
}
