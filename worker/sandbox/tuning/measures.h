/* Which measures of the tuning are on. Each one checks what it assumes of Python, the C library and the
 * kernel, and is switched off where that does not hold. Jobs give the same results with any of them off. */
#pragma once

#include "schemas/wire.h"

enum measure {
    MEASURE_WARM_UP,
    MEASURE_BYTECODE,
    MEASURE_IMMORTAL,
    MEASURE_HEAP_GAPS,
    MEASURE_HUGE_PAGES,
    MEASURE_NURSERY,
    MEASURE_COUNT,
};

/* Switches off what a ZYGOTE_CONFIGURE message does not want. */
void measures_choose(struct wire_item configuration);

bool measure_is_on(enum measure measure);

/* The first reason is kept. */
void measure_switch_off(enum measure measure, const char *reason);

/* Runs `step` if the measure is on, and switches the measure off if it fails. */
void measure_apply(enum measure measure, int (*step)(struct error *err));

/* Sends ZYGOTE_TUNED. It allocates nothing, so it may follow heap_open_nursery. */
void measures_report(void);
