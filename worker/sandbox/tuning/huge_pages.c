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
    LARGE_MAPPING = 16 << 20,
};

enum use {
    WANTED,
    COLD, /* large and mostly untouched, as OpenBLAS's kernels for other processors: not worth a copy */
    UNTOUCHABLE, /* a copy would not behave as it does */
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
    ret->use = special ? UNTOUCHABLE : WANTED;
    return true;
}

/* Whether a "VmFlags:" line has only flags that a private, anonymous copy can do without. Any other may stand
 * for behaviour that the copy would lose. For example, glibc keeps getrandom's state in a page that is wiped
 * on fork (wf), and without that every cell would draw the same numbers. proc_pid_smaps(5) lists the flags.
 */
static bool has_only_plain_flags(char *flags) {
    for (const char *flag; (flag = strsep(&flags, " \n"));)
        if (*flag && !strstr("rd wr ex mr mw me ms dw ac nr sd hg nh mg bt", flag))
            return false;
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
        } else if (last && strncmp(line, "VmFlags:", 8) == 0 && !has_only_plain_flags(line + 8)) {
            last->use = UNTOUCHABLE;
        }
    }
    fclose(file);
    return map->count < MOST_MAPPINGS;
}

static bool overlaps(const struct mapping *mapping, uintptr_t start, uintptr_t end) {
    return mapping->start < end && start < mapping->end;
}

static struct span part_within(const struct mapping *mapping, uintptr_t start, uintptr_t end) {
    uintptr_t from = mapping->start > start ? mapping->start : start,
              to = mapping->end < end ? mapping->end : end;
    return span_at((const void *)from, to - from);
}

/* A readable mapping may still fault: past the end of its file, or in a guard region such as glibc 2.42 puts
 * under a thread's stack, which not every kernel shows in smaps. Linux 5.13 lacks this advice, and has no
 * guard regions. */
static bool can_be_read(struct span part) {
    return madvise((void *)part.data, part.len, MADV_POPULATE_READ) == 0 || errno == EINVAL;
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
    if (!wanted)
        return 0;
    for (const struct mapping *mapping = map->mappings; mapping < map->mappings + map->count; mapping++)
        if (overlaps(mapping, page, page + HUGE_PAGE_SIZE) && (mapping->protection & PROT_READ) &&
            !can_be_read(part_within(mapping, page, page + HUGE_PAGE_SIZE)))
            return 0;
    return protection | PROT_READ | PROT_WRITE;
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
        struct span part = part_within(mapping, start, end);
        memcpy(copy + ((uintptr_t)part.data - start), part.data, part.len);
    }
    if (syscall(SYS_mremap, copy, end - start, end - start, MREMAP_MAYMOVE | MREMAP_FIXED, start) != -1)
        return true;
    munmap(copy, end - start);
    return false;
}

int huge_pages_absorb(struct error *err) {
    struct map map = {0}; /* on the stack, which does not move */
    if (!read_map(&map))
        return fail(err, EIO, "/proc/self/smaps cannot be read whole");
    /* The heap's last page stays, so that it can still grow. */
    uintptr_t heap_end = (uintptr_t)sbrk(0), done = 0, moved = 0;
    map.mappings[map.count++] = (struct mapping){heap_end, heap_end + 1, 0, UNTOUCHABLE};

    for (size_t i = 0; i < map.count; i++) {
        uintptr_t page = page_below(map.mappings[i].start);
        for (page = page > done ? page : done; map.mappings[i].use == WANTED && page < map.mappings[i].end;
             page = done) {
            int protection = plan_page(&map, page);
            for (done = page + HUGE_PAGE_SIZE; protection && plan_page(&map, done) == protection;)
                done += HUGE_PAGE_SIZE;
            if (protection && !absorb(&map, page, done, protection))
                return moved ? 0 : fail(err, ENOTSUP, "the kernel gives this process no huge pages");
            moved += protection ? done - page : 0;
        }
    }
    return moved ? 0 : fail(err, ENOTSUP, "no mapping is of a kind that is known to be safe to move");
}
