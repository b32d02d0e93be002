#include "cli/job/artifacts.h"

#include "base/io.h"
#include "base/text.h"
#include "cli/render/output.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    LONGEST_NAME = 200,
    MOST_NAMESAKES = 100000,
};

int artifacts_prepare(const char *folder, struct error *err) {
    int made = make_folders(folder, 0777);
    if (made < 0)
        return fail(err, -made, "cannot make the folder %s: %s", folder, strerror(-made));
    CLEANUP(free_pointer) char *path = xasprintf("%s/", folder); /* so that a file does not pass */
    return access(*folder ? path : "", W_OK | X_OK) < 0 ? fail_errno(err, "cannot save files in %s", folder)
                                                        : 0;
}

/* One part of a path, which is not hidden, passes for no option, and steers no terminal. */
static char *harmless_name(struct span name) {
    CLEANUP(buf_free) struct buf printable = {0};
    text_add_printable(&printable, name.len ? name : span_of("artifact"), false);
    char *result = span_dup(text_cut(buf_span(&printable), LONGEST_NAME));
    for (char *letter = result; *letter; letter++)
        if (*letter == '/' || *letter == '\\' || (letter == result && (*letter == '.' || *letter == '-')))
            *letter = '_';
    return result;
}

/* chart.png, chart-2.png, and so on. O_EXCL also refuses to follow a link. */
static int create_new(const char *folder, const char *name, struct buf *path) {
    const char *ending = strchrnul(name, '.');
    int fd = -1;
    for (int number = 1; fd < 0 && number <= MOST_NAMESAKES && (number == 1 || errno == EEXIST); number++) {
        path->len = 0;
        buf_printf(path, "%s/%.*s", folder, (int)(ending - name), name);
        if (number > 1)
            buf_printf(path, "-%d", number);
        buf_add_str(path, ending);
        fd = open(buf_str(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
    return fd;
}

int artifacts_save(struct wire_item artifacts, const char *folder, struct error *err) {
    struct wire_item key, bytes;
    for (struct span rest = artifacts.body; wire_next_pair(&rest, &key, &bytes);) {
        CLEANUP(free_pointer) char *name = harmless_name(key.body);
        CLEANUP(buf_free) struct buf path = {0};
        CLEANUP(close_fd) int fd = create_new(folder, name, &path);
        int result = fd < 0 ? -errno : write_all(fd, bytes.body);
        if (result < 0)
            return fail(err, EIO, "cannot save %s: %s", buf_str(&path), strerror(-result));
        fprintf(stderr, "saved %s (%s)\n", buf_str(&path), phrase_bytes(bytes.body.len).text);
    }
    return 0;
}

void artifacts_list(struct wire_item artifacts) {
    struct wire_item key, bytes;
    for (struct span rest = artifacts.body; wire_next_pair(&rest, &key, &bytes);) {
        CLEANUP(free_pointer) char *name = harmless_name(key.body);
        fprintf(stderr, "artifact %s (%s)%s\n", name, phrase_bytes(bytes.body.len).text,
                rest.len ? "" : "; --out DIR saves artifacts");
    }
}
