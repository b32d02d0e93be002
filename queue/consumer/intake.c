/* Reading new messages. Each moves from `in` to `triage`, and leaves that only by being admitted. So whatever
 * goes wrong here, a message is simply let go: a sweep of `triage`, by any worker, finds it again. */
#include "queue/consumer/parts.h"

#include "base/log.h"

#include <stdlib.h>

enum {
    FIRST_BATCH = 8,
    MOST_BATCH = 64,
    BATCH_BYTES = 1 << 20, /* what one script should carry, to stay within a few milliseconds */
};

static size_t moved_count(const struct intake *intake) {
    return intake->moved.len / sizeof(struct buf);
}

static struct buf *moved_messages(const struct intake *intake) {
    return (struct buf *)intake->moved.data;
}

static void drop_moved(struct intake *intake) {
    for (size_t i = 0; i < moved_count(intake); i++)
        buf_free(&moved_messages(intake)[i]);
    buf_free(&intake->moved);
}

static bool is_open(const struct consumer *consumer) {
    return !consumer->draining && !consumer->closing && consumer->heartbeat.signed_in &&
           link_is_up(consumer->control);
}

static void resume(void *context) {
    struct consumer *consumer = context;
    consumer->intake.reading = false;
    intake_advance(consumer);
}

static void pause_reading(struct consumer *consumer) {
    if (consumer->intake.link)
        timer_start(&consumer->intake.pause, consumer->loop, RETRY_MS, resume, consumer);
}

static void on_spilt(void *context, int result, const redisReply *answer, const char *why) {
    if (result < 0)
        consumer_complain(context, result, why);
    else
        intake_sweep(context);
}

/* A full Redis refuses to move a message, or even to wait for one, so until it has room we look now and then.
 */
static void spill(struct consumer *consumer) {
    if (!consumer->intake.redis_full)
        log_event(LOG_WARNING, "redis.full",
                  "Redis is out of memory and refuses new jobs; those that it holds will still run");
    consumer->intake.redis_full = true;
    struct request request = {0};
    script_begin(&request, "spill", consumer->options.queue);
    link_send(consumer->control, &request, on_spilt, consumer);
}

static void move_messages(struct consumer *consumer, size_t count);

static void on_admitted(struct call *call, const redisReply *backlog) {
    struct consumer *consumer = call->consumer;
    struct intake *intake = &consumer->intake;
    if (!backlog) {
        intake->sweep_again = true;
        pause_reading(consumer);
    } else if (backlog->integer > 1 && is_open(consumer)) {
        move_messages(consumer,
                      (size_t)backlog->integer < intake->batch ? (size_t)backlog->integer : intake->batch);
    } else {
        intake->batch = FIRST_BATCH;
        intake->reading = false;
    }
}

/* Sizes are unknown until the messages are here, so the batch grows only while they stay small. */
static size_t next_batch(size_t batch, size_t bytes, size_t count) {
    size_t fitting = BATCH_BYTES / (bytes / count + 1) + 1;
    batch = 4 * batch < MOST_BATCH ? 4 * batch : MOST_BATCH;
    return fitting < batch ? fitting : batch;
}

/* Admits the messages in calls of a bounded size. `done` hears of the last. */
static void admit_batch(struct consumer *consumer, struct buf *messages, size_t count, call_done *done) {
    size_t first = 0, bytes = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += messages[i].len;
        total += messages[i].len;
        if (i + 1 == count || bytes + messages[i + 1].len > BATCH_BYTES) {
            admit_messages(consumer, messages + first, i + 1 - first, i + 1 == count ? done : NULL);
            first = i + 1;
            bytes = 0;
        }
    }
    consumer->intake.batch = next_batch(consumer->intake.batch, total, count);
}

static void on_moved(void *context, int result, const redisReply *answer, const char *why) {
    struct consumer *consumer = context;
    struct intake *intake = &consumer->intake;
    struct span message = result == 0 ? answer_span(answer) : (struct span){0};
    if (message.len > JOB_MAX_BYTES || result == -ENOTCONN) {
        intake_sweep(consumer);
    } else if (message.data) {
        struct buf copy = {0};
        buf_add_span(&copy, message);
        buf_add(&intake->moved, &copy, sizeof copy);
    }
    if (--intake->awaited > 0)
        return;

    if (result == -ENOSPC)
        spill(consumer);
    else if (result < 0)
        consumer_complain(consumer, result, why);
    else
        intake->redis_full = false;

    if (moved_count(intake) > 0 && is_open(consumer))
        admit_batch(consumer, moved_messages(intake), moved_count(intake), on_admitted);
    else if (result < 0)
        pause_reading(consumer);
    else
        resume(consumer);
    drop_moved(intake);
}

