/* What the files of the consumer share.
 *
 * It has four links, since a blocking command or a large transfer holds up all that is behind it:
 *
 *     control   admitting, claiming and finishing             claims.c, delivery.c
 *     intake    BLMOVE from `in`                              intake.c
 *     wake      BLPOP on this worker's own list               consumer.c
 *     lease     the heartbeat, which must never be late       heartbeat.c
 */
#pragma once

#include "queue/consumer.h"
#include "queue/redis/link.h"
#include "queue/scripts.h"
#include "queue/upload.h"
#include "schemas/reply_pack.h"

#include <sys/queue.h>

enum {
    BLOCK_S = 10,   /* a blocking command returns this often, so that a dead connection shows */
    RETRY_MS = 250, /* after Redis answered with an error */
};

enum held_state {
    HELD_RUNNING,  /* the worker has it */
    HELD_STORING,  /* a thread is uploading its large parts, and owns all from `outcome` on */
    HELD_UNSTORED, /* that failed, and waits for another try */
    HELD_UNSENT,   /* its finish or release waits for the control link */
    HELD_SENT,
};

/* A job from its claim until Redis has acknowledged its end. Its lease is renewed all that time. */
struct held {
    struct lease lease;
    struct consumer *consumer;
    TAILQ_ENTRY(held) entry;
    enum held_state state;
    struct buf message;
    char *name;
    char token[33];
    bool alone;
    bool released;

    struct outcome outcome;
    struct packed_reply reply;
    struct upload more;
    struct hash kept; /* "" for none */
    int store_result;
    struct error store_error;
};

struct call;

/* Given the script's own result, or NULL where the call failed, before its claims start. */
typedef void call_done(struct call *call, const redisReply *result);

/* One call of a script that includes lib/claims.lua. */
struct call {
    struct consumer *consumer;
    struct request request;
    char token[33];
    int slots; /* set aside for its claims */
    bool said_empty;

    call_done *done; /* may be NULL */
    struct held *held;
    struct buf *messages; /* those that it admits; a claim may refer to one by position */
    size_t message_count;
};

struct intake {
    struct link *link;
    struct timer pause;
    bool reading;
    bool sweeping;
    bool sweep_again;
    bool redis_full;
    size_t batch;      /* how many messages to ask for at once when `in` is deep */
    size_t awaited;    /* answers still to come in this batch */
    struct buf moved;  /* the batch so far, an array of struct buf */
    int64_t oversized; /* the counter of that name, as read just before a sweep */
};

struct heartbeat {
    struct link *link;
    struct timer timer;
    bool in_flight;
    bool again;
    bool connected;
    bool signed_in; /* the last heartbeat went through */
    bool ever_signed_in;
    bool triage_seen;
    int64_t reap_from_ms;
    int64_t dead_dropped;
    struct hash offer_digest;
};

/* The id that a frame's name last stood for. Names share these by hash. */
struct sighting {
    struct hash id;
    bool repeated; /* it did so the time before too, unlike a name that each iteration keeps anew */
};

struct head_start {
    struct held *held; /* prepared, but not claimed, so in no list */
    struct call *call; /* that admits it */
    struct sighting sightings[256];
};

struct consumer {
    struct loop *loop;
    struct consumer_options options; /* its queue, worker and offer are our own copies */
    struct consumer_state state;
    struct link *control;
    struct link *wake;
    struct timer wake_pause;
    struct intake intake;
    struct heartbeat heartbeat;
    struct head_start head_start;
    struct timer advance;
    struct timer retry;

    TAILQ_HEAD(, held) held;
    int reserved; /* slots set aside for calls in flight */
    int calls;    /* in flight */
    char token_stem[17];
    uint64_t tokens;
    bool claiming;
    bool hungry;     /* jobs may be waiting that Redis will not wake us for */
    bool passing_on; /* we were woken, so we must claim even with no slot free: that wakes another */
    bool synced;     /* Redis holds no lease for us that we do not know of */
    bool draining;
    bool closing;
    char *last_problem;
    int64_t last_problem_ms;
};

/* consumer.c */
struct link *consumer_link(struct consumer *consumer, void (*changed)(void *context, const char *why));
/* Does what the state now calls for, at the end of this turn of the loop. */
void consumer_advance(struct consumer *consumer);
void consumer_retry_later(struct consumer *consumer);
/* Logs an error that Redis answered with, but not the same one over and over. */
void consumer_complain(struct consumer *consumer, int result, const char *why);

/* claims.c */
struct call *call_begin(struct consumer *consumer, const char *script, struct held *ending);
void call_send(struct call *call);
void claims_advance(struct consumer *consumer);
void held_add_all(const struct consumer *consumer, struct request *request); /* each one's name and token */
/* A claim's ids, which have spaces between, as an array to be freed. NULL where there are not that many. */
struct hash *frame_ids_parse(const char *ids, size_t count);
void held_free(struct held *held);
void held_discard(struct held *held); /* one that is in no list */

/* delivery.c */
void delivery_retry(struct consumer *consumer);

/* intake.c */
void intake_start(struct consumer *consumer);
void intake_advance(struct consumer *consumer);
void intake_sweep(struct consumer *consumer);
void intake_stop(struct consumer *consumer);

/* admission.c: sends messages from `triage` to be admitted, and takes their bytes. */
void admit_messages(struct consumer *consumer, struct buf *messages, size_t count, call_done *done);
/* The same for one past the size limit, which a sweep has just found to be the oldest. */
void admit_oversized(struct consumer *consumer, struct span message, call_done *done);

/* head_start.c: has the worker prepare the one job that `call` admits, if it can. It may take `job`. */
void head_start_offer(struct call *call, struct job *job);
/* `frame_ids` are those of the claim on that job, or NULL where there is none. Gives the prepared job if it
 * is the one claimed, and otherwise abandons it. */
struct held *head_start_settle(struct call *call, const char *frame_ids);
void head_start_abandon(struct consumer *consumer);
void head_start_learn(struct consumer *consumer, const struct lease *lease);

/* heartbeat.c */
void heartbeat_start(struct consumer *consumer);
void heartbeat_now(struct consumer *consumer);

/* server_check.c: logs the settings of Redis that put the queue's promise at risk. */
void server_check(struct link *link);

/* Whether it is time to sign off. */
static inline bool consumer_is_done(const struct consumer *consumer) {
    return consumer->draining && TAILQ_EMPTY(&consumer->held) && consumer->calls == 0 &&
           (consumer->synced || !link_is_up(consumer->control));
}
