/* Enforcement events, and the error of a reply. */
#pragma once

#include "schemas/wire.h"

/* The hint for the rule `threads`, which both a cell and the supervisor enforce. */
#define EVENT_THREADS_ADVICE "Use a few threads, as ThreadPoolExecutor(max_workers=4) does, or a plain loop."

enum layer {
    LAYER_SCAN,
    LAYER_RUNTIME,
    LAYER_RESOURCE,
    LAYER_KERNEL,
    LAYER_LOOKAHEAD,
    LAYER_COUNT,
};

extern const char *const layer_names[LAYER_COUNT];

struct event {
    enum layer layer;
    struct span rule; /* 1 to 32 of a-z and _ */
    struct span subject;
    int64_t line; /* 0 where none applies, packed as nil */
    struct span message;
    struct span file; /* the module that `line` is in; absent for the job's own code */
};

/* Packs {layer, rule, subject, line, message} and any `file`, cutting the subject at 512 bytes and the
 * message at 1,024. */
void event_put(struct buf *out, const struct event *event);
int event_parse(struct wire_item map, struct event *ret, struct error *err);

struct job_error {
    struct span type;
    struct span message;
    int64_t line; /* 0 where none applies, packed as nil */
    struct span traceback;
    struct span hint; /* packed as nil where absent */
};

/* Packs {type, message, line, traceback, hint}, cutting the texts so that the whole stays under 48 KiB. */
void job_error_put(struct buf *out, const struct job_error *error);
int job_error_parse(struct wire_item map, struct job_error *ret, struct error *err);