/* With a `count` of 0, waits for one. */
static void move_messages(struct consumer *consumer, size_t count) {
    struct intake *intake = &consumer->intake;
    intake->awaited = count ? count : 1;
    for (size_t i = 0; i < intake->awaited; i++) {
        struct request request = {.block_ms = count ? 0 : BLOCK_S * 1000};
        request_add_str(&request, count ? "LMOVE" : "BLMOVE");
        request_add_key(&request, consumer->options.queue, "in");
        request_add_key(&request, consumer->options.queue, "triage");
        request_add_str(&request, "RIGHT");
        request_add_str(&request, "LEFT");
        if (!count)
            request_add_int(&request, BLOCK_S);
        link_send(intake->link, &request, on_moved, consumer);
    }
}

static void on_swept(struct call *call, const redisReply *result) {
    call->consumer->intake.sweeping = false;
    call->consumer->intake.sweep_again = true;
}

static void on_triage_read(void *context, int result, const redisReply *answer, const char *why) {
    struct consumer *consumer = context;
    if (result < 0)
        consumer_complain(consumer, result, why);
    if (result < 0 || answer->elements == 0 || consumer->intake.oversized < 0 || !is_open(consumer)) {
        consumer->intake.sweeping = false;
        consumer_advance(consumer);
        return;
    }
    redisReply *const *oldest = &answer->element[answer->elements - 1];
    if (oldest[0]->len > JOB_MAX_BYTES) {
        consumer->intake.batch = 1;
        admit_oversized(consumer, answer_span(oldest[0]), on_swept);
        return;
    }
    CLEANUP(free_pointer) struct buf *messages = xcalloc(answer->elements, sizeof *messages);
    size_t count = 0;
    do
        buf_add_span(&messages[count], answer_span(*(oldest - count)));
    while (++count < answer->elements && (*(oldest - count))->len <= JOB_MAX_BYTES);
    admit_batch(consumer, messages, count, on_swept);
}

static void on_counter_read(void *context, int result, const redisReply *answer, const char *why) {
    struct consumer *consumer = context;
    consumer->intake.oversized = result < 0                 ? -1
                                 : answer_span(answer).data ? strtoll(answer->str, NULL, 10)
                                                            : 0;
}

static void sweep(struct consumer *consumer) {
    consumer->intake.sweeping = true;
    consumer->intake.sweep_again = false;
    struct request request = {0};
    request_add_str(&request, "HGET");
    request_add_key(&request, consumer->options.queue, "counters");
    request_add_str(&request, "oversized");
    link_send(consumer->control, &request, on_counter_read, consumer);

    request_add_str(&request, "LRANGE");
    request_add_key(&request, consumer->options.queue, "triage");
    request_add_int(&request, -(int64_t)consumer->intake.batch);
    request_add_int(&request, -1);
    link_send(consumer->control, &request, on_triage_read, consumer);
}

void intake_sweep(struct consumer *consumer) {
    consumer->intake.sweep_again = true;
    consumer_advance(consumer);
}

void intake_advance(struct consumer *consumer) {
    struct intake *intake = &consumer->intake;
    if (!is_open(consumer))
        return;
    if (intake->sweep_again && !intake->sweeping && !timer_running(&consumer->retry))
        sweep(consumer);
    if (!intake->reading && link_is_up(intake->link)) {
        intake->reading = true;
        move_messages(consumer, 0);
    }
}

static void on_changed(void *context, const char *why) {
    consumer_advance(context);
}

void intake_start(struct consumer *consumer) {
    consumer->intake.batch = FIRST_BATCH;
    consumer->intake.link = consumer_link(consumer, on_changed);
}

void intake_stop(struct consumer *consumer) {
    struct link *link = consumer->intake.link;
    consumer->intake.link = NULL;
    if (link)
        link_free(link);
    timer_stop(&consumer->intake.pause);
}
