#include "queue/cancel.h"

#include "queue/scripts.h"
#include "schemas/job.h"

int cancel_jobs(struct conn *conn, const char *run, const char *id, struct cancel_report *ret,
                struct error *err) {
    if (!job_name_is_valid(span_of(run)))
        return fail(err, EINVAL, "a run's name is " JOB_NAME_RULE ", not \"%s\"", run);
    if (id && !job_name_is_valid(span_of(id)))
        return fail(err, EINVAL, "a job's id is " JOB_NAME_RULE ", not \"%s\"", id);

    CLEANUP(buf_free) struct buf answer = {0};
    struct cancel_report report = {0};
    struct wire_item resume = {0};
    do {
        struct request request = {0};
        script_begin(&request, "cancel", conn_queue(conn));
        request_add_str(&request, run);
        request_add_str(&request, id ? id : "");
        if (resume.type == WIRE_INT)
            request_add_int(&request, resume.integer);
        int result = script_ask(conn, &request, &answer, err);
        if (result < 0)
            return result;
        struct wire_item step = wire_read(buf_span(&answer));
        report.cancelled += wire_get(step, "cancelled").integer;
        report.unread += wire_get(step, "unread").integer;
        report.ended = wire_get(step, "ended").integer;
        resume = wire_get(step, "resume");
    } while (resume.type == WIRE_INT);
    *ret = report;
    return 0;
}
