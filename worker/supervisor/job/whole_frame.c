#include "worker/supervisor/job/whole_frame.h"

#include "base/io.h"
#include "schemas/frame.h"
#include "worker/supervisor/job/memory_file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct whole_frame {
    struct frame_loader *loader;
    struct cell_runner *runner;
    struct hash id;
    void (*done)(void *context, int fd, const struct load_failure *failure);
    void *context;
    struct frame_load *load;
    int joined;
};

/* The cache holds under an id only the bytes that hash to it, which is what version 0.1.0 expects there. */
static struct hash joined_key(const struct hash *id) {
    CLEANUP(buf_free) struct buf text = {0};
    buf_printf(&text, "%s joined %s", PADDOCK_VERSION, id->text);
    return hash_of(buf_span(&text));
}

static bool holds_addition(int fd) {
    uint8_t start[FRAME_ADDITION_START];
    struct hash base;
    return pread(fd, start, sizeof start, 0) == sizeof start &&
           frame_base(span_at(start, sizeof start), &base);
}

int whole_frame_open(struct cache *cache, const struct hash *id) {
    int fd = cache_open(cache, id);
    if (fd >= 0 && !holds_addition(fd))
        return fd;
    close_fd(&fd);
    struct hash key = joined_key(id);
    return cache_open(cache, &key);
}

void whole_frame_cancel(struct whole_frame *frame) {
    if (!frame)
        return;
    frame_load_cancel(frame->load);
    close_fd(&frame->joined);
    free(frame);
}

static void finish(struct whole_frame *frame, int fd, const struct load_failure *failure) {
    struct whole_frame ended = *frame;
    whole_frame_cancel(frame);
    ended.done(ended.context, fd, failure);
}

static void on_loaded(void *context, int fd, const struct load_failure *failure) {
    struct whole_frame *frame = context;
    frame->load = NULL;
    finish(frame, fd, failure);
}

static void on_joined(void *context, struct report *report) {
    struct whole_frame *frame = context;
    if (report->outcome.status == STATUS_OK) {
        frame_load_provide(frame->load, frame->joined);
        frame->joined = -1;
        return;
    }
    struct load_failure failure = {0};
    struct span why = wire_get_str(wire_read(buf_span(&report->outcome.error)), "message");
    error_set(&failure.why, "cannot join the frame's appended rows: %.*s", SPAN_ARGS(why));
    finish(frame, report->outcome.status == STATUS_INVALID ? -EINVAL : LOAD_WORKERS_FAULT, &failure);
}

static void fail_for_file(struct whole_frame *frame, int result) {
    struct load_failure failure = {0};
    error_set(&failure.why, "cannot make a file for a frame's appended rows: %s", strerror(-result));
    finish(frame, LOAD_WORKERS_FAULT, &failure);
}

static void on_gathered(void *context, const int *fds, size_t count) {
    struct whole_frame *frame = context;
    frame->joined = memory_file_new();
    if (frame->joined < 0)
        fail_for_file(frame, frame->joined);
    else
        cell_runner_call(frame->runner, "join", span_of("\x80"), fds, count, frame->joined, on_joined, frame);
}

static void gather(void *context) {
    struct whole_frame *frame = context;
    int target = memory_file_new();
    if (target < 0)
        fail_for_file(frame, target);
    else
        frame_load_gather(frame->load, &(struct gathering){frame->id, target, whole_frame_open, on_gathered});
}

static void on_stored_loaded(void *context, int fd, const struct load_failure *failure) {
    struct whole_frame *frame = context;
    if (fd < 0 || !holds_addition(fd)) {
        on_loaded(frame, fd, failure);
        return;
    }
    close_fd(&fd);
    struct hash key = joined_key(&frame->id);
    frame->load = frame_load_start(frame->loader, &key, &(struct frame_load_hooks){gather, on_loaded, frame});
}

struct whole_frame *whole_frame_load(struct frame_loader *loader, struct cell_runner *runner,
                                     const struct hash *id,
                                     void (*done)(void *context, int fd, const struct load_failure *failure),
                                     void *context) {
    struct whole_frame *frame = xmalloc(sizeof *frame);
    *frame = (struct whole_frame){loader, runner, *id, done, context, .joined = -1};
    frame->load = frame_load_start(loader, id, &(struct frame_load_hooks){NULL, on_stored_loaded, frame});
    return frame;
}
