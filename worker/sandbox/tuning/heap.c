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
    MOST_GAP_BYTES = 128 << 20, /* several times what a zygote with every library has */
    /* What a cell allocates before it has read its job comes from just under the nursery. */
    ROOM_BELOW_NURSERY = 32 << 10,
    TOP_MARGIN = 64, /* for malloc's own headers */
};

static PyObjectArenaAllocator usual_arenas;
static bool wanted_arena;
static void *volatile filler; /* so that the compiler keeps the allocations */
static char *nursery, *nursery_arena;

/* Python clears 128 KB of tables when it first meets an arena in malloc's heap, where the nursery's will be.
 * So one is granted from there, to spare each cell that work. It is filled like the rest, and so never freed.
 */
static void *refuse_arena(void *context, size_t size) {
    static void *granted;
    if (!granted)
        return granted = malloc(size);
    wanted_arena = true;
    return NULL;
}

/* Python asks for a new arena only when no gap will do. Another allocator would never ask. */
static bool fill_python_gaps(void) {
    PyObject_GetArenaAllocator(&usual_arenas);
    PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){usual_arenas.ctx, refuse_arena, usual_arenas.free});
    size_t filled = 0;
    for (size_t size = PYTHON_LARGEST_SMALL; size > 0; size -= PYTHON_SIZE_STEP)
        for (wanted_arena = false; !wanted_arena && filled < MOST_GAP_BYTES; filled += size)
            filler = PyObject_Malloc(size);
    PyObject_SetArenaAllocator(&usual_arenas);
    return wanted_arena;
}

static char *heap_top(void) {
    return (char *)sbrk(0) - mallinfo2().keepcost;
}

static size_t to_huge_page(const char *address) {
    return -(uintptr_t)address % HUGE_PAGE_SIZE;
}

/* malloc takes from the top of its heap only when no gap will do. */
static void fill_malloc_gaps(size_t size) {
    const char *top = heap_top();
    for (size_t filled = 0; filled < MOST_GAP_BYTES && (filler = malloc(size)) && (char *)filler < top;)
        filled += size;
}

/* Allocates for good, and says whether the block ends where heap_top now is. It does not with another malloc,
 * or once glibc's has had to go on in memory that is not sbrk's. heap_top is then wrong. */
static bool take_from_top(size_t size) {
    filler = malloc(size);
    return filler && (uintptr_t)heap_top() - ((uintptr_t)filler + size) < TOP_MARGIN;
}

int heap_fill_gaps(struct error *err) {
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    mallopt(M_TRIM_THRESHOLD, 2 * MMAP_THRESHOLD);
    if (!fill_python_gaps())
        return fail(err, ENOTSUP, "this Python does not allocate its objects from arenas");
    for (size_t size = 64 << 10; size > MALLOC_LARGEST_CACHED; size /= 2)
        fill_malloc_gaps(size);
    for (size_t size = MALLOC_LARGEST_CACHED; size > MALLOC_SIZE_STEP; size -= MALLOC_SIZE_STEP)
        fill_malloc_gaps(size);
    /* What is in use must end below the heap's last huge page, which huge_pages_absorb leaves alone. */
    return take_from_top(HUGE_PAGE_SIZE) ? 0 : fail(err, ENOTSUP, "malloc does not keep one contiguous heap");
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

int heap_open_nursery(struct error *err) {
    free(filler = malloc(NURSERY_SIZE));
    /* The top moves to just under a huge page, which nothing in the zygote then touches. */
    if (!take_from_top(HUGE_PAGE_SIZE + to_huge_page(heap_top() + ROOM_BELOW_NURSERY)))
        return fail(err, ENOTSUP, "malloc does not keep one contiguous heap");
    char *start = heap_top() + to_huge_page(heap_top()), *end = sbrk(0);
    if (end - start < (ptrdiff_t)HUGE_PAGE_SIZE)
        return fail(err, ENOTSUP, "malloc keeps no free room at the top of its heap");
    if (madvise(start, (size_t)(end - start), MADV_DONTNEED) < 0 ||
        madvise(start, (size_t)(end - start), MADV_HUGEPAGE) < 0)
        return fail_errno(err, "madvise");
    PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){usual_arenas.ctx, next_arena, free_arena});
    nursery = start;
    return 0;
}

void heap_expect_little(void) {
    if (nursery)
        madvise(nursery, HUGE_PAGE_SIZE, MADV_NOHUGEPAGE);
}
