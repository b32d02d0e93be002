#include "worker/sandbox/runtime.h"

#include "worker/sandbox/cell/artifacts.h"

#include "base/io.h"
#include "base/text.h"
#include "worker/sandbox/guards/exhaustion.h"
#include "worker/sandbox/guards/reach.h"
#include "worker/sandbox/supervisor_socket.h"

#include <dirent.h>
#include <fcntl.h>

enum {
    MOST_DEPTH = 32,
    CHUNK_BYTES = 64 << 10,
};

/* Locks the socket, and writes all of a CELL_ARTIFACT but the `size` bytes themselves. */
static void begin_artifact(struct span name, uint64_t size) {
    CLEANUP(buf_free) struct buf head = {0};
    wire_put_text(&head, name);
    uint8_t bin32[] = {0xc6, size >> 24, size >> 16, size >> 8, size};
    buf_add(&head, bin32, sizeof bin32);
    if (size > UINT32_MAX - head.len)
        exhaustion_end_output("a file is larger than 4 GiB");
    struct cell_header header = {CELL_ARTIFACT, (uint32_t)(head.len + size)};
    supervisor_socket_lock();
    supervisor_socket_write((struct iovec[]){piece_of(&header, sizeof header), piece_of(head.data, head.len)},
                            2);
}

/* In chunks, since the job may have used up its memory. */
static void send_file(int fd, uint64_t size, struct span name) {
    static uint8_t chunk[CHUNK_BYTES];
    begin_artifact(name, size);
    while (size > 0) {
        size_t wanted = size < sizeof chunk ? size : sizeof chunk;
        ssize_t got = read(fd, chunk, wanted);
        if (got <= 0) { /* a thread has cut the file short, but its length is already sent */
            memset(chunk, 0, wanted);
            got = (ssize_t)wanted;
        }
        supervisor_socket_write((struct iovec[]){piece_of(chunk, (size_t)got)}, 1);
        size -= (uint64_t)got;
    }
    supervisor_socket_unlock();
}

static void send_folder(int fd, struct buf *path, int depth);

static void send_entry(int folder, const char *name, struct buf *path, int depth) {
    struct stat facts;
    if (fstatat(folder, name, &facts, AT_SYMLINK_NOFOLLOW) < 0 ||
        !(S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode)))
        return;
    /* A thread may have put something else there since, so what counts is what was opened. */
    CLEANUP(close_fd) int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &facts) < 0)
        return;
    size_t folder_len = path->len;
    buf_add_str(path, folder_len ? "/" : "");
    text_add_printable(path, span_of(name), false); /* keeps names apart that are not UTF-8 */
    if (S_ISREG(facts.st_mode) && path->len <= PATH_MAX)
        send_file(fd, (uint64_t)facts.st_size, buf_span(path));
    else if (S_ISDIR(facts.st_mode) && depth < MOST_DEPTH)
        send_folder(fd, path, depth + 1);
    path->len = folder_len;
}

static int is_entry(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* A failure here is shown, and leaves the job's own outcome as it is. */
static void show_failure(PyObject *function) {
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(function);
}

static void send_folder(int fd, struct buf *path, int depth) {
    struct dirent **entries = NULL;
    int count = scandirat(fd, ".", &entries, is_entry, alphasort);
    if (count > 0 && depth == 0) {
        Py_XDECREF(PyObject_CallNoArgs(runtime.flush_files));
        show_failure(runtime.flush_files);
    }
    for (int i = 0; i < count; i++) {
        send_entry(fd, entries[i]->d_name, path, depth);
        free(entries[i]);
    }
    free(entries);
}

static void send_charts(PyObject *value) {
    if (!PyDict_GetItemString(PyImport_GetModuleDict(), "matplotlib.figure"))
        return;
    OWNED PyObject *charts = PyObject_CallOneArg(runtime.draw_charts, value);
    PyObject *name = NULL, *png = NULL;
    for (Py_ssize_t at = 0; charts && PyDict_Next(charts, &at, &name, &png) && PyBytes_Check(png);) {
        struct span bytes = span_of_bytes(png);
        begin_artifact(span_of_str(name), bytes.len);
        supervisor_socket_write((struct iovec[]){piece_of(bytes.data, bytes.len)}, 1);
        supervisor_socket_unlock();
    }
    show_failure(runtime.draw_charts);
}

void artifacts_send(PyObject *value) {
    if (chdir(reach_scratch()) < 0) /* the job may have left it */
        return;
    send_charts(value);
    CLEANUP(buf_free) struct buf path = {0};
    send_folder(AT_FDCWD, &path, 0);
}
