#include "worker/sandbox/runtime.h"

#include "worker/sandbox/cell/ending.h"

#include "base/text.h"
#include "worker/sandbox/guards/exhaustion.h"
#include "worker/sandbox/supervisor_socket.h"

#include <poll.h>

enum {
    RESULT_ROOM = 96 << 10, /* an error stays under 48 KiB, and a preview under 8 */
    MOST_PREVIEW_BYTES = 16 << 10,
};

/* Spares the commonest values a trip through Python code, whose pages a new cell would have to fault in. */
static bool pack_scalar(PyObject *value, struct buf *out) {
    int overflow = 0;
    long long integer = PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
    if (value == Py_None)
        wire_put_nil(out);
    else if (PyBool_Check(value))
        wire_put_bool(out, value == Py_True);
    else if (PyFloat_CheckExact(value))
        wire_put_float(out, PyFloat_AS_DOUBLE(value));
    else if (PyLong_CheckExact(value) && !overflow)
        wire_put_int(out, integer);
    return out->len > 0;
}

struct iovec ending_piece_at(PyObject *pieces, Py_ssize_t index) {
    Py_buffer view;
    if (PyObject_GetBuffer(PyList_GET_ITEM(pieces, index), &view, PyBUF_SIMPLE) < 0)
        supervisor_socket_give_up("a piece of the packed value is not contiguous bytes");
    struct iovec piece = piece_of(view.buf, (size_t)view.len);
    PyBuffer_Release(&view);
    return piece;
}

int ending_set_value(struct ending *ending, PyObject *value, bool with_preview) {
    bool is_scalar = !ending->with_native && pack_scalar(value, &ending->scalar);
    PyObject *lenient = ending->lenient ? Py_True : Py_False;
    PyObject *pieces = is_scalar
                           ? NULL
                           : PyObject_CallFunction(runtime.pack, "OOs#i", value, lenient, ending->tables.data,
                                                   (Py_ssize_t)ending->tables.len, ending->with_native);
    if (!is_scalar && !pieces)
        return -1;
    if (pieces && !PyList_Check(pieces)) {
        PyErr_SetString(PyExc_TypeError, "the packed value is not a list");
        return -1;
    }
    if (with_preview) {
        ending->preview = is_scalar ? PyObject_Repr(value) : PyObject_CallOneArg(runtime.preview, value);
        if (!ending->preview)
            return -1;
    }
    ending->pieces = pieces;
    return 0;
}

static void put_result(struct buf *out, const struct ending *ending) {
    wire_put_map(out, 5);
    wire_put_str(out, "obstacle");
    wire_put_int(out, ending->obstacle);
    wire_put_str(out, "ending");
    wire_put_str(out, ending->name);
    wire_put_str(out, "error");
    if (ending->error.type.data)
        job_error_put(out, &ending->error);
    else
        wire_put_nil(out);
    wire_put_str(out, "preview");
    wire_put_text(out, text_cut(span_of_str(ending->preview), MOST_PREVIEW_BYTES));
    wire_put_str(out, "suspect_line");
    if (ending->suspect_line > 0)
        wire_put_int(out, ending->suspect_line);
    else
        wire_put_nil(out);
}

/* Takes the socket's lock, and keeps it. */
static void write_ending(const struct ending *ending, bool with_result) {
    /* The value's header, its scalar, its other pieces, the result's header and the result. */
    Py_ssize_t piece_count = ending->pieces ? PyList_GET_SIZE(ending->pieces) : 0;
    struct iovec few[4];
    struct iovec *pieces = piece_count ? xcalloc((size_t)piece_count + COUNT_OF(few), sizeof *pieces) : few;
    size_t value_len = ending->scalar.len;
    for (Py_ssize_t i = 0; i < piece_count; i++) {
        pieces[2 + i] = ending_piece_at(ending->pieces, i);
        value_len += pieces[2 + i].iov_len;
    }
    if (value_len > UINT32_MAX)
        exhaustion_end_output("the value is larger than 4 GiB");

    if (!supervisor_socket_lock())
        _exit(1); /* half a message is out, so nothing more can be understood */
    static uint8_t room[RESULT_ROOM];
    struct buf result = {.data = room, .cap = sizeof room};
    put_result(&result, ending);
    struct cell_header value_header = {CELL_VALUE, (uint32_t)value_len};
    struct cell_header result_header = {CELL_RESULT, (uint32_t)result.len};
    pieces[0] = piece_of(&value_header, value_len ? sizeof value_header : 0);
    pieces[1] = piece_of(ending->scalar.data, ending->scalar.len);
    pieces[2 + piece_count] = piece_of(&result_header, sizeof result_header);
    pieces[3 + piece_count] = piece_of(result.data, result.len);
    supervisor_socket_write(pieces, (size_t)piece_count + (with_result ? COUNT_OF(few) : 2));
    if (pieces != few)
        free(pieces);
}

void ending_send_value(struct ending *ending) {
    write_ending(ending, false);
    supervisor_socket_unlock();
    buf_free(&ending->scalar);
    Py_CLEAR(ending->pieces);
}

void ending_send_result(struct ending *ending) {
    write_ending(ending, true);
    Py_CLEAR(ending->preview);
}

void ending_send(const struct ending *ending) {
    write_ending(ending, true);
    /* Not read(), which the supervisor's own reading would wake for nothing, and a late CELL_GO would end. */
    while (poll(&(struct pollfd){.fd = CELL_SOCKET_FD, .events = POLLRDHUP}, 1, -1) < 0 && errno == EINTR)
        continue;
    _exit(0);
}
