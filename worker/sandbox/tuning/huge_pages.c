#include "worker/sandbox/tuning/huge_pages.h"

#include "base/buf.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_MAPPINGS = 16384,
    LARGE_MAPPING = 8 << 20,
};

enum use {
    WANTED,
    COLD, /* large and mostly untouched, as OpenBLAS's kernels for other processors: not worth a copy */
    UNTOUCHABLE, /* the kernel's own, the stack, and what is shared for writing */
};

struct mapping {
    uintptr_t start, end;
    int protection;
    enum use use;
};

struct map {
    size_t count;
    struct mapping mappings[MOST_MAPPINGS];
};

static uintptr_t page_below(uintptr_t address) {
    return address & ~(HUGE_PAGE_SIZE - 1);
}

static bool parse_mapping(const char *line, struct mapping *ret) {
    char flags[5];
    int name = 0;
    if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %*s %n", &ret->start, &ret->end, flags, &name) !=
        3)
        return false;
    ret->protection = (flags[0] == 'r' ? PROT_READ : 0) | (flags[1] == 'w' ? PROT_WRITE : 0) |
                      (flags[2] == 'x' ? PROT_EXEC : 0);
    bool special =
        line[name] == '[' && strncmp(line + name, "[heap]", 6) != 0 && strncmp(line + name, "[anon", 5) != 0;
    ret->use = special || (flags[1] == 'w' && flags[3] == 's') ? UNTOUCHABLE : WANTED;
    return true;
}

/* Through a buffer on the stack, since an allocation would change the map that is being read. */
static bool read_map(struct map *map) {
    char buffer[BUFSIZ], line[BUFSIZ];
    FILE *file = fopen("/proc/self/smaps", "re");
    if (!file)
        return false;
    setvbuf(file, buffer, _IOFBF, sizeof buffer);
    struct mapping *last = NULL, next;
    while (map->count < MOST_MAPPINGS && fgets(line, sizeof line, file)) {
        if (parse_mapping(line, &next)) {
            last = &map->mappings[map->count++];
            *last = next;
        } else if (last && last->use == WANTED && strncmp(line, "Rss:", 4) == 0) {
            size_t size = last->end - last->start, resident = strtoull(line + 4, NULL, 10) << 10;
            last->use = size >= LARGE_MAPPING && resident < size / 2 ? COLD : WANTED;
        }
    }
    fclose(file);
    return map->count < MOST_MAPPINGS;
}

static bool overlaps(const struct mapping *mapping, uintptr_t start, uintptr_t end) {
    return mapping->start < end && start < mapping->end;
}

/* The protection that the huge page at `page` needs, or 0 where it is to be left as it is. */
static int plan_page(const struct map *map, uintptr_t page) {
    int protection = 0;
    bool wanted = false;
    for (const struct mapping *mapping = map->mappings; mapping < map->mappings + map->count; mapping++) {
        if (!overlaps(mapping, page, page + HUGE_PAGE_SIZE))
            continue;
        if (mapping->use == UNTOUCHABLE)
            return 0;
        wanted |= mapping->use == WANTED;
        protection |= mapping->protection;
    }
    return wanted ? protection | PROT_READ | PROT_WRITE : 0;
}

static long page_faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

/* Zeroed memory that is all huge pages, or NULL. Small pages would make fork slower than it was. */
static char *huge_memory(size_t size, int protection) {
    char *room = mmap(NULL, size + HUGE_PAGE_SIZE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)room % HUGE_PAGE_SIZE;
    char *memory = room + before;
    if (before > 0)
        munmap(room, before);
    munmap(memory + size, HUGE_PAGE_SIZE - before);

    bool huge = madvise(memory, size, MADV_HUGEPAGE) == 0;
    for (volatile char *page = memory; huge && page < memory + size; page += HUGE_PAGE_SIZE) {
        page[0] = 0;
        long faults = page_faults();
        page[HUGE_PAGE_SIZE - 1] = 0;
        huge = page_faults() == faults;
    }
    if (!huge)
        munmap(memory, size);
    return huge ? memory : NULL;
}

/* Between the copy and the move, nothing may write outside the stack: the write would be undone. The code
 * that runs meanwhile may be among what moves, which is safe since the bytes are the same. */
static bool absorb(const struct map *map, uintptr_t start, uintptr_t end, int protection) {
    char *copy = huge_memory(end - start, protection);
    if (!copy)
        return false;
    for (const struct mapping *mapping = map->mappings; mapping < map->mappings + map->count; mapping++) {
        if (!overlaps(mapping, start, end) || !(mapping->protection & PROT_READ))
            continue;
        uintptr_t from = mapping->start > start ? mapping->start : start,
                  to = mapping->end < end ? mapping->end : end;
        memcpy(copy + (from - start), (const void *)from, to - from);
    }
    if (syscall(SYS_mremap, copy, end - start, end - start, MREMAP_MAYMOVE | MREMAP_FIXED, start) != -1)
        return true;
    munmap(copy, end - start);
    return false;
}

void huge_pages_absorb(void) {
    struct map map = {0}; /* on the stack, which does not move */
    if (!read_map(&map))
        return;
    /* The heap's last page stays, so that it can still grow. */
    uintptr_t heap_end = (uintptr_t)sbrk(0), done = 0;
    map.mappings[map.count++] = (struct mapping){heap_end, heap_end + 1, 0, UNTOUCHABLE};

    for (size_t i = 0; i < map.count; i++) {
        uintptr_t page = page_below(map.mappings[i].start);
        for (page = page > done ? page : done; map.mappings[i].use == WANTED && page < map.mappings[i].end;
             page = done) {
            int protection = plan_page(&map, page);
            for (done = page + HUGE_PAGE_SIZE; protection && plan_page(&map, done) == protection;)
                done += HUGE_PAGE_SIZE;
            if (protection && !absorb(&map, page, done, protection))
                return;
        }
    }
}
