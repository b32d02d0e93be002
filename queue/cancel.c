#include "queue/cancel.h"

#include "base/clock.h"
#include "queue/scripts.h"
#include "schemas/job.h"

#include <unistd.h>

enum {
    STOP_PATIENCE_MS =
        1000, /* A worker that has not stopped its job by then is taken to be frozen or dead. */
    STOP_POLL_US = 5000,
};

/* Returns once each of the named jobs has its reply, from its worker or else from Redis. */
static int await_stops(struct conn *conn, struct wire_item names, struct error *err) {
    CLEANUP(buf_free) struct buf answer = {0};
    int64_t deadline_ms = now_ms() + STOP_PATIENCE_MS;
    for (int64_t left = (int64_t)names.count; left > 0; left = wire_read(buf_span(&answer)).integer) {
        usleep(STOP_POLL_US);
        struct request request = {0};
        script_begin(&request, "stopping", conn_queue(conn));
        request_add_int(&request, now_ms() >= deadline_ms);
        struct wire_item name;
        for (struct span rest = names.body; wire_next(&rest, &name);)
            request_add(&request, name.body);
        int result = script_ask(conn, &request, &answer, err);
        if (result < 0)
            return result;
    }
    return 0;
}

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
        else
            request_add_str(&request, "");
        request_add_int(&request, 1);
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
    return await_stops(conn, wire_get(wire_read(buf_span(&answer)), "stopping"), err);
}
