#include "queue/consumer/local_job.h"

#include <stdlib.h>
#include <string.h>

const char *local_job_id(const struct local_job *job) {
    return strchr(job->name, ':') + 1;
}

void local_job_free(struct local_job *job) {
    job_free(&job->lease.job);
    free(job->lease.frame_ids);
    buf_free(&job->message);
    free(job->name);
    outcome_free(&job->outcome);
    packed_reply_free(&job->reply);
    free(job);
}

void local_jobs_remove(struct local_jobs *jobs, struct local_job *job) {
    TAILQ_REMOVE(jobs, job, entry);
    local_job_free(job);
}

void local_jobs_add_leases(const struct local_jobs *jobs, struct request *request) {
    const struct local_job *job;
    TAILQ_FOREACH(job, jobs, entry) {
        request_add_str(request, job->name);
        request_add_str(request, job->token);
    }
}

struct hash *frame_ids_parse(const char *ids, size_t count) {
    struct hash *parsed = xcalloc(count + 1, sizeof *parsed);
    for (size_t i = 0; parsed && i < count; i++) {
        size_t len = strcspn(ids, " ");
        if (!hash_parse(span_at(ids, len), &parsed[i]))
            free_pointer(&parsed);
        ids += len + (ids[len] == ' ');
    }
    return parsed;
}
