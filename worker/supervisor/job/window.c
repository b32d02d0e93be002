#include "worker/supervisor/job/window.h"

enum {
    BOUND_FIELDS = 4,
};

bool window_is_whole(const struct job_frame *frame) {
    return !frame->since.data && !frame->until.data && !frame->columns.data;
}

static void put_optional_text(struct buf *out, const char *key, struct span text) {
    wire_put_str(out, key);
    if (text.data)
        wire_put_text(out, text);
    else
        wire_put_nil(out);
}

static void put_bounds(struct buf *out, const struct job_frame *frame) {
    put_optional_text(out, "since", frame->since);
    put_optional_text(out, "until", frame->until);
    wire_put_str(out, "columns");
    wire_put_packed(out, frame->columns);
    wire_put_str(out, "lag_s");
    wire_put_float(out, frame->lag_s);
}

void window_put_reference(struct buf *out, const struct hash *id, const struct job_frame *frame) {
    if (window_is_whole(frame) && frame->lag_s == 0) {
        wire_put_str(out, id->text);
        return;
    }
    wire_put_map(out, 1 + BOUND_FIELDS);
    wire_put_str(out, "ref");
    wire_put_str(out, id->text);
    put_bounds(out, frame);
}

struct hash window_key(const struct hash *id, const struct job_frame *frame) {
    CLEANUP(buf_free) struct buf text = {0};
    wire_put_str(&text, PADDOCK_VERSION); /* another release on this host may cut differently */
    window_put_reference(&text, id, frame);
    return hash_of(buf_span(&text));
}

void window_cut(struct cell_runner *runner, const struct job_frame *frame, int whole, int out,
                cell_runner_callback *done, void *context) {
    CLEANUP(buf_free) struct buf args = {0};
    wire_put_map(&args, BOUND_FIELDS);
    put_bounds(&args, frame);
    cell_runner_call(runner, "window", buf_span(&args), &whole, 1, out, done, context);
}
