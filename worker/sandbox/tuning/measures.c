#include "worker/sandbox/interpreter.h"

#include "worker/sandbox/tuning/measures.h"

#include "worker/sandbox/supervisor_socket.h"

enum {
    /* The newest Python whose objects and frames this code has been checked against. */
    NEWEST_KNOWN_MINOR = 14,
    REASON_BYTES = 200,
    NAME_BYTES = 32, /* with the headers of a name and its reason */
};

static const char *const names[MEASURE_COUNT] = {
    [MEASURE_WARM_UP] = "warm_up",     [MEASURE_BYTECODE] = "bytecode",     [MEASURE_IMMORTAL] = "immortal",
    [MEASURE_HEAP_GAPS] = "heap_gaps", [MEASURE_HUGE_PAGES] = "huge_pages", [MEASURE_NURSERY] = "nursery",
};

static char reasons[MEASURE_COUNT][REASON_BYTES]; /* empty while the measure is on */
static struct buf report;

void measures_choose(struct wire_item configuration) {
    buf_reserve(&report, (size_t)MEASURE_COUNT * (NAME_BYTES + REASON_BYTES));
    if (!wire_get(configuration, "tuning").integer)
        for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
            measure_switch_off(measure, "--no-tuning was given");
    if (!wire_get(configuration, "huge_pages").integer)
        measure_switch_off(MEASURE_HUGE_PAGES, "--no-huge-pages was given");
    if (PY_MINOR_VERSION > NEWEST_KNOWN_MINOR) {
        measure_switch_off(MEASURE_BYTECODE, "it has not been checked on this version of Python");
        measure_switch_off(MEASURE_IMMORTAL, "it has not been checked on this version of Python");
    }
}

bool measure_is_on(enum measure measure) {
    return !reasons[measure][0];
}

void measure_switch_off(enum measure measure, const char *reason) {
    if (measure_is_on(measure))
        snprintf(reasons[measure], REASON_BYTES, "%.*s", REASON_BYTES - 1, reason);
}

void measure_apply(enum measure measure, int (*step)(struct error *err)) {
    struct error err;
    if (measure_is_on(measure) && step(&err) < 0)
        measure_switch_off(measure, err.text);
}

void measures_report(void) {
    wire_put_map(&report, MEASURE_COUNT);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        wire_put_str(&report, names[measure]);
        wire_put_str(&report, measure_is_on(measure) ? NULL : reasons[measure]);
    }
    supervisor_socket_send(ZYGOTE_TUNED, buf_span(&report));
}
