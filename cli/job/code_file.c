#include "cli/job/code_file.h"

#include "base/io.h"
#include "base/text.h"
#include "schemas/job.h"

#include <string.h>
#include <unistd.h>

const char *code_file_name(const char *path) {
    return strcmp(path, "-") == 0 ? "<stdin>" : path;
}

int code_file_read(const char *path, struct buf *code, struct error *err) {
    const char *name = code_file_name(path);
    int result = strcmp(path, "-") == 0 ? read_all(STDIN_FILENO, JOB_MAX_CODE, code)
                                        : read_file(path, JOB_MAX_CODE, code);
    if (result == -EFBIG)
        return fail(err, EINVAL, "%s is larger than 1 MiB, the limit for a job's code", name);
    if (result < 0)
        return fail(err, EINVAL, "cannot read %s: %s", name, strerror(-result));
    if (!text_is_utf8(buf_span(code)))
        return fail(err, EINVAL, "%s is not UTF-8 text", name);
    if (strncmp(buf_str(code), "\xEF\xBB\xBF", 3) == 0)
        buf_drop_front(code, 3);
    return 0;
}
