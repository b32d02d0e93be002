#include "worker/sandbox/runtime.h"

#include "worker/sandbox/cell/pick.h"

#include "schemas/limits.h"
#include "worker/sandbox/cell/ending.h"
#include "worker/sandbox/cell/inputs.h"
#include "worker/sandbox/supervisor_socket.h"

void pick_send(struct wire_item job, PyObject *value) {
    uint64_t most = cell_most_pick_bytes(wire_get(wire_get(job, "limits"), "output_mb").real * BYTES_PER_MB);
    OWNED PyObject *request = inputs_dict(wire_get(job, "pick"));
    OWNED PyObject *pieces = request ? PyObject_CallFunction(runtime.pick, "OOOK", request, value,
                                                             runtime.globals, (unsigned long long)most)
                                     : NULL;
    PyErr_Clear();
    if (!pieces || !PyList_Check(pieces))
        return;
    Py_ssize_t count = PyList_GET_SIZE(pieces);
    CLEANUP(free_pointer) struct iovec *parts = xcalloc((size_t)count + 1, sizeof *parts);
    struct cell_header header = {CELL_PICK};
    parts[0] = piece_of(&header, sizeof header);
    for (Py_ssize_t i = 0; i < count; i++) {
        parts[i + 1] = ending_piece_at(pieces, i);
        header.len += (uint32_t)parts[i + 1].iov_len;
    }
    if (!supervisor_socket_lock())
        return;
    supervisor_socket_write(parts, (size_t)count + 1);
    supervisor_socket_unlock();
}
