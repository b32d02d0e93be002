#include "worker/supervisor/process/touched_pages.h"

#include "base/io.h"
#include "worker/messages.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    LONGEST_MAPS = 1 << 20,
    ENTRIES_AT_ONCE = 4096,
    /* A larger mapping is room that a library has reserved, and reading its entries would hold up the loop.
     */
    LARGEST_MAPPING = 1 << 30,
};

/* Bits of a page's entry in /proc/PID/pagemap, as the kernel's admin-guide/mm/pagemap gives them. */
#define PAGE_IS_EXCLUSIVE (UINT64_C(1) << 56)
#define PAGE_IS_OF_FILE (UINT64_C(1) << 61)
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)

static void add_page(struct buf *runs, struct page_run page) {
    struct page_run *last = runs->len ? (struct page_run *)(runs->data + runs->len) - 1 : NULL;
    if (last && last->start + last->len == page.start && last->written == page.written)
        last->len += page.len;
    else
        buf_add(runs, &page, sizeof page);
}

/* A fork shares its parent's anonymous pages until it writes to them. It starts with none of a file's pages,
 * unless the parent wrote to that mapping. */
static void add_mapping(struct buf *runs, int pagemap, uint64_t start, uint64_t end, bool writable) {
    uint64_t size = (uint64_t)getpagesize(), entries[ENTRIES_AT_ONCE];
    for (uint64_t page = start; page < end;) {
        uint64_t count = MIN((end - page) / size, ENTRIES_AT_ONCE);
        ssize_t got =
            pread(pagemap, entries, count * sizeof *entries, (off_t)(page / size * sizeof *entries));
        if (got <= 0)
            return;
        for (size_t i = 0; i < (size_t)got / sizeof *entries; i++, page += size) {
            bool of_file = entries[i] & PAGE_IS_OF_FILE, own = writable && (entries[i] & PAGE_IS_EXCLUSIVE);
            if ((entries[i] & PAGE_IS_PRESENT) && (of_file || own))
                add_page(runs, (struct page_run){page, size, !of_file});
        }
    }
}

void touched_pages_list(pid_t pid, struct buf *out) {
    CLEANUP(free_pointer) char *maps_path = xasprintf("/proc/%d/maps", pid);
    CLEANUP(free_pointer) char *pagemap_path = xasprintf("/proc/%d/pagemap", pid);
    CLEANUP(close_fd) int pagemap = open(pagemap_path, O_RDONLY | O_CLOEXEC);
    CLEANUP(buf_free) struct buf maps = {0};
    if (pagemap < 0 || read_file(maps_path, LONGEST_MAPS, &maps) < 0)
        return;
    char *rest = (char *)buf_str(&maps);
    /* A line starts with "START-END MODE". */
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
        if (line[1] == 'r' && end - start <= LARGEST_MAPPING)
            add_mapping(out, pagemap, start, end, line[2] == 'w');
    }
}
