/* Puts the consumer together. Each part uses only those above it:
 *
 *     needs        what a job needs of a worker
 *     parts        cutting a message up for its record
 *     local_job    a job in this worker's hands
 *     ending       what Redis is told about a job's end
 *     core         the options, the list of jobs, and the timers that all parts share
 *     ancestry_fetch  reading the records that a job builds on
 *     control      calls that admit, claim and end jobs                    has a link
 *     delivery     finishing and requeueing
 *     batches      running jobs that were claimed ahead, and holding their replies
 *     head_start   preparing a job before its claim
 *     claims       asking for jobs, and starting them
 *     admission    parsing messages
 *     overtaking   admitting urgent messages ahead of a long line
 *     intake       BLMOVE from `in`, and sweeps of `triage`                has a link
 *     heartbeat    leases, which must never be renewed late                has a link
 *     wake         BLPOP on this worker's own list                         has a link
 *
 * There are four links because a blocking command or a large transfer holds up all that is behind it. */
#include "queue/consumer.h"

#include "base/text.h"
#include "queue/consumer/ancestry_fetch.h"
#include "queue/consumer/claims.h"
#include "queue/consumer/delivery.h"
#include "queue/consumer/wake.h"
#include "queue/scripts.h"

#include <stdlib.h>
#include <string.h>

enum {
    LIVE_PIECE_BYTES = 1024, /* live.lua caps the count of pieces, so this caps the size of the stream. */
};

struct consumer {
    struct core core;
    struct control control;
    struct batches batches;
    struct head_start head_start;
    struct claims claims;
    struct intake intake;
    struct heartbeat heartbeat;
    struct wake wake;
};

static void on_advance(void *context) {
    struct consumer *consumer = context;
    if (consumer->core.draining) {
        intake_stop(&consumer->intake);
        head_start_abandon(&consumer->head_start);
    }
    batches_advance(&consumer->batches);
    claims_advance(&consumer->control);
    intake_advance(&consumer->intake);
    if (control_is_drained(&consumer->control))
        heartbeat_now(&consumer->heartbeat);
}

static void on_retry(void *context) {
    struct consumer *consumer = context;
    delivery_retry(&consumer->control);
    core_advance(&consumer->core);
}

static void on_control_changed(void *context, const char *why) {
    struct consumer *consumer = context;
    if (!why) {
        timer_stop(&consumer->core.retry);
        consumer->core.should_claim = true;
        intake_sweep(&consumer->intake);
        delivery_retry(&consumer->control);
    }
    core_advance(&consumer->core);
}

/* The other links may be waiting on a server that is gone, and would be slow to find that out. */
static void on_heartbeat_lost(void *context, const char *why) {
    struct consumer *consumer = context;
    struct link *links[] = {consumer->control.link, consumer->wake.link, consumer->intake.link};
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (links[i] && link_is_up(links[i]))
            link_reset(links[i], why);
}

struct consumer *consumer_new(struct loop *loop, const struct consumer_options *options) {
    struct consumer *consumer = xcalloc(1, sizeof *consumer);
    core_init(&consumer->core, loop, options);
    consumer->core.on_advance = on_advance;
    consumer->core.on_retry = on_retry;
    consumer->core.context = consumer;
    consumer->batches.control = &consumer->control;
    consumer->head_start.core = &consumer->core;
    consumer->claims = (struct claims){&consumer->head_start, &consumer->batches};

    control_init(&consumer->control, &consumer->core, on_control_changed, consumer);
    consumer->control.on_claims = claims_start;
    consumer->control.context = &consumer->claims;
    wake_start(&consumer->wake, &consumer->control, &consumer->heartbeat);
    intake_start(&consumer->intake, (struct admission){&consumer->control, &consumer->head_start});
    heartbeat_start(&consumer->heartbeat, &consumer->intake, &consumer->batches, on_heartbeat_lost);
    return consumer;
}

void consumer_claim_jobs(struct consumer *consumer, bool claim) {
    if (consumer->core.claiming == claim)
        return;
    consumer->core.claiming = consumer->core.should_claim = claim;
    core_advance(&consumer->core);
    heartbeat_now(&consumer->heartbeat);
}

void consumer_finish(struct consumer *consumer, struct lease *lease, struct outcome *outcome) {
    batches_finish(&consumer->batches, (struct local_job *)lease, outcome);
}

/* It uses the control link, so that the text is there before the job's end. */
bool consumer_publish(struct consumer *consumer, struct lease *lease, const char *stream, size_t offset,
                      struct span text) {
    const struct local_job *job = (struct local_job *)lease;
    if (!link_is_up(consumer->control.link))
        return false;
    struct request request = {0};
    script_begin(&request, "live", consumer->core.options.queue);
    request_add_str(&request, job->name);
    request_add_str(&request, job->token);
    for (size_t done = 0; done < text.len;) {
        struct span piece = text_cut(span_at(text.data + done, text.len - done), LIVE_PIECE_BYTES);
        request_add_str(&request, stream);
        request_add_int(&request, (int64_t)(offset + done));
        request_add(&request, piece);
        done += piece.len;
    }
    link_send(consumer->control.link, &request, NULL, NULL);
    return true;
}

void consumer_requeue(struct consumer *consumer, struct lease *lease) {
    batches_requeue(&consumer->batches, (struct local_job *)lease);
}

struct ancestry_fetch *consumer_fetch_ancestry(struct consumer *consumer, const struct lease *lease,
                                               bool with_kept_frames, ancestry_callback *done,
                                               void *context) {
    return ancestry_fetch_start(&consumer->core, (const struct local_job *)lease, with_kept_frames, done,
                                context);
}

void consumer_cancel_fetch(struct ancestry_fetch *fetch) {
    ancestry_fetch_cancel(fetch);
}

void consumer_note_checkpoint(struct consumer *consumer, const char *key, bool in_memory) {
    /* The finish of the job that made the checkpoint may be waiting for an upload, and would undo this note.
     */
    struct local_job *job;
    TAILQ_FOREACH(job, &consumer->core.jobs, entry) {
        if (strcmp(job->lease.key, key) == 0)
            job->checkpoint_evicted = !in_memory;
    }
    struct request request = {0};
    script_begin(&request, "holding", consumer->core.options.queue);
    request_add_str(&request, consumer->core.options.worker);
    request_add_str(&request, key);
    request_add_int(&request, in_memory);
    link_send(consumer->control.link, &request, NULL, NULL);
}

void consumer_drain(struct consumer *consumer) {
    consumer->core.draining = true;
    core_advance(&consumer->core);
    heartbeat_now(&consumer->heartbeat);
}

struct consumer_state consumer_state(const struct consumer *consumer) {
    struct consumer_state state = consumer->heartbeat.state;
    state.connected = consumer->core.signed_in && link_is_up(consumer->control.link);
    const struct local_job *job;
    TAILQ_FOREACH(job, &consumer->core.jobs, entry) {
        state.undelivered += job->state >= LOCAL_HELD;
    }
    return state;
}

void consumer_free(struct consumer *consumer) {
    if (!consumer)
        return;
    consumer->core.closing = true;
    intake_stop(&consumer->intake);
    heartbeat_stop(&consumer->heartbeat);
    wake_stop(&consumer->wake);
    link_free(consumer->control.link);
    timer_stop(&consumer->control.unparking);
    timer_stop(&consumer->batches.overdue);
    core_free(&consumer->core);
    free(consumer);
}
