#include "queue/consumer/needs.h"

#include <string.h>

static bool uses_script_policy(const struct job *job) {
    return strcmp(job->policy, "script") == 0;
}

static bool uses_files(const struct job *job) {
    return job->packed_files.data;
}

static bool uses_tables(const struct job *job) {
    return job->has_tables;
}

static bool uses_live(const struct job *job) {
    return job->has_live;
}

static bool uses_checkpoints(const struct job *job) {
    return job->has_checkpoint || job->after[0];
}

static bool uses_placebo(const struct job *job) {
    return job->checks[CHECK_PLACEBO] || job->score.data;
}

/* What a job may use that some version of the worker lacks. A row here is all that it takes to keep such jobs
 * from those workers. The names are stored in Redis, so they never change, and they have no "," or "=". */
static const struct feature {
    const char *name;
    bool (*is_used)(const struct job *job);
} features[] = {
    {"script", uses_script_policy},
    {"files", uses_files},
    {"tables", uses_tables},
    {"append", NULL}, /* Only Redis knows that a frame was appended to, so bind_frames adds this one. */
    {"live", uses_live},
    {"checkpoints", uses_checkpoints},
    {"placebo", uses_placebo},
};

void needs_add(struct request *request, const struct job *job) {
    CLEANUP(buf_free) struct buf needs = {0};
    buf_add_str(&needs, job->policy);
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (job->limits.of[limit] > 0)
            buf_printf(&needs, ",%s=%.17g", limit_names[limit], job->limits.of[limit]);
    for (size_t i = 0; i < COUNT_OF(features); i++)
        if (features[i].is_used && features[i].is_used(job))
            buf_printf(&needs, ",%s", features[i].name);
    request_add(request, buf_span(&needs));
}

void needs_add_offered_features(struct request *request) {
    CLEANUP(buf_free) struct buf names = {0};
    for (size_t i = 0; i < COUNT_OF(features); i++)
        buf_printf(&names, "%s%s", i > 0 ? "," : "", features[i].name);
    request_add(request, buf_span(&names));
}

static int no_such_policy(struct wire_item offer, const char *name, struct error *err) {
    CLEANUP(buf_free) struct buf known = {0};
    for (struct wire_item key, policy; wire_next_pair(&offer.body, &key, &policy);)
        buf_printf(&known, "%s%.*s", known.len > 0 ? ", " : "", SPAN_ARGS(key.body));
    return fail(err, EINVAL, "there is no policy \"%s\"; the policies are: %s", name, buf_str(&known));
}

int needs_check(struct span offer, const struct job *job, struct error *err) {
    struct wire_item policies = wire_read(offer), policy = wire_get(policies, job->policy);
    if (policy.type != WIRE_MAP)
        return no_such_policy(policies, job->policy, err);
    struct limits most;
    int result = limits_parse(wire_get(policy, "limits"), &most, err);
    return result < 0 ? result : limits_within(&job->limits, &most, err);
}
