#include "worker/supervisor/job/compiled.h"

#include <string.h>

struct hash compiled_key(const struct job *job, const struct policy *policy, bool quiet) {
    CLEANUP(buf_free) struct buf parts = {0};
    wire_put_str(&parts, job->run);
    wire_put_str(&parts, policy->hash.text);
    wire_put_bool(&parts, quiet);
    wire_put_text(&parts, job->code);
    wire_put_array(&parts, job->frame_count);
    for (size_t i = 0; i < job->frame_count; i++)
        wire_put_text(&parts, job->frames[i].variable);
    struct span params = job->params.data ? wire_read(job->params).body : (struct span){0};
    for (struct wire_item name, value; wire_next_pair(&params, &name, &value);)
        buf_add_span(&parts, name.raw);
    return hash_of(buf_span(&parts));
}

static struct compiled *entry_of(struct compiled_store *store, const struct hash *key) {
    for (size_t i = 0; i < COMPILED_ENTRIES; i++)
        if (strcmp(store->entries[i].key.text, key->text) == 0)
            return &store->entries[i];
    return NULL;
}

const struct compiled *compiled_find(struct compiled_store *store, const struct hash *key) {
    struct compiled *found = entry_of(store, key), *oldest = store->entries;
    if (found) {
        found->last_use = ++store->uses;
        return found;
    }
    for (size_t i = 1; i < COMPILED_ENTRIES; i++)
        if (store->entries[i].last_use < oldest->last_use)
            oldest = &store->entries[i];
    buf_free(&oldest->code);
    *oldest = (struct compiled){.key = *key, .last_use = ++store->uses};
    return NULL;
}

void compiled_keep(struct compiled_store *store, const struct hash *key, struct report *report) {
    const struct outcome *outcome = &report->outcome;
    struct compiled *entry = entry_of(store, key);
    /* A note or a warning may have come from the scan or the compiler, and every job is owed those. */
    if (entry && entry->code.len == 0 && outcome->status == STATUS_OK && outcome->err.len == 0 &&
        outcome->note_count == 0)
        entry->code = buf_take(&report->compiled);
}

void compiled_store_free(struct compiled_store *store) {
    for (size_t i = 0; i < COMPILED_ENTRIES; i++)
        buf_free(&store->entries[i].code);
}
