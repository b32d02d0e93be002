#include "worker/sandbox/interpreter.h"

#include "worker/sandbox/tuning/heap.h"

#include "worker/sandbox/tuning/huge_pages.h"

#include <malloc.h>
#include <sys/mman.h>

enum {
    PYTHON_SIZE_STEP = 16,
    PYTHON_LARGEST_SMALL = 512,
    MALLOC_SIZE_STEP = 16,
    MALLOC_LARGEST_CACHED = 1032,
    /* Where glibc's own tuning ends up in a process that has freed a large array. A cell is too short-lived
     * to get there, and would map, fault in and unmap each temporary array. */
    MMAP_THRESHOLD = 32 << 20,
    NURSERY_SIZE = 12 << 20,
    TOP_MARGIN = 64, /* for malloc's own headers */
};

#ifdef _Py_IMMORTAL_REFCNT

static int immortalise(PyObject *object, void *pending) {
    if (!object || _Py_IsImmortal(object))
        return 0;
    object->ob_refcnt = _Py_IMMORTAL_REFCNT;
    buf_add(pending, &object, sizeof(PyObject *));
    return 0;
}

/* The collector's traversal leaves out what cannot form a cycle: code, and string keys. */
static void immortalise_referents(PyObject *object, struct buf *pending) {
    immortalise((PyObject *)Py_TYPE(object), pending);
    if (PyObject_IS_GC(object))
        Py_TYPE(object)->tp_traverse(object, immortalise, pending);
    if (PyDict_Check(object)) {
        PyObject *key;
        for (Py_ssize_t position = 0; PyDict_Next(object, &position, &key, NULL);)
            immortalise(key, pending);
    } else if (PyCode_Check(object)) {
        const PyCodeObject *code = (PyCodeObject *)object;
        PyObject *parts[] = {code->co_consts, code->co_names,    code->co_localsplusnames,
                             code->co_name,   code->co_qualname, code->co_filename};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            immortalise(parts[i], pending);
    }
}

static void immortalise_all(PyObject *gc) {
    OWNED PyObject *tracked = PyObject_CallMethod(gc, "get_objects", NULL);
    CLEANUP(buf_free) struct buf pending = {0};
    for (Py_ssize_t i = 0; tracked && i < PyList_GET_SIZE(tracked); i++) {
        immortalise(PyList_GET_ITEM(tracked, i), &pending);
        while (pending.len > 0) {
            PyObject *object;
            pending.len -= sizeof(PyObject *);
            memcpy(&object, pending.data + pending.len, sizeof(PyObject *));
            immortalise_referents(object, &pending);
        }
    }
}

#else

static void immortalise_all(PyObject *gc) {
}

#endif

void heap_freeze(void) {
    OWNED PyObject *gc = PyImport_ImportModule("gc");
    if (gc) {
        Py_XDECREF(PyObject_CallMethod(gc, "unfreeze", NULL));
        PyGC_Collect(); /* it also empties the free lists, whose objects lie all over the heap */
        immortalise_all(gc);
        Py_XDECREF(PyObject_CallMethod(gc, "freeze", NULL));
    }
    PyErr_Clear();
}

static PyObjectArenaAllocator usual_arenas;
static bool wanted_arena;
static void *volatile plug; /* so that the compiler keeps the allocations */
static char *nursery_arena;

static void *refuse_arena(void *context, size_t size) {
    wanted_arena = true;
    return NULL;
}

static void plug_python_gaps(void) {
    PyObject_GetArenaAllocator(&usual_arenas);
    PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){usual_arenas.ctx, refuse_arena, usual_arenas.free});
    for (size_t size = PYTHON_LARGEST_SMALL; size > 0; size -= PYTHON_SIZE_STEP)
        for (wanted_arena = false; !wanted_arena && (plug = PyObject_Malloc(size));)
            ;
    PyObject_SetArenaAllocator(&usual_arenas);
}

static char *heap_top(void) {
    return (char *)sbrk(0) - mallinfo2().keepcost;
}

static size_t to_huge_page(const char *address) {
    return -(uintptr_t)address % HUGE_PAGE_SIZE;
}

/* malloc takes from the top of its heap only when no gap will do. */
static void plug_malloc_size(size_t size) {
    const char *top = heap_top();
    while ((plug = malloc(size)) && (char *)plug < top)
        ;
}

static bool heap_is_contiguous(void) {
    const char *probe = plug = malloc(MALLOC_LARGEST_CACHED + 1);
    return probe && probe < (char *)sbrk(0);
}

void heap_plug_gaps(void) {
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    mallopt(M_TRIM_THRESHOLD, 2 * MMAP_THRESHOLD);
    plug_python_gaps();
    if (!heap_is_contiguous())
        return;
    for (size_t size = 64 << 10; size > MALLOC_LARGEST_CACHED; size /= 2)
        plug_malloc_size(size);
    for (size_t size = MALLOC_LARGEST_CACHED; size > MALLOC_SIZE_STEP; size -= MALLOC_SIZE_STEP)
        plug_malloc_size(size);
    /* What is in use must end below the heap's last huge page, which huge_pages_absorb leaves alone. */
    plug = malloc(HUGE_PAGE_SIZE);
}

static void *next_arena(void *context, size_t size) {
    if (nursery_arena)
        return usual_arenas.alloc(context, size);
    return nursery_arena = malloc(size);
}

static void free_arena(void *context, void *arena, size_t size) {
    if (arena != nursery_arena)
        usual_arenas.free(context, arena, size);
}

void heap_open_nursery(void) {
    if (!heap_is_contiguous())
        return;
    free(plug = malloc(NURSERY_SIZE));
    /* The top moves to just under a huge page, which nothing in the zygote then touches. */
    plug = malloc(HUGE_PAGE_SIZE + to_huge_page(heap_top() + TOP_MARGIN));
    char *start = heap_top() + to_huge_page(heap_top()), *end = sbrk(0);
    if (start < end && madvise(start, (size_t)(end - start), MADV_DONTNEED) == 0)
        madvise(start, (size_t)(end - start), MADV_HUGEPAGE);
    PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){usual_arenas.ctx, next_arena, free_arena});
}
