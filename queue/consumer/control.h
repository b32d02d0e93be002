/* The control link, on which jobs are admitted, claimed and ended. Each call on it also asks for jobs for the
 * free slots, so that a claim costs no round trip of its own. */
#pragma once

#include "queue/consumer/core.h"

struct control_call;

struct control {
    struct core *core;
    struct link *link;

    /* Is given the claims that a call brought, which may be none, and the jobs claimed ahead to follow the
     * first. Both are NULL where the call failed. It must take one off `reserved` for each of `claims`. */
    void (*on_claims)(void *context, struct control_call *call, const redisReply *claims,
                      const redisReply *ahead);
    void *context;

    int calls;              /* How many calls await their answers. */
    int reserved;           /* How many slots are set aside for the claims of those calls. */
    bool synced;            /* Redis has no lease for this worker that the worker does not know of. */
    bool wake_unspent;      /* This worker was woken and has not asked for jobs since. */
    struct timer unparking; /* It fires when a job that was left to another worker may be claimed. */
    char token_stem[17];
    uint64_t tokens;
};

/* Is given the script's own result, or NULL where the call failed. It runs before the call's claims start. */
typedef void control_done(void *context, const redisReply *result);

/* One call of a script that includes lib/claims.lua. */
struct control_call {
    struct control *control;
    struct request request;
    char token[TOKEN_SIZE]; /* The token of every lease that this call makes. */
    int slots;              /* How many jobs it asks for. */
    bool said_empty;        /* It told Redis that the worker has no other job. */
    bool has_newcomer;      /* It admitted a job that should not wait for a batch to end. */

    struct buf *messages; /* The messages that it admits. A claim may refer to one by its position. */
    size_t message_count;
    control_done *done;
    void *context;
};

/* `changed` hears of the link as in `struct link_options`. The caller sets `on_claims` afterwards. */
void control_init(struct control *control, struct core *core, void (*changed)(void *context, const char *why),
                  void *context);

int control_free_slots(const struct control *control);

/* Starts a call, to which the caller adds the script's own arguments. `ending` is how many jobs it finishes
 * or requeues. */
struct control_call *control_begin(struct control *control, const char *script, size_t ending);

/* `done` may be NULL. The call is freed after its answer. */
void control_send(struct control_call *call, control_done *done, void *context);

/* Whether a draining worker has nothing left to tell Redis, and so may sign off. */
bool control_is_drained(const struct control *control);
