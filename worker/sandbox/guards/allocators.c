/* Stands in front of the C library's allocators, for Python and for every library that it loads, so that the
 * cell hears of a failure before the code that asked does. ASan needs these names for itself: under it, only
 * an uncaught MemoryError ends a job at its limit. */
#include "worker/sandbox/guards/allocators.h"

#include "worker/sandbox/guards/exhaustion.h"
#include "worker/sandbox/guards/shared_mappings.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static int (*next_pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

void allocators_prepare(void) {
    mallopt(M_ARENA_MAX, 1); /* each thread's own arena would take 64 MB of a job's address space */
    next_pthread_create = dlsym(RTLD_NEXT, "pthread_create");
}

#ifndef __SANITIZE_ADDRESS__

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static void *watched(void *memory, size_t count, size_t size) {
    if (!memory && count && size && errno == ENOMEM)
        exhaustion_no_memory((double)count * (double)size);
    return memory;
}

void *malloc(size_t size) {
    return watched(__libc_malloc(size), 1, size);
}

void *calloc(size_t count, size_t size) {
    return watched(__libc_calloc(count, size), count, size);
}

void *realloc(void *old, size_t size) {
    return watched(__libc_realloc(old, size), 1, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    return watched(__libc_memalign(alignment, size), 1, size);
}

int posix_memalign(void **ret, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || (alignment & (alignment - 1)))
        return EINVAL;
    void *memory = aligned_alloc(alignment, size);
    if (!memory)
        return ENOMEM;
    *ret = memory;
    return 0;
}

/* Python's arenas and frame stack come from here, and so do OpenBLAS's buffers. malloc's own do not. */
void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    void *memory = (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
    if (memory == MAP_FAILED)
        watched(NULL, 1, size);
    else if ((flags & MAP_SHARED) && !(flags & MAP_ANONYMOUS))
        shared_mappings_add(memory);
    return memory;
}

int munmap(void *address, size_t size) {
    shared_mappings_remove(address);
    return (int)syscall(SYS_munmap, address, size);
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset) {
    return mmap(address, size, protection, flags, fd, offset);
}

/* Ends the cell at its memory limit if there is no room for a new thread's stack. */
static void check_stack_fits(const pthread_attr_t *attributes) {
    pthread_attr_t defaults;
    size_t size = 0;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(attributes ? attributes : &defaults, &size);
    size += (size_t)getpagesize();
    munmap(mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                   void *argument) {
    enum {
        RETRY_MS = 10
    };
    exhaustion_check_threads();
    for (int waited_ms = 0;; waited_ms += RETRY_MS) {
        int result = next_pthread_create(thread, attributes, start, argument);
        if (result != EAGAIN || !exhaustion_is_armed())
            return result;
        /* EAGAIN means either that the stack does not fit, or that the kernel allows no more threads. */
        check_stack_fits(attributes);
        exhaustion_thread_refused(waited_ms);
        usleep(RETRY_MS * 1000);
    }
}

#endif
