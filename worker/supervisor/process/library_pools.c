#include "worker/supervisor/process/library_pools.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "schemas/wire.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_RUNNING = 4,
    MOST_KNOWN = 1024, /* A job may still point to a pool that has retired, so none is ever freed. */
    IDLE_MS = 10 * 60 * 1000,
    /* A pool in use keeps its place. Otherwise five sets of libraries would restart zygotes without end. */
    DISPLACEABLE_AFTER_MS = 60 * 1000,
};

struct library_pool {
    struct pool *base;
    struct buf libraries;    /* a packed list */
    struct pool *pool;       /* NULL until it is wanted again */
    struct timer retirement; /* runs for as long as the zygote should */
    int64_t wanted_ms;
    bool announced;
    struct library_pool *next;
};

static bool is_name_byte(uint8_t byte) {
    return isalnum(byte) || byte == '_' || byte >= 0x80;
}

static bool starts_with(struct span text, const char *prefix) {
    return text.len >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

/* The part of `line` that names modules, if it looks like an import statement. */
static struct span imported_by(struct span line) {
    line = text_unindent(line);
    bool is_from = starts_with(line, "from ");
    if (!is_from && !starts_with(line, "import "))
        return (struct span){0};
    const uint8_t *end = is_from ? memmem(line.data, line.len, " import", strlen(" import"))
                                 : memchr(line.data, '#', line.len);
    return span_at(line.data, end ? (size_t)(end - line.data) : line.len);
}

static bool names_module(struct span text, struct span module) {
    const uint8_t *end = text.data + text.len;
    for (const uint8_t *at = text.data; (at = memmem(at, (size_t)(end - at), module.data, module.len));
         at++) {
        bool starts = at > text.data && (at[-1] == ' ' || at[-1] == ',');
        if (starts && (at + module.len == end || !is_name_byte(at[module.len])))
            return true;
    }
    return false;
}

/* Packs the list of those of the base zygote's `loadable` that `code` imports, unless there are none. */
static void put_wanted(struct buf *out, const struct pool *base, const struct policy *policy,
                       struct span code) {
    CLEANUP(buf_free) struct buf statements = {0};
    for (struct span rest = code, line; text_next_line(&rest, &line);) {
        struct span part = imported_by(line);
        if (part.len > 0)
            buf_printf(&statements, "%.*s\n", SPAN_ARGS(part));
    }
    if (statements.len == 0)
        return;
    CLEANUP(buf_free) struct buf names = {0};
    size_t count = 0;
    struct wire_item loadable = wire_get(wire_read(pool_description(base)), "loadable"), name;
    while (wire_next(&loadable.body, &name)) {
        if (names_module(buf_span(&statements), name.body) && names_find(&policy->imports, name.body) >= 0) {
            buf_add_span(&names, name.raw);
            count++;
        }
    }
    if (count > 0) {
        wire_put_array(out, count);
        buf_add_span(out, buf_span(&names));
    }
}

static void retire(void *context) {
    struct library_pool *entry = context;
    timer_stop(&entry->retirement);
    entry->announced = false;
    pool_retire(entry->pool);
}

static bool make_room(struct library_pools *pools) {
    struct library_pool *idlest = NULL;
    size_t running = 0;
    for (struct library_pool *entry = pools->first; entry; entry = entry->next) {
        if (!timer_running(&entry->retirement))
            continue;
        running++;
        if (!idlest || entry->wanted_ms < idlest->wanted_ms)
            idlest = entry;
    }
    if (running < MOST_RUNNING)
        return true;
    if (now_ms() - idlest->wanted_ms < DISPLACEABLE_AFTER_MS)
        return false;
    retire(idlest);
    return true;
}

static void remember(struct library_pools *pools, struct pool *base, struct buf *libraries) {
    if (pools->count == MOST_KNOWN)
        return;
    struct library_pool *entry = xmalloc(sizeof *entry);
    *entry = (struct library_pool){.base = base, .libraries = buf_take(libraries), .next = pools->first};
    pools->first = entry;
    pools->count++;
}

static void announce(struct library_pool *entry) {
    CLEANUP(buf_free) struct buf names = {0};
    struct wire_item name;
    for (struct span rest = wire_read(buf_span(&entry->libraries)).body; wire_next(&rest, &name);)
        buf_printf(&names, "%s%.*s", names.len ? ", " : "", SPAN_ARGS(name.body));
    log_event(LOG_INFO, "zygote.libraries", "jobs that import %s now find that done", buf_str(&names));
    entry->announced = true;
}

struct pool *library_pools_choose(struct library_pools *pools, struct pool *base, const struct policy *policy,
                                  struct span code) {
    CLEANUP(buf_free) struct buf libraries = {0};
    put_wanted(&libraries, base, policy, code);
    if (libraries.len == 0)
        return base;
    struct library_pool *entry = pools->first;
    while (entry && !(entry->base == base && span_equal(buf_span(&entry->libraries), buf_span(&libraries))))
        entry = entry->next;
    if (!entry)
        remember(pools, base, &libraries);
    if (!entry || (!timer_running(&entry->retirement) && !make_room(pools)))
        return base;

    if (!entry->pool)
        entry->pool = pools->make(pools->context, base, buf_span(&entry->libraries));
    entry->wanted_ms = now_ms();
    timer_start(&entry->retirement, pools->loop, IDLE_MS, retire, entry);
    pool_start(entry->pool);
    if (!pool_is_ready(entry->pool))
        return base;
    if (!entry->announced)
        announce(entry);
    return entry->pool;
}

void library_pools_replenish(struct library_pools *pools, bool warm) {
    for (struct library_pool *entry = pools->first; entry; entry = entry->next)
        if (timer_running(&entry->retirement))
            pool_replenish(entry->pool, warm);
}

void library_pools_free(struct library_pools *pools) {
    for (struct library_pool *entry; (entry = pools->first);) {
        pools->first = entry->next;
        timer_stop(&entry->retirement);
        pool_free(entry->pool);
        buf_free(&entry->libraries);
        free(entry);
    }
}
