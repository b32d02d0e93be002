#include "queue/consumer/admission.h"

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "queue/consumer/needs.h"
#include "queue/consumer/parts.h"
#include "schemas/digest.h"
#include "schemas/job_files.h"

enum {
    GENERATED_ID_DIGITS = 20,
};

static const char *const dead_letter_modes[] = {
    [DEAD_LETTER_FAULTS] = "faults",
    [DEAD_LETTER_ALL] = "all",
    [DEAD_LETTER_NONE] = "none",
};

static void add_who(struct request *request, const struct job *job) {
    CLEANUP(buf_free) struct buf who = {0};
    reply_put_who(&who, job);
    request_add_str(request, job->answerable ? job->run : "");
    request_add_str(request, job->id);
    request_add_int(request, job->iteration);
    request_add(request, buf_span(&who));
    request_add(request, job->meta.data ? job->meta : span_of("\xc0"));
}

static void add_refs(struct request *request, const struct job *job) {
    CLEANUP(buf_free) struct buf refs = {0};
    for (size_t i = 0; i < job->frame_count; i++)
        buf_printf(&refs, "%s%.*s", i ? " " : "", SPAN_ARGS(job->frames[i].ref));
    /* Stored files are in the frame store, so the scripts keep them alive as they do the frames. */
    for (size_t i = job->frame_count; i < job_input_count(job); i++)
        buf_printf(&refs, "%s%s", i ? " " : "", job_stored_file(job, i)->id.text);
    request_add(request, buf_span(&refs));
}

static void add_problem(struct request *request, const struct job *job, bool parsed, const char *problem) {
    CLEANUP(buf_free) struct buf packed = {0};
    wire_put_str(&packed, problem);
    request_add(request, buf_span(&packed));
    if (parsed)
        log_event(LOG_INFO, "job.declined", "job %s is invalid unless another worker can run it: %s", job->id,
                  problem);
    else
        log_event(job->answerable ? LOG_INFO : LOG_WARNING, "job.invalid", "message %s%s: %s", job->id,
                  job->answerable ? "" : " names no reply key, and goes to the dead letters", problem);
}

static void add_chain(struct request *request, struct span message, const struct job *job) {
    CLEANUP(buf_free) struct buf chain = {0};
    if (job->checkpoint || job->after[0]) {
        wire_put_map(&chain, 2);
        wire_put_str(&chain, "checkpoint");
        wire_put_bool(&chain, job->checkpoint);
        wire_put_str(&chain, "names_policy");
        wire_put_bool(&chain, wire_get_str(wire_read(message), "policy").data);
    }
    request_add_str(request, job->after);
    request_add(request, buf_span(&chain));
}

/* Adds the values that `parsed_job` in admit.lua names, from the second on. `job` gets the id and the seed
 * that are chosen here. True where this worker can run it. */
static bool add_parsed(const struct core *core, struct request *request, struct span message,
                       struct job *job) {
    struct error err;
    bool oversized = message.len > JOB_MAX_BYTES;
    bool parsed = job_parse(message, job, &err) == 0;
    /* What a job with `after` needs is known only once its checkpoint has ended. */
    bool sound = parsed && (job->after[0] || needs_check(core->options.offer, job, &err) == 0);
    if (!job->id[0])
        random_hex(job->id, GENERATED_ID_DIGITS + 1);
    if (job->seed < 0) {
        uint32_t drawn;
        random_bytes(&drawn, sizeof drawn);
        job->seed = drawn;
    }
    struct hash digest = parsed ? digest_job(message)
                                : hash_of(span_at(message.data, oversized ? JOB_MAX_BYTES : message.len));

    request_add_int(request, (int64_t)message.len);
    if (sound)
        request_add_str(request, "");
    else
        add_problem(request, job, parsed, err.text);
    request_add_int(request, !parsed);
    add_who(request, job);
    request_add_str(request, digest.text);
    request_add_int(request, job->priority);
    request_add_int(request, job->seed);
    request_add_str(request, job->policy);
    request_add_int(request, job->ttl_s);
    request_add_str(request, dead_letter_modes[job->dead_letter]);
    add_refs(request, job);
    needs_add(request, job);
    add_chain(request, message, parsed ? job : &(struct job){0});
    if (parsed)
        parts_add(request, message);
    else
        request_add_str(request, "");
    return sound;
}

static struct control_call *begin_admit(struct control *control, enum message_source source) {
    struct control_call *call = control_begin(control, "admit", 0);
    request_add_str(&call->request, source == FROM_IN ? "in" : "triage");
    request_add_int(&call->request, core_knows_all_workers(control->core));
    return call;
}

void admit_messages(const struct admission *admission, enum message_source source, struct buf *messages,
                    size_t count, control_done *done, void *context) {
    const struct core *core = admission->control->core;
    bool none_waiting = !core->should_claim;
    struct control_call *call = begin_admit(admission->control, source);
    call->messages = xcalloc(count, sizeof *messages);
    call->message_count = count;
    CLEANUP(job_free) struct job job = {0};
    bool sound = false;
    for (size_t i = 0; i < count; i++) {
        job_free(&job);
        call->messages[i] = buf_take(&messages[i]);
        request_add(&call->request, buf_span(&call->messages[i]));
        sound = add_parsed(core, &call->request, buf_span(&call->messages[i]), &job);
    }
    control_send(call, done, context);
    if (count == 1 && sound && !job.after[0] && none_waiting && call->slots > 0)
        head_start_begin(admission->head_start, call, &job);
}

void admit_oversized(const struct admission *admission, struct span message, int64_t oversized_count,
                     control_done *done, void *context) {
    struct control_call *call = begin_admit(admission->control, FROM_TRIAGE);
    CLEANUP(job_free) struct job job = {0};
    request_add_int(&call->request, oversized_count);
    add_parsed(admission->control->core, &call->request, message, &job);
    control_send(call, done, context);
}
