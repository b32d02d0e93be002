#include "worker/sandbox/runtime.h"

#include "worker/sandbox/cell/artifacts.h"

#include "base/snapshot.h"
#include "worker/sandbox/cell/open_files.h"
#include "worker/sandbox/guards/exhaustion.h"
#include "worker/sandbox/guards/reach.h"
#include "worker/sandbox/supervisor_socket.h"

#include <dirent.h>

enum {
    CHUNK_BYTES = 64 << 10,
};

static struct buf snapshot; /* of the folder, as it was before the job's code ran */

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
static bool send_file(void *unused, int fd, uint64_t size, struct span name) {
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
    return true;
}

/* A failure here is shown, and leaves the job's own outcome as it is. */
static void show_failure(PyObject *function) {
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(function);
}

static bool folder_is_empty(void) {
    DIR *folder = opendir(reach_scratch());
    int entries = 0;
    while (folder && entries <= 2 && readdir(folder))
        entries++;
    if (folder)
        closedir(folder);
    return entries <= 2; /* every folder lists . and .. */
}

void artifacts_flush_files(void) {
    /* Python's file objects are found by looking at every object, which is slow where a job has many. */
    if (!open_files_are_written())
        return;
    Py_XDECREF(PyObject_CallNoArgs(runtime.flush_files));
    show_failure(runtime.flush_files);
}

static void send_charts(PyObject *value) {
    if (!PyDict_GetItemString(PyImport_GetModuleDict(), "matplotlib.figure"))
        return;
    OWNED PyObject *charts = PyObject_CallFunction(runtime.draw_charts, "Oy", value, reach_scratch());
    PyObject *name = NULL, *png = NULL;
    for (Py_ssize_t at = 0; charts && PyDict_Next(charts, &at, &name, &png) && PyBytes_Check(png);) {
        struct span bytes = span_of_bytes(png);
        begin_artifact(span_of_str(name), bytes.len);
        supervisor_socket_write((struct iovec[]){piece_of(bytes.data, bytes.len)}, 1);
        supervisor_socket_unlock();
    }
    show_failure(runtime.draw_charts);
}

void artifacts_note_existing(void) {
    snapshot_take(reach_scratch(), &snapshot);
    supervisor_socket_send(CELL_SNAPSHOT, buf_span(&snapshot));
}

void artifacts_send(PyObject *value) {
    send_charts(value);
    if (folder_is_empty())
        return;
    artifacts_flush_files();
    snapshot_each_change(reach_scratch(), buf_span(&snapshot), send_file, NULL);
}
