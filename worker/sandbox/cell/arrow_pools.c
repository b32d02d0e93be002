/* Arrow has no call that empties a pool and leaves it usable. So each pool is destroyed, which joins its
 * threads, and constructed again at the same address, where Arrow's own pointers to it stay good. */
#include "worker/sandbox/interpreter.h"

#include "worker/sandbox/cell/arrow_pools.h"

#include "base/clock.h"

#include <dlfcn.h>

enum {
    IDLE_LOOKS = 3, /* Work passes from one pool to the other, so a single look could miss it. */
    IDLE_PATIENCE_MS = 200,
    PAUSE_US = 200,
};

static const struct {
    const char *find;   /* in libarrow */
    const char *resize; /* in pyarrow.lib */
} pools[] = {
    {"_ZN5arrow8internal16GetCpuThreadPoolEv", "set_cpu_count"},
    {"_ZN5arrow2io8internal15GetIOThreadPoolEv", "set_io_thread_count"},
};

/* The pools, and the members of arrow::internal::ThreadPool. */
struct arrow {
    void *pools[COUNT_OF(pools)];
    int (*count_tasks)(void *pool);
    int (*capacity)(void *pool);
    void (*destroy)(void *pool);
    void (*construct)(void *pool);
};

static bool find_arrow(PyObject *module, struct arrow *arrow) {
    OWNED PyObject *path = PyModule_GetFilenameObject(module);
    const char *text = path ? PyUnicode_AsUTF8(path) : NULL;
    void *library = text ? dlopen(text, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return false;
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        void *(*find)(void) = dlsym(library, pools[i].find);
        if (!find)
            return false;
        arrow->pools[i] = find();
    }
    arrow->count_tasks = dlsym(library, "_ZN5arrow8internal10ThreadPool11GetNumTasksEv");
    arrow->capacity = dlsym(library, "_ZN5arrow8internal10ThreadPool11GetCapacityEv");
    arrow->destroy = dlsym(library, "_ZN5arrow8internal10ThreadPoolD1Ev");
    arrow->construct = dlsym(library, "_ZN5arrow8internal10ThreadPoolC1Ev");
    return arrow->count_tasks && arrow->capacity && arrow->destroy && arrow->construct;
}

static bool await_idle(const struct arrow *arrow) {
    int64_t deadline = now_ms() + IDLE_PATIENCE_MS;
    for (int looks = 0; looks < IDLE_LOOKS; usleep(PAUSE_US)) {
        int tasks = 0;
        for (size_t i = 0; i < COUNT_OF(pools); i++)
            tasks += arrow->count_tasks(arrow->pools[i]);
        if (tasks > 0 && now_ms() >= deadline)
            return false;
        looks = tasks > 0 ? 0 : looks + 1;
    }
    return true;
}

/* Another Python thread could give a pool work while it is destroyed. */
static bool is_only_python_thread(void) {
    PyThreadState *first = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    return !PyThreadState_Next(first);
}

void arrow_pools_empty(void) {
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "pyarrow.lib");
    struct arrow arrow;
    if (!module || !find_arrow(module, &arrow)) {
        PyErr_Clear();
        return;
    }
    PyThreadState *state = PyEval_SaveThread(); /* A last task may need the GIL to let go of a file. */
    bool idle = await_idle(&arrow);
    PyEval_RestoreThread(state);
    if (!idle || !is_only_python_thread())
        return;
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        OWNED PyObject *resize = PyObject_GetAttrString(module, pools[i].resize);
        if (!resize)
            break;
        int capacity = arrow.capacity(arrow.pools[i]);
        state = PyEval_SaveThread();
        arrow.destroy(arrow.pools[i]);
        arrow.construct(arrow.pools[i]);
        PyEval_RestoreThread(state);
        Py_XDECREF(PyObject_CallFunction(resize, "i", capacity));
        PyErr_Clear();
    }
    PyErr_Clear();
}
