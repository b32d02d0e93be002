/* Code that a run sends many times, as a sweep or a check does, is kept in the form that a cell scanned and
 * compiled. Later cells load that, which takes a tenth of the time. The supervisor never looks inside it. */
#pragma once

#include "base/hash.h"
#include "schemas/job.h"
#include "worker/policies/policy.h"
#include "worker/supervisor/job/report.h"

enum {
    COMPILED_ENTRIES = 64,
};

/* Starts as {0}. The entry that was used longest ago makes room for a new one. */
struct compiled_store {
    uint64_t uses;
    struct compiled {
        struct hash key;
        struct buf code; /* the payload of CELL_COMPILED; empty until a cell has sent one that can be kept */
        uint64_t last_use;
    } entries[COMPILED_ENTRIES];
};

/* Covers all that the scan and the notes on the code depend on. It covers the run too, so that nothing
 * crosses from one run to another. */
struct hash compiled_key(const struct job *job, const struct policy *policy, bool quiet);

/* The entry for `key`. The first time that a key is seen, it is only noted, and the answer is NULL. */
const struct compiled *compiled_find(struct compiled_store *store, const struct hash *key);

/* Takes the code from the report of a cell that was asked for it. */
void compiled_keep(struct compiled_store *store, const struct hash *key, struct report *report);

void compiled_store_free(struct compiled_store *store);
