#include "base/snapshot.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DEEPEST = 32,
    /* A file of up to this size is known by its bytes, and a larger one by when it was last written. */
    READ_WHOLE_BYTES = 32 << 10,
    LONGEST_TICK_NS = 20 * 1000 * 1000,
};

struct walk {
    bool (*visit)(struct walk *walk, int fd, const struct stat *facts);
    struct buf path;

    struct buf *taken; /* These two serve snapshot_take, and the rest snapshot_each_change. */
    int64_t newest_ns;

    struct span snapshot;
    snapshot_visitor *on_change;
    void *context;
};

static bool walk_folder(struct walk *walk, int fd, int depth);

static bool walk_entry(struct walk *walk, int folder, const char *name, int depth) {
    struct stat facts;
    if (fstatat(folder, name, &facts, AT_SYMLINK_NOFOLLOW) < 0 ||
        !(S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode)))
        return true;
    /* A thread may have put something else there since, so what counts is what was opened. */
    CLEANUP(close_fd) int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &facts) < 0)
        return true;
    size_t folder_len = walk->path.len;
    buf_add_str(&walk->path, folder_len ? "/" : "");
    text_add_printable(&walk->path, span_of(name), false); /* keeps names apart that are not UTF-8 */
    bool goes_on = true;
    if (S_ISREG(facts.st_mode) && walk->path.len <= PATH_MAX)
        goes_on = walk->visit(walk, fd, &facts);
    else if (S_ISDIR(facts.st_mode) && depth < DEEPEST)
        goes_on = walk_folder(walk, fd, depth + 1);
    walk->path.len = folder_len;
    return goes_on;
}

static int is_entry(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static bool walk_folder(struct walk *walk, int fd, int depth) {
    struct dirent **entries = NULL;
    int count = scandirat(fd, ".", &entries, is_entry, alphasort);
    bool goes_on = true;
    for (int i = 0; i < count; i++) {
        goes_on = goes_on && walk_entry(walk, fd, entries[i]->d_name, depth);
        free(entries[i]);
    }
    free(entries);
    return goes_on;
}

static void walk_from(struct walk *walk, const char *folder) {
    CLEANUP(close_fd) int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        walk_folder(walk, fd, 0);
    buf_free(&walk->path);
}

static int64_t written_ns(const struct stat *facts) {
    return facts->st_mtim.tv_sec * NS_PER_S + facts->st_mtim.tv_nsec;
}

/* FNV-1a. It need not resist forgery: whoever hides a change only loses a file of their own. */
static uint64_t mix(uint64_t hash, const void *bytes, size_t len) {
    for (size_t i = 0; i < len; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static uint64_t fingerprint(int fd, const struct stat *facts, struct span path) {
    uint64_t hash = mix(UINT64_C(0xcbf29ce484222325), path.data, path.len);
    hash = mix(hash, &facts->st_size, sizeof facts->st_size);
    if (facts->st_size > READ_WHOLE_BYTES)
        return mix(hash, (int64_t[]){(int64_t)facts->st_ino, written_ns(facts)}, 2 * sizeof(int64_t));
    uint8_t bytes[READ_WHOLE_BYTES];
    ssize_t got = pread(fd, bytes, sizeof bytes, 0);
    return mix(hash, bytes, got > 0 ? (size_t)got : 0);
}

static int compare_fingerprints(const void *a, const void *b) {
    return memcmp(a, b, sizeof(uint64_t));
}

static bool note_file(struct walk *walk, int fd, const struct stat *facts) {
    uint64_t print = fingerprint(fd, facts, buf_span(&walk->path));
    buf_add(walk->taken, &print, sizeof print);
    if (facts->st_size > READ_WHOLE_BYTES && written_ns(facts) > walk->newest_ns)
        walk->newest_ns = written_ns(facts);
    return true;
}

void snapshot_take(const char *folder, struct buf *out) {
    struct walk walk = {note_file, .taken = out};
    out->len = 0;
    walk_from(&walk, folder);
    if (out->len > 0)
        qsort(out->data, out->len / sizeof(uint64_t), sizeof(uint64_t), compare_fingerprints);
    /* Files are stamped by a clock that moves in ticks, so a write within the same tick would not show. */
    for (int64_t ahead;
         (ahead = walk.newest_ns - clock_ns(CLOCK_REALTIME_COARSE)) >= 0 && ahead < LONGEST_TICK_NS;)
        usleep(250);
}

static bool visit_if_changed(struct walk *walk, int fd, const struct stat *facts) {
    struct span path = buf_span(&walk->path);
    if (walk->snapshot.len > 0) {
        uint64_t print = fingerprint(fd, facts, path);
        if (bsearch(&print, walk->snapshot.data, walk->snapshot.len / sizeof print, sizeof print,
                    compare_fingerprints))
            return true;
    }
    return walk->on_change(walk->context, fd, (uint64_t)facts->st_size, path);
}

void snapshot_each_change(const char *folder, struct span snapshot, snapshot_visitor *visit, void *context) {
    walk_from(&(struct walk){visit_if_changed, .snapshot = snapshot, .on_change = visit, .context = context},
              folder);
}
