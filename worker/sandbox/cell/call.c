#include "worker/sandbox/runtime.h"

#include "worker/sandbox/cell/call.h"

#include "worker/sandbox/cell/ending.h"
#include "worker/sandbox/cell/failure.h"
#include "worker/sandbox/cell/inputs.h"
#include "worker/sandbox/guards/exhaustion.h"

static PyObject *map_inputs(const int *fds, size_t count) {
    PyObject *inputs = PyList_New(0);
    for (size_t i = 0; inputs && i < count; i++) {
        OWNED PyObject *view = inputs_map(fds[i]);
        if (!view || PyList_Append(inputs, view) < 0)
            Py_CLEAR(inputs);
    }
    return inputs;
}

void call_run(const struct message *message) {
    struct wire_item call = wire_read(buf_span(&message->payload));
    size_t count = (size_t)wire_get(call, "inputs").integer;
    if (count > message->fd_count)
        supervisor_socket_give_up("a call came without its inputs");
    PyObject *inputs = map_inputs(message->fds, count);
    PyObject *args = inputs ? inputs_dict(wire_get(call, "args")) : NULL;
    if (!args)
        failure_end(NULL);

    struct wire_item limits = wire_get(call, "limits");
    exhaustion_set_limits(limits, wire_get(limits, "output_mb").real, 0);
    struct span name = wire_get_str(call, "call");
    PyObject *value = PyObject_CallFunction(runtime.run_call, "s#OOi", name.data, (Py_ssize_t)name.len, args,
                                            inputs, count < message->fd_count ? message->fds[count] : -1);
    struct ending ending = {.name = "ok"};
    if (!value || ending_set_value(&ending, value, false) < 0)
        failure_end(NULL);
    ending_send(&ending);
}
