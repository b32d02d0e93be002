#include "worker/supervisor/process/usage.h"

#include "base/io.h"
#include "base/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LONGEST_MAPS = 16 << 20,
    LONGEST_SUMMARY = 16 << 10,
    MOST_DELETED_FILES = 4096, /* which bounds the time spent telling them apart */
};

struct proc_path {
    char text[40];
};

static struct proc_path proc_path(pid_t pid, const char *name) {
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

int usage_open(pid_t pid) {
    static bool checked;
    char target[1];
    if (!checked && readlink(proc_path(pid, "fd/0").text, target, sizeof target) < 0 && errno == EACCES)
        log_event(LOG_WARNING, "scratch.uncounted",
                  "this host hides a cell's descriptors in /proc, so deleted files do not count towards "
                  "scratch_mb");
    checked = true;
    return open(proc_path(pid, "status").text, O_RDONLY | O_CLOEXEC);
}

static int64_t status_field(const char *status, const char *label) {
    const char *field = strstr(status, label);
    return field ? strtoll(field + strlen(label), NULL, 10) : 0;
}

struct usage usage_read(int status_file) {
    char text[8192];
    ssize_t got = pread(status_file, text, sizeof text - 1, 0);
    text[got > 0 ? got : 0] = '\0';
    return (struct usage){status_field(text, "\nVmHWM:") * 1024, status_field(text, "\nRssAnon:") * 1024,
                          status_field(text, "\nThreads:"), status_field(text, "\nVmSize:") * 1024};
}

int usage_open_maps(pid_t pid) {
    return open(proc_path(pid, "maps").text, O_RDONLY | O_CLOEXEC);
}

int64_t usage_count_mappings(pid_t pid) {
    CLEANUP(buf_free) struct buf maps = {0};
    read_file(proc_path(pid, "maps").text, LONGEST_MAPS, &maps);
    int64_t count = 0;
    for (size_t i = 0; i < maps.len; i++)
        count += maps.data[i] == '\n';
    return count;
}

int64_t usage_page_faults(pid_t pid) {
    CLEANUP(buf_free) struct buf text = {0};
    read_file(proc_path(pid, "stat").text, LONGEST_SUMMARY, &text);
    /* The count is the eighth field after the name, which may hold any character. */
    const char *field = strrchr(buf_str(&text), ')');
    for (int i = 0; field && i < 8; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoll(field, NULL, 10) : 0;
}

int64_t usage_share_bytes(pid_t pid) {
    CLEANUP(buf_free) struct buf text = {0};
    read_file(proc_path(pid, "smaps_rollup").text, LONGEST_SUMMARY, &text);
    int64_t kb = status_field(buf_str(&text), "\nPss_Anon:") + status_field(buf_str(&text), "\nSwapPss:");
    return kb > 0 ? kb * 1024 : -1;
}

/* One file can be open and mapped many times, and counts once. */
struct deleted_files {
    /* The scratch folder's own random name. /proc escapes some characters that the rest of its path may have.
     */
    const char *folder_name;
    size_t count;
    struct {
        uint64_t inode;
        uint64_t bytes;
    } items[MOST_DELETED_FILES];
};

static void add_file(struct deleted_files *files, uint64_t inode, uint64_t bytes) {
    size_t i = 0;
    while (i < files->count && files->items[i].inode != inode)
        i++;
    if (i == MOST_DELETED_FILES)
        return;
    if (i == files->count)
        files->items[files->count++].bytes = 0;
    files->items[i].inode = inode;
    if (bytes > files->items[i].bytes)
        files->items[i].bytes = bytes;
}

static void add_open_files(struct deleted_files *files, pid_t pid) {
    DIR *descriptors = opendir(proc_path(pid, "fd").text);
    if (!descriptors)
        return;
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        struct stat info;
        if (fstatat(dirfd(descriptors), entry->d_name, &info, 0) < 0 || !S_ISREG(info.st_mode) ||
            info.st_nlink > 0)
            continue;
        /* What the supervisor handed over can be nameless too. Only the job can make a path too long to read.
         */
        char target[PATH_MAX] = "";
        ssize_t got = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1);
        if (got < 0 ? errno == ENAMETOOLONG : strstr(target, files->folder_name) != NULL)
            add_file(files, info.st_ino, (uint64_t)info.st_size);
    }
    closedir(descriptors);
}

/* A line is "START-END MODE OFFSET DEVICE INODE PATH". Without privileges the file's size cannot be read, so
 * it counts up to the end of the mapping. */
static void add_mapping(struct deleted_files *files, char *line) {
    char *fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!line)
        return;
    char *dash;
    uint64_t start = strtoull(fields[0], &dash, 16), end = strtoull(dash + 1, NULL, 16);
    add_file(files, strtoull(fields[4], NULL, 10), strtoull(fields[2], NULL, 16) + end - start);
}

static void add_mapped_files(struct deleted_files *files, pid_t pid) {
    CLEANUP(buf_free) struct buf maps = {0};
    read_file(proc_path(pid, "maps").text, LONGEST_MAPS, &maps);
    char *rest = (char *)buf_str(&maps);
    for (char *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, files->folder_name) && strstr(line, " (deleted)"))
            add_mapping(files, line);
}

struct tree_size usage_deleted_files(pid_t pid, const char *scratch, bool mapped) {
    CLEANUP(free_pointer) struct deleted_files *files = xmalloc(sizeof *files);
    files->folder_name = strrchr(scratch, '/');
    files->count = 0;
    add_open_files(files, pid);
    if (mapped)
        add_mapped_files(files, pid);
    struct tree_size size = {.entries = files->count};
    for (size_t i = 0; i < files->count; i++)
        size.bytes += files->items[i].bytes;
    return size;
}
