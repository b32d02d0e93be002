#include "worker/sandbox/runtime.h"

#include "worker/sandbox/cell/inputs.h"

#include "base/io.h"

#include <sys/mman.h>

PyObject *inputs_map(int fd) {
    CLEANUP(close_fd) int file = fd;
    struct stat facts;
    if (fstat(file, &facts) < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    char *data = facts.st_size == 0 ? ""
                                    : mmap(NULL, (size_t)facts.st_size, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_NORESERVE, file, 0);
    if (data == MAP_FAILED)
        return PyErr_SetFromErrno(PyExc_OSError);
    return PyMemoryView_FromMemory(data, facts.st_size, PyBUF_WRITE);
}

PyObject *inputs_dict(struct wire_item map) {
    if (map.count == 0)
        return PyDict_New();
    return PyObject_CallFunction(runtime.unpack, "y#", map.raw.data, (Py_ssize_t)map.raw.len);
}
