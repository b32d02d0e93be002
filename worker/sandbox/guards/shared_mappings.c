#include "worker/sandbox/guards/shared_mappings.h"

#include <stdatomic.h>
#include <stddef.h>

enum {
    MOST_TRACKED = 64,
};

static _Atomic(const void *) tracked[MOST_TRACKED];
static atomic_size_t count; /* A mapping that found no place above stays counted for good. */

void shared_mappings_add(const void *address) {
    count++;
    for (size_t i = 0; i < MOST_TRACKED; i++)
        if (atomic_compare_exchange_strong(&tracked[i], &(const void *){NULL}, address))
            return;
}

void shared_mappings_remove(const void *address) {
    for (size_t i = 0; address && count > 0 && i < MOST_TRACKED; i++)
        if (atomic_compare_exchange_strong(&tracked[i], &(const void *){address}, NULL))
            count--;
}

void shared_mappings_reset(void) {
    for (size_t i = 0; i < MOST_TRACKED; i++)
        tracked[i] = NULL;
    count = 0;
}

bool shared_mappings_exist(void) {
    return count > 0;
}
