#include "queue/consumer/head_start.h"

#include <stdlib.h>
#include <string.h>

static struct known_frame *known_frame_of(struct head_start *head_start, struct span ref) {
    size_t place = 0;
    for (size_t i = 0; i < ref.len; i++)
        place = place * 31 + ref.data[i];
    return &head_start->known_frames[place % COUNT_OF(head_start->known_frames)];
}

static bool same_hash(const struct hash *a, const struct hash *b) {
    return strcmp(a->text, b->text) == 0;
}

void head_start_learn(struct head_start *head_start, const struct lease *lease) {
    for (size_t i = 0; i < lease->job.frame_count; i++) {
        struct known_frame *known = known_frame_of(head_start, lease->job.frames[i].ref);
        *known = (struct known_frame){lease->frame_ids[i], same_hash(&known->id, &lease->frame_ids[i])};
    }
}

static bool guess_frame_ids(struct head_start *head_start, struct lease *lease) {
    lease->frame_ids = xcalloc(lease->job.frame_count + 1, sizeof *lease->frame_ids);
    for (size_t i = 0; i < lease->job.frame_count; i++) {
        struct span ref = lease->job.frames[i].ref;
        if (hash_parse(ref, &lease->frame_ids[i]))
            continue;
        const struct known_frame *known = known_frame_of(head_start, ref);
        if (!known->repeated)
            return false;
        lease->frame_ids[i] = known->id;
    }
    return true;
}

void head_start_begin(struct head_start *head_start, const struct control_call *call, struct job *job) {
    const struct consumer_options *options = &head_start->core->options;
    if (head_start->job)
        return;
    struct local_job *prepared = xmalloc(sizeof *prepared);
    *prepared = (struct local_job){.lease.job = *job, .state = LOCAL_PREPARED};
    *job = (struct job){0};
    if (guess_frame_ids(head_start, &prepared->lease) &&
        options->prepare(options->context, &prepared->lease)) {
        head_start->job = prepared;
        head_start->call = call;
    } else {
        local_job_free(prepared);
    }
}

static bool guessed_right(const struct lease *lease, const char *frame_ids) {
    size_t count = lease->job.frame_count;
    CLEANUP(free_pointer) struct hash *claimed = frame_ids_parse(frame_ids, count);
    return claimed && memcmp(claimed, lease->frame_ids, count * sizeof *claimed) == 0;
}

static struct local_job *take(struct head_start *head_start) {
    struct local_job *prepared = head_start->job;
    head_start->job = NULL;
    head_start->call = NULL;
    return prepared;
}

void head_start_abandon(struct head_start *head_start) {
    struct local_job *prepared = take(head_start);
    if (!prepared)
        return;
    head_start->core->options.abandon(head_start->core->options.context, &prepared->lease);
    local_job_free(prepared);
}

struct local_job *head_start_end(struct head_start *head_start, const struct control_call *call,
                                 const char *frame_ids) {
    if (head_start->call != call)
        return NULL;
    if (frame_ids && guessed_right(&head_start->job->lease, frame_ids))
        return take(head_start);
    head_start_abandon(head_start);
    return NULL;
}
