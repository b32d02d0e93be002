#include "worker/supervisor/job/stop_reason.h"

#include "base/text.h"

enum {
    LONGEST_QUOTE = 200,
};

static const struct wording {
    enum status status;
    enum layer layer;
    const char *rule;
    const char *type;
    const char *advice;
} wordings[] = {
    [STOP_CPU] = {STATUS_LIMIT, LAYER_RESOURCE, "cpu", "CpuLimit",
                  "Check that every loop ends, replace loops over rows with pandas or NumPy operations, or "
                  "try fewer cases."},
    [STOP_WALL] = {STATUS_LIMIT, LAYER_RESOURCE, "wall", "WallLimit",
                   "Remove sleeps and waits, check that every loop ends, or do less work in one job."},
    [STOP_MEMORY] = {STATUS_LIMIT, LAYER_RESOURCE, "memory", "MemoryError",
                     "Changing a frame in place makes a private copy of what is changed. Work on fewer rows "
                     "or columns at a time, and drop what is no longer needed."},
    [STOP_INHERITED_MEMORY] = {STATUS_LIMIT, LAYER_RESOURCE, "memory", "MemoryError",
                               "A step's memory limit covers all that its chain holds. Raise memory_mb, or "
                               "continue from an earlier checkpoint."},
    [STOP_THREADS] = {STATUS_LIMIT, LAYER_RESOURCE, "threads", "ThreadLimit", EVENT_THREADS_ADVICE},
    [STOP_NO_CELL] = {STATUS_CRASHED, LAYER_RUNTIME, "crash", "Crash",
                      "The worker's log says more. Replay the job once its host is mended."},
    [STOP_OUTPUT] = {STATUS_LIMIT, LAYER_RESOURCE, "output", "OutputLimit",
                     "Printed text, the value and artifacts count together. Print less, and return a summary "
                     "such as .describe() or .tail()."},
    [STOP_SCRATCH] = {STATUS_LIMIT, LAYER_RESOURCE, "output", "OutputLimit",
                      "Write fewer or smaller files, or keep the data in memory."},
    [STOP_BAD_MESSAGE] = {STATUS_CRASHED, LAYER_RUNTIME, "protocol", "Crash",
                          "Do not write to file descriptors that the code did not open."},
    [STOP_DEATH] = {STATUS_CRASHED, LAYER_RUNTIME, "crash", "Crash",
                    "Native code failed, or the host ran out of memory. Look for very deep recursion and for "
                    "bad shapes or strides, or compute it another way."},
};

static char *describe(enum stop_reason reason, const char *detail, const struct limits *limits) {
    switch (reason) {
    case STOP_CPU:
        return xasprintf("the job used more than its %g s of CPU time", limits->of[LIMIT_CPU_S]);
    case STOP_WALL:
        return xasprintf("the job ran for more than its %g s", limits->of[LIMIT_WALL_S]);
    case STOP_MEMORY:
        return xasprintf("the job used more than its %g MB of memory, counting what it changed in its frames",
                         limits->of[LIMIT_MEMORY_MB]);
    case STOP_INHERITED_MEMORY:
        return xstrdup(detail);
    case STOP_THREADS:
        return xasprintf("the job had more than its %s threads", detail);
    case STOP_NO_CELL:
        return xasprintf("the worker could not start the job: %s", detail);
    case STOP_OUTPUT:
        return xasprintf("the job passed its %g MB of output with %s", limits->of[LIMIT_OUTPUT_MB], detail);
    case STOP_SCRATCH:
        return xasprintf("the job's scratch folder passed its cap of %s", detail);
    case STOP_BAD_MESSAGE:
        return xasprintf("the job's process sent a message that makes no sense: %s", detail);
    default:
        return xasprintf("the job's process %s", detail);
    }
}

static char *name_limit(enum limit limit, const struct limits *limits) {
    return xasprintf("%s=%g", limit_names[limit], limits->of[limit]);
}

static char *name_subject(enum stop_reason reason, const char *detail, const struct limits *limits) {
    switch (reason) {
    case STOP_CPU:
        return name_limit(LIMIT_CPU_S, limits);
    case STOP_WALL:
        return name_limit(LIMIT_WALL_S, limits);
    case STOP_MEMORY:
    case STOP_INHERITED_MEMORY:
        return name_limit(LIMIT_MEMORY_MB, limits);
    case STOP_OUTPUT:
        return name_limit(LIMIT_OUTPUT_MB, limits);
    case STOP_THREADS:
        return xasprintf("threads=%s", detail);
    case STOP_SCRATCH:
        return xstrdup("scratch");
    default:
        return xstrdup(wordings[reason].rule);
    }
}

void stop_reason_record(struct outcome *outcome, enum stop_reason reason, const char *detail,
                        const struct limits *limits, struct span code, int64_t line) {
    const struct wording *wording = &wordings[reason];
    CLEANUP(free_pointer) char *message = describe(reason, detail, limits);
    CLEANUP(buf_free) struct buf hint = {0};
    CLEANUP(buf_free) struct buf traceback = {0};
    struct span quote = text_cut(text_unindent(text_line(code, line)), LONGEST_QUOTE);
    if (quote.data) {
        buf_printf(&hint, "Line %d was running: `%.*s`. ", (int)line, SPAN_ARGS(quote));
        buf_printf(&traceback, "  File \"<job>\", line %d\n    %.*s\n", (int)line, SPAN_ARGS(quote));
    } else {
        line = 0;
    }
    buf_add_str(&hint, wording->advice);
    buf_printf(&traceback, "%s: %s\n", wording->type, message);

    CLEANUP(free_pointer) char *subject = name_subject(reason, detail, limits);
    outcome_add_event(outcome, &(struct event){wording->layer, span_of(wording->rule), span_of(subject), line,
                                               span_of(message)});
    outcome_fail(outcome, wording->status,
                 &(struct job_error){span_of(wording->type), span_of(message), line, buf_span(&traceback),
                                     buf_span(&hint)});
}

void outcome_refuse(struct outcome *outcome, enum status status, const char *type, const char *message,
                    const char *hint) {
    outcome_fail(outcome, status,
                 &(struct job_error){span_of(type), span_of(message), 0, span_of(""), span_of(hint)});
}
