#include "worker/sandbox/runtime.h"

#include "worker/sandbox/cell/call.h"

#include "worker/sandbox/cell/ending.h"
#include "worker/sandbox/cell/failure.h"
#include "worker/sandbox/cell/inputs.h"
#include "worker/sandbox/guards/exhaustion.h"

#include <sys/mman.h>

static PyObject *map_inputs(const int *fds, size_t count) {
    PyObject *inputs = PyList_New(0);
    for (size_t i = 0; inputs && i < count; i++) {
        OWNED PyObject *view = inputs_map(fds[i]);
        if (!view || PyList_Append(inputs, view) < 0)
            Py_CLEAR(inputs);
    }
    return inputs;
}

/* Python must hold nothing that points into them. */
static void unmap_inputs(PyObject *inputs) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(inputs); i++) {
        const Py_buffer *view = PyMemoryView_GET_BUFFER(PyList_GET_ITEM(inputs, i));
        if (view->len > 0)
            munmap(view->buf, (size_t)view->len);
    }
}

/* The first call's limits, and its inputs, last as long as the cell. */
static void answer(const struct message *message, bool is_first) {
    struct wire_item call = wire_read(buf_span(&message->payload));
    size_t count = (size_t)wire_get(call, "inputs").integer;
    if (message->kind != CELL_CALL || count > message->fd_count)
        supervisor_socket_give_up("a cell that runs calls was not sent a call with its inputs");
    OWNED PyObject *inputs = map_inputs(message->fds, count);
    OWNED PyObject *args = inputs ? inputs_dict(wire_get(call, "args")) : NULL;
    if (!args)
        failure_end(NULL);

    struct wire_item limits = wire_get(call, "limits");
    if (is_first)
        exhaustion_set_limits(limits, wire_get(limits, "output_mb").real, 0);
    struct span name = wire_get_str(call, "call");
    OWNED PyObject *value =
        PyObject_CallFunction(runtime.run_call, "s#OOi", name.data, (Py_ssize_t)name.len, args, inputs,
                              count < message->fd_count ? message->fds[count] : -1);
    struct ending ending = {.name = "ok"};
    if (!value || ending_set_value(&ending, value, false) < 0)
        failure_end(NULL);
    ending_send_value(&ending);
    ending_send_result(&ending);
    supervisor_socket_unlock();
    if (!is_first)
        unmap_inputs(inputs);
}

void call_run(struct message *message) {
    for (bool is_first = true;; is_first = false) {
        answer(message, is_first);
        supervisor_socket_receive(message);
    }
}
