#include "queue/consumer/intake.h"

#include "base/log.h"
#include "queue/scripts.h"

#include <stdlib.h>

enum {
    FIRST_BATCH = 8,
    MOST_BATCH = 64,
    BATCH_BYTES = 1 << 20, /* A script that carries this much takes a few milliseconds. */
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

static bool may_admit(const struct intake *intake) {
    return !intake->core->draining && !intake->core->closing && intake->core->signed_in &&
           link_is_up(intake->admission.control->link);
}

static void resume(void *context) {
    struct intake *intake = context;
    intake->reading = false;
    intake_advance(intake);
}

static void pause_reading(struct intake *intake) {
    if (intake->link)
        timer_start(&intake->pause, intake->core->loop, RETRY_MS, resume, intake);
}

static void on_spilled(void *context, int result, const redisReply *answer, const char *why) {
    struct intake *intake = context;
    if (result < 0)
        core_log_error(intake->core, result, why);
    else
        intake_sweep(intake);
}

/* A full Redis refuses BLMOVE. Until it has room, each failed read has a script turn `in` into `triage`. */
static void spill(struct intake *intake) {
    if (!intake->redis_full)
        log_event(LOG_WARNING, "redis.full",
                  "Redis is out of memory and refuses new jobs; those that it holds will still run");
    intake->redis_full = true;
    struct request request = {0};
    script_begin(&request, "spill", intake->core->options.queue);
    link_send(intake->admission.control->link, &request, on_spilled, intake);
}

static void move_messages(struct intake *intake, size_t count);

static void on_admitted(void *context, const redisReply *backlog) {
    struct intake *intake = context;
    if (backlog)
        overtaking_advance(&intake->overtaking, backlog->integer);
    if (!backlog) {
        intake->sweep_due = true;
        pause_reading(intake);
    } else if (backlog->integer > 1 && may_admit(intake)) {
        move_messages(intake,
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

/* Admits the messages in calls of a bounded size. Only the last call runs `done`. */
static void admit_batch(struct intake *intake, struct buf *messages, size_t count, control_done *done) {
    size_t first = 0, bytes = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += messages[i].len;
        total += messages[i].len;
        if (i + 1 == count || bytes + messages[i + 1].len > BATCH_BYTES) {
            admit_messages(&intake->admission, FROM_TRIAGE, messages + first, i + 1 - first,
                           i + 1 == count ? done : NULL, intake);
            first = i + 1;
            bytes = 0;
        }
    }
    intake->batch = next_batch(intake->batch, total, count);
}

static void on_moved(void *context, int result, const redisReply *answer, const char *why) {
    struct intake *intake = context;
    struct span message = result == 0 ? answer_span(answer) : (struct span){0};
    if (message.len > JOB_MAX_BYTES || result == -ENOTCONN) {
        intake_sweep(intake);
    } else if (message.data) {
        struct buf copy = {0};
        buf_add_span(&copy, message);
        buf_add(&intake->moved, &copy, sizeof copy);
    }
    if (--intake->awaited > 0)
        return;

    if (result == -ENOSPC)
        spill(intake);
    else if (result < 0)
        core_log_error(intake->core, result, why);
    else
        intake->redis_full = false;

    if (moved_count(intake) > 0 && may_admit(intake))
        admit_batch(intake, moved_messages(intake), moved_count(intake), on_admitted);
    else if (result < 0)
        pause_reading(intake);
    else
        resume(intake);
    drop_moved(intake);
}

/* Moves `count` messages to `triage`. With a `count` of 0 it waits for one message. */
static void move_messages(struct intake *intake, size_t count) {
    intake->awaited = count ? count : 1;
    struct request request = {.block_ms = count ? 0 : BLOCK_S * 1000};
    request_add_str(&request, count ? "LMOVE" : "BLMOVE");
    request_add_key(&request, intake->core->options.queue, "in");
    request_add_key(&request, intake->core->options.queue, "triage");
    request_add_str(&request, "RIGHT");
    request_add_str(&request, "LEFT");
    if (count) {
        link_send_copies(intake->link, &request, count, on_moved, intake);
    } else {
        request_add_int(&request, BLOCK_S);
        link_send(intake->link, &request, on_moved, intake);
    }
}

static void on_swept(void *context, const redisReply *result) {
    struct intake *intake = context;
    intake->sweeping = false;
    intake->sweep_due = true;
}

static void on_triage_read(void *context, int result, const redisReply *answer, const char *why) {
    struct intake *intake = context;
    if (result < 0)
        core_log_error(intake->core, result, why);
    if (result < 0 || answer->elements == 0 || intake->oversized_count < 0 || !may_admit(intake)) {
        intake->sweeping = false;
        core_advance(intake->core);
        return;
    }
    redisReply *const *oldest = &answer->element[answer->elements - 1];
    if (oldest[0]->len > JOB_MAX_BYTES) {
        intake->batch = 1;
        admit_oversized(&intake->admission, answer_span(oldest[0]), intake->oversized_count, on_swept,
                        intake);
        return;
    }
    CLEANUP(free_pointer) struct buf *messages = xcalloc(answer->elements, sizeof *messages);
    size_t count = 0;
    do
        buf_add_span(&messages[count], answer_span(*(oldest - count)));
    while (++count < answer->elements && (*(oldest - count))->len <= JOB_MAX_BYTES);
    admit_batch(intake, messages, count, on_swept);
}

static void on_counter_read(void *context, int result, const redisReply *answer, const char *why) {
    struct intake *intake = context;
    intake->oversized_count = result < 0 ? -1 : answer_span(answer).data ? strtoll(answer->str, NULL, 10) : 0;
}

static void sweep(struct intake *intake) {
    intake->sweeping = true;
    intake->sweep_due = false;
    struct request request = {0};
    request_add_str(&request, "HGET");
    request_add_key(&request, intake->core->options.queue, "counters");
    request_add_str(&request, "oversized");
    link_send(intake->admission.control->link, &request, on_counter_read, intake);

    request_add_str(&request, "LRANGE");
    request_add_key(&request, intake->core->options.queue, "triage");
    request_add_int(&request, -(int64_t)intake->batch);
    request_add_int(&request, -1);
    link_send(intake->admission.control->link, &request, on_triage_read, intake);
}

void intake_sweep(struct intake *intake) {
    intake->sweep_due = true;
    core_advance(intake->core);
}

void intake_advance(struct intake *intake) {
    if (!may_admit(intake))
        return;
    if (intake->sweep_due && !intake->sweeping && !timer_running(&intake->core->retry))
        sweep(intake);
    if (!intake->reading && link_is_up(intake->link)) {
        intake->reading = true;
        move_messages(intake, 0);
    }
}

static void on_changed(void *context, const char *why) {
    struct intake *intake = context;
    core_advance(intake->core);
}

void intake_start(struct intake *intake, struct admission admission) {
    *intake = (struct intake){.core = admission.control->core, .admission = admission, .batch = FIRST_BATCH};
    overtaking_init(&intake->overtaking, &intake->admission);
    intake->link = core_new_link(intake->core, on_changed, intake);
}

void intake_stop(struct intake *intake) {
    struct link *link = intake->link;
    intake->link = NULL;
    if (link)
        link_free(link);
    overtaking_forget(&intake->overtaking);
    timer_stop(&intake->pause);
}
