#include "queue/consumer/control.h"

#include "base/io.h"
#include "queue/scripts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* What `fill_slots` in lib/claims.lua gives. */
enum answer_field {
    ANSWER_RESULT,
    ANSWER_CLAIMS,
    ANSWER_ASK_AGAIN_MS,
    ANSWER_AHEAD,
    ANSWER_HAS_NEWCOMER,
};

void control_init(struct control *control, struct core *core, void (*changed)(void *context, const char *why),
                  void *context) {
    *control = (struct control){.core = core, .link = core_new_link(core, changed, context), .synced = true};
    random_hex(control->token_stem, sizeof control->token_stem);
}

int control_free_slots(const struct control *control) {
    const struct core *core = control->core;
    if (!core_wants_jobs(core) || !control->synced || !core->signed_in)
        return 0;
    int slots = core->options.slots - control->reserved;
    const struct local_job *job;
    TAILQ_FOREACH(job, &core->jobs, entry) {
        if (job->runs_alone && job->state != LOCAL_END_SENT)
            return 0;
        /* Results that wait for their upload count too, or a slow Redis would let them pile up. */
        slots -= job->state != LOCAL_END_SENT && job->state != LOCAL_AHEAD && job->state != LOCAL_HELD;
    }
    return slots > 0 ? slots : 0;
}

static bool is_empty(const struct control *control, size_t ending) {
    size_t count = 0;
    const struct local_job *job;
    TAILQ_FOREACH(job, &control->core->jobs, entry) {
        count++;
    }
    return control->reserved == 0 && count == ending;
}

struct control_call *control_begin(struct control *control, const char *script, size_t ending) {
    struct core *core = control->core;
    struct control_call *call = xmalloc(sizeof *call);
    *call = (struct control_call){.control = control, .slots = control_free_slots(control)};
    call->said_empty = call->slots > 0 && is_empty(control, ending);
    snprintf(call->token, sizeof call->token, "%s%" PRIx64, control->token_stem, ++control->tokens);
    control->reserved += call->slots;
    control->calls++;
    if (call->slots > 0)
        core->should_claim = control->wake_unspent = false;

    struct request *request = &call->request;
    script_begin(request, script, core->options.queue);
    request_add_str(request, core->options.worker);
    request_add_str(request, call->token);
    request_add_int(request, core->options.lease_ms);
    request_add_int(request, core->options.dead_letter_cap);
    request_add_int(request, call->slots);
    request_add_int(request, call->said_empty);
    return call;
}

static void take_failure(struct control_call *call, int result, const char *why) {
    struct control *control = call->control;
    control->reserved -= call->slots;
    /* The script may have run, and granted leases that this worker will never hear of. */
    control->synced &= call->slots == 0;
    control->core->should_claim = true;
    core_log_error(control->core, result, why);
    core_retry_later(control->core);
    control->on_claims(control->context, call, NULL, NULL);
    if (call->done)
        call->done(call->context, NULL);
}

static void take_answer(struct control_call *call, redisReply *const *answer) {
    struct control *control = call->control;
    const redisReply *claims = answer[ANSWER_CLAIMS];
    int unfilled = call->slots - (int)claims->elements;
    call->has_newcomer = answer[ANSWER_HAS_NEWCOMER]->integer;
    if (call->done)
        call->done(call->context, answer[ANSWER_RESULT]);
    /* Redis lists this worker as idle, and so will wake it, only if a slot stayed unfilled. */
    control->core->should_claim |= call->slots > 0 && unfilled == 0;
    control->reserved -= unfilled;
    control->on_claims(control->context, call, claims, answer[ANSWER_AHEAD]);
    /* A last try may be waiting for a worker that is empty. */
    control->core->should_claim |= !call->said_empty && is_empty(control, 0);
}

static void on_unparking(void *context) {
    struct control *control = context;
    control->core->should_claim = true;
    core_advance(control->core);
}

static void on_answer(void *context, int result, const redisReply *answer, const char *why) {
    struct control_call *call = context;
    call->control->calls--;
    if (result < 0)
        take_failure(call, result, why);
    else
        take_answer(call, answer->element);
    if (result == 0 && answer->element[ANSWER_ASK_AGAIN_MS]->integer > 0)
        timer_start(&call->control->unparking, call->control->core->loop,
                    answer->element[ANSWER_ASK_AGAIN_MS]->integer, on_unparking, call->control);
    core_advance(call->control->core);
    for (size_t i = 0; i < call->message_count; i++)
        buf_free(&call->messages[i]);
    free(call->messages);
    free(call);
}

void control_send(struct control_call *call, control_done *done, void *context) {
    call->done = done;
    call->context = context;
    link_send(call->control->link, &call->request, on_answer, call);
}

bool control_is_drained(const struct control *control) {
    return control->core->draining && TAILQ_EMPTY(&control->core->jobs) && control->calls == 0 &&
           (control->synced || !link_is_up(control->link));
}
