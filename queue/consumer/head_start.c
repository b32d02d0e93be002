/* An idle worker all but knows that Redis will grant it the message that it has just sent for admission. So
 * it has the job prepared meanwhile. None of the job's code runs before the claim, and a wrong guess costs
 * only a spare cell. */
#include "queue/consumer/parts.h"

#include <stdlib.h>
#include <string.h>

static struct sighting *sighting_of(struct consumer *consumer, struct span ref) {
    size_t place = 0;
    for (size_t i = 0; i < ref.len; i++)
        place = place * 31 + ref.data[i];
    return &consumer->head_start.sightings[place % COUNT_OF(consumer->head_start.sightings)];
}

static bool same_hash(const struct hash *a, const struct hash *b) {
    return strcmp(a->text, b->text) == 0;
}

void head_start_learn(struct consumer *consumer, const struct lease *lease) {
    for (size_t i = 0; i < lease->job.frame_count; i++) {
        struct sighting *sighting = sighting_of(consumer, lease->job.frames[i].ref);
        *sighting = (struct sighting){lease->frame_ids[i], same_hash(&sighting->id, &lease->frame_ids[i])};
    }
}

static bool guess_frame_ids(struct consumer *consumer, struct lease *lease) {
    lease->frame_ids = xcalloc(lease->job.frame_count + 1, sizeof *lease->frame_ids);
    for (size_t i = 0; i < lease->job.frame_count; i++) {
        struct span ref = lease->job.frames[i].ref;
        if (hash_parse(ref, &lease->frame_ids[i]))
            continue;
        const struct sighting *sighting = sighting_of(consumer, ref);
        if (!sighting->repeated)
            return false;
        lease->frame_ids[i] = sighting->id;
    }
    return true;
}

void head_start_offer(struct call *call, struct job *job) {
    struct consumer *consumer = call->consumer;
    if (consumer->head_start.held)
        return;
    struct held *held = xmalloc(sizeof *held);
    *held = (struct held){.lease.job = *job, .consumer = consumer};
    *job = (struct job){0};
    if (guess_frame_ids(consumer, &held->lease) &&
        consumer->options.prepare(consumer->options.context, &held->lease)) {
        consumer->head_start.held = held;
        consumer->head_start.call = call;
    } else {
        held_discard(held);
    }
}

static bool guessed_right(const struct lease *lease, const char *frame_ids) {
    size_t count = lease->job.frame_count;
    CLEANUP(free_pointer) struct hash *claimed = frame_ids_parse(frame_ids, count);
    return claimed && memcmp(claimed, lease->frame_ids, count * sizeof *claimed) == 0;
}

static struct held *take(struct head_start *head_start) {
    struct held *held = head_start->held;
    head_start->held = NULL;
    head_start->call = NULL;
    return held;
}

void head_start_abandon(struct consumer *consumer) {
    struct held *held = take(&consumer->head_start);
    if (!held)
        return;
    consumer->options.abandon(consumer->options.context, &held->lease);
    held_discard(held);
}

struct held *head_start_settle(struct call *call, const char *frame_ids) {
    struct head_start *head_start = &call->consumer->head_start;
    if (head_start->call != call)
        return NULL;
    if (frame_ids && guessed_right(&head_start->held->lease, frame_ids))
        return take(head_start);
    head_start_abandon(call->consumer);
    return NULL;
}
