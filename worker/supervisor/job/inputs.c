#include "worker/supervisor/job/inputs.h"

#include "base/io.h"
#include "schemas/job_files.h"
#include "worker/supervisor/job/memory_file.h"
#include "worker/supervisor/job/stop_reason.h"
#include "worker/supervisor/job/window.h"

#include <stdlib.h>
#include <string.h>

static void gather_next(struct inputs *inputs);

static const struct job_frame *current(const struct inputs *inputs) {
    return &inputs->runner->job->frames[inputs->count];
}

/* NULL where a frame is being gathered. */
static const struct job_file *current_file(const struct inputs *inputs) {
    const struct job *job = inputs->runner->job;
    return inputs->count < job->frame_count ? NULL : job_stored_file(job, inputs->count);
}

static void give_up(struct inputs *inputs, int result, struct span why) {
    const struct job_file *file = current_file(inputs);
    struct span name = file ? file->path : current(inputs)->variable;
    CLEANUP(free_pointer)
    char *message = xasprintf("%s.%.*s: %.*s", file ? "files" : "frames", SPAN_ARGS(name), SPAN_ARGS(why));
    if (result == -ENOSPC) {
        outcome_add_event(inputs->outcome,
                          &(struct event){LAYER_RESOURCE, span_of("memory"), name, 0, span_of(message)});
        outcome_refuse(
            inputs->outcome, STATUS_LIMIT, "MemoryLimit", message,
            "The code is not at fault. Give the worker more shared memory or disk, and replay the job.");
    } else if (result == LOAD_WORKERS_FAULT) {
        outcome_refuse(
            inputs->outcome, STATUS_CRASHED, "Crash", message,
            "The code is not at fault: the worker failed as it got the frames ready. Replay the job.");
    } else {
        outcome_refuse(inputs->outcome, STATUS_INVALID, "InvalidJob", message, NULL);
    }
    inputs->done(inputs->context, false);
}

static void fail_load(struct inputs *inputs, int result, const struct load_failure *failure) {
    struct host_fault fault = {.why = failure->why, .cache_bytes = result == -ENOSPC ? failure->size : 0};
    /* Waiting does not help a frame that is too large for this host even when it is idle. */
    bool is_hosts = result == LOAD_WORKERS_FAULT ||
                    (result == -ENOSPC && cache_should_fit(inputs->loader->cache, failure->size));
    if (!is_hosts || !cell_runner_requeue(inputs->runner, &fault))
        give_up(inputs, result, span_of(failure->why.text));
}

static void on_loaded(void *context, int fd, const struct load_failure *failure) {
    struct inputs *inputs = context;
    inputs->whole_load = NULL;
    inputs->load = NULL;
    if (fd < 0) {
        fail_load(inputs, fd, failure);
        return;
    }
    inputs->fds[inputs->count++] = fd;
    gather_next(inputs);
}

static void on_cut(void *context, struct report *report) {
    struct inputs *inputs = context;
    close_fd(&inputs->whole);
    if (report->outcome.status != STATUS_OK) {
        give_up(inputs, report->outcome.status == STATUS_INVALID ? -EINVAL : LOAD_WORKERS_FAULT,
                wire_get_str(wire_read(buf_span(&report->outcome.error)), "message"));
        return;
    }
    frame_load_provide(inputs->load, inputs->cut);
    inputs->cut = -1;
}

static void on_whole_loaded(void *context, int fd, const struct load_failure *failure) {
    struct inputs *inputs = context;
    inputs->whole_load = NULL;
    inputs->whole = fd;
    if (fd < 0) {
        fail_load(inputs, fd, failure);
    } else if ((inputs->cut = memory_file_new()) < 0) {
        struct load_failure no_file = {0};
        error_set(&no_file.why, "cannot make a file for a window: %s", strerror(-inputs->cut));
        fail_load(inputs, LOAD_WORKERS_FAULT, &no_file);
    } else {
        window_cut(inputs->runner, current(inputs), fd, inputs->cut, on_cut, inputs);
    }
}

static void make_window(void *context) {
    struct inputs *inputs = context;
    inputs->whole_load = whole_frame_load(inputs->loader, inputs->runner, &inputs->ids[inputs->count],
                                          on_whole_loaded, inputs);
}

static bool wants_whole_frame(const struct inputs *inputs) {
    return !current_file(inputs) && window_is_whole(current(inputs));
}

static struct hash current_key(const struct inputs *inputs) {
    const struct job_file *file = current_file(inputs);
    if (file)
        return file->id;
    const struct hash *id = &inputs->ids[inputs->count];
    return window_is_whole(current(inputs)) ? *id : window_key(id, current(inputs));
}

/* Opens frames up to the first that the cache lacks, and says whether it opened them all. */
static bool open_cached(struct inputs *inputs) {
    for (; inputs->count < job_input_count(inputs->runner->job); inputs->count++) {
        struct hash key = current_key(inputs);
        struct cache *cache = inputs->loader->cache;
        inputs->fds[inputs->count] =
            wants_whole_frame(inputs) ? whole_frame_open(cache, &key) : cache_open(cache, &key);
        if (inputs->fds[inputs->count] < 0)
            return false;
    }
    return true;
}

static void gather_next(struct inputs *inputs) {
    if (open_cached(inputs)) {
        inputs->done(inputs->context, true);
        return;
    }
    struct hash key = current_key(inputs);
    struct frame_load_hooks hooks = {current_file(inputs) ? NULL : make_window, on_loaded, inputs};
    if (wants_whole_frame(inputs))
        inputs->whole_load = whole_frame_load(inputs->loader, inputs->runner, &key, on_loaded, inputs);
    else
        inputs->load = frame_load_start(inputs->loader, &key, &hooks);
}

static void begin(struct inputs *inputs) {
    inputs->fds = xcalloc(job_input_count(inputs->runner->job), sizeof *inputs->fds);
    inputs->whole = inputs->cut = -1;
}

void inputs_gather(struct inputs *inputs) {
    begin(inputs);
    gather_next(inputs);
}

bool inputs_open_cached(struct inputs *inputs) {
    begin(inputs);
    return open_cached(inputs);
}

void inputs_free(struct inputs *inputs) {
    if (!inputs->fds)
        return;
    whole_frame_cancel(inputs->whole_load);
    frame_load_cancel(inputs->load);
    close_fd(&inputs->whole);
    close_fd(&inputs->cut);
    for (size_t i = 0; i < inputs->count; i++)
        close_fd(&inputs->fds[i]);
    free_pointer(&inputs->fds);
}
