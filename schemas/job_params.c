#include "schemas/job_params.h"

#include "schemas/digest.h"

enum {
    MOST_SHOWN_BYTES = 1024,
    DEPTH_IN_REPLY = 2,
};

/* In a reply, extension types stand for tables and the like, which is not what a sender meant by them. */
static bool has_extension(struct span packed) {
    for (struct wire_item item; wire_step(&packed, &item);)
        if (item.type == WIRE_EXT)
            return true;
    return false;
}

void job_params_put(struct buf *out, const struct job *job) {
    struct span params = job->params;
    if (!params.data)
        wire_put_map(out, 0);
    else if (params.len > MOST_SHOWN_BYTES || has_extension(params) ||
             wire_check(params, JOB_MAX_DEPTH - DEPTH_IN_REPLY, &(struct error){0}) < 0)
        wire_put_str(out, digest_value(params).text);
    else
        buf_add_span(out, params);
}
