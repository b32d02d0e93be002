#include "queue/consumer/batches.h"

#include "queue/consumer/delivery.h"
#include "queue/consumer/ending.h"

enum {
    /* No reply is held for longer than this, and no job is kept from other workers for longer. */
    LONGEST_MS = 100,
    /* Putting jobs back costs more than a batch saves, so a batch is sized to end well before that. */
    PLANNED_MS = 70,
    /* One short job says little about the next, so a batch is at most this many times the last. */
    GROWTH = 8,
};

static struct job_group members(const struct batches *batches, uint64_t batch, enum local_state state) {
    struct job_group group = {0};
    struct local_job *job;
    TAILQ_FOREACH(job, &batches->control->core->jobs, entry) {
        if (batch != 0 && job->batch == batch && job->state == state)
            group.jobs[group.count++] = job;
    }
    return group;
}

static int64_t time_left_ns(const struct local_job *job) {
    return job->claimed_ns + LONGEST_MS * NS_PER_MS - now_ns();
}

/* How many jobs to claim ahead next, at the pace of these. */
static int next_ahead(const struct job_group *ended) {
    int64_t count = (int64_t)ended->count, took_ns = now_ns() - ended->jobs[0]->claimed_ns;
    int64_t fitting = PLANNED_MS * NS_PER_MS * count / (took_ns + 1);
    int64_t most = GROWTH * count < BATCH_MOST_JOBS ? GROWTH * count : BATCH_MOST_JOBS;
    return fitting > most ? (int)most - 1 : fitting > 0 ? (int)fitting - 1 : 0;
}

/* A job of the batch that still has the slot goes on alone. */
static void end_batch(struct batches *batches, uint64_t batch) {
    struct job_group held = members(batches, batch, LOCAL_HELD), ahead = members(batches, batch, LOCAL_AHEAD);
    struct local_job *job, *in_slot = NULL;
    TAILQ_FOREACH(job, &batches->control->core->jobs, entry) {
        if (batch == 0 || job->batch != batch)
            continue;
        job->batch = 0;
        if (job->state == LOCAL_RUNNING || job->state == LOCAL_START_DUE)
            in_slot = job;
        else if (job->state == LOCAL_HELD)
            job->state = LOCAL_END_DUE; /* This keeps the slot for the finish to fill. */
    }
    if (ahead.count > 0)
        delivery_requeue(batches->control, &ahead);
    if (held.count > 0)
        delivery_send(batches->control, &held, in_slot ? 0 : next_ahead(&held), in_slot);
}

static void on_overdue(void *context) {
    struct batches *batches = context;
    /* The list is in the order of the claims. */
    struct local_job *job;
    TAILQ_FOREACH(job, &batches->control->core->jobs, entry) {
        if (job->state != LOCAL_AHEAD && job->state != LOCAL_HELD)
            continue;
        int64_t left_ms = time_left_ns(job) / NS_PER_MS;
        if (left_ms > 0) {
            timer_start(&batches->overdue, batches->control->core->loop, left_ms, on_overdue, batches);
            return;
        }
        end_batch(batches, job->batch);
    }
}

void batches_cut_one(struct batches *batches) {
    struct local_job *job;
    TAILQ_FOREACH(job, &batches->control->core->jobs, entry) {
        if (job->state == LOCAL_AHEAD) {
            end_batch(batches, job->batch);
            return;
        }
    }
}

uint64_t batches_begin(struct batches *batches, bool has_several) {
    if (has_several && !timer_running(&batches->overdue))
        timer_start(&batches->overdue, batches->control->core->loop, LONGEST_MS, on_overdue, batches);
    return ++batches->last_number;
}

void batches_finish(struct batches *batches, struct local_job *job, struct outcome *outcome) {
    job->outcome = *outcome;
    *outcome = (struct outcome){0};
    if (job->state == LOCAL_AHEAD)
        job->batch = 0; /* It was cancelled, and the others go on. */
    if (!job->batch || ending_needs_room(job) || !delivery_pack(batches->control, job)) {
        job->state = LOCAL_END_DUE;
        end_batch(batches, job->batch);
        delivery_finish(batches->control, job);
        return;
    }
    job->state = LOCAL_HELD;
    struct job_group ahead = members(batches, job->batch, LOCAL_AHEAD);
    if (ahead.count == 0 || time_left_ns(job) <= 0) {
        end_batch(batches, job->batch);
        return;
    }
    ahead.jobs[0]->state = LOCAL_START_DUE;
    core_advance(batches->control->core);
}

void batches_requeue(struct batches *batches, struct local_job *job) {
    job->state = LOCAL_END_DUE;
    end_batch(batches, job->batch);
    delivery_requeue(batches->control, &(struct job_group){1, {job}});
}

void batches_advance(struct batches *batches) {
    struct core *core = batches->control->core;
    struct local_job *job;
    TAILQ_FOREACH(job, &core->jobs, entry) {
        if (job->state != LOCAL_START_DUE)
            continue;
        if (core_wants_jobs(core)) {
            job->state = LOCAL_RUNNING;
            job->lease.queue_ms += (double)(now_ns() - job->claimed_ns) / NS_PER_MS;
            core->options.start(core->options.context, &job->lease);
        } else {
            batches_requeue(batches, job);
        }
    }
}
