#include "worker/supervisor/supervisor.h"

#include "base/io.h"
#include "base/log.h"
#include "worker/supervisor/host.h"
#include "worker/supervisor/job/slot.h"
#include "worker/supervisor/monitor.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    /* Forking and warming spares would take a core from a short job, or from its reply on the way back. */
    REPLENISH_AFTER_START_MS = 25,
    REPLENISH_AFTER_FINISH_MS = 2,
    /* How long a stopping worker waits for Redis to take back its jobs and its last replies. */
    LAST_DELIVERY_MS = 5000,
};

enum phase {
    SERVING,
    DRAINING, /* running jobs may finish */
    LEAVING,  /* they have been put back */
    GONE,     /* there is no more waiting for Redis */
};

struct supervisor {
    const struct supervisor_options *options;
    char *name;
    struct loop *loop;
    struct consumer *consumer;
    struct monitor *monitor;
    struct frame_loader loader;
    struct compiled_store compiled;
    struct slot_context shared;
    struct slot *slots;
    int busy;
    struct lender lender;
    bool announced;
    enum phase phase;
    struct watch signals;
    struct timer replenish;
    struct timer deadline;
    char *fatal;
};

static void replenish(void *context) {
    struct supervisor *self = context;
    /* With every slot busy, jobs are probably waiting, and a spare would be taken before it was warm. */
    if (self->phase != SERVING)
        return;
    bool has_idle_slot = self->busy + self->lender.lent < self->options->slots;
    if (has_idle_slot)
        checkpoints_replenish(self->shared.checkpoints);
    pools_replenish(self->shared.pools, has_idle_slot);
}

static void count_busy(struct supervisor *self, int change) {
    self->busy += change;
    lender_set_idle(&self->lender, self->options->slots - self->busy);
    timer_start(&self->replenish, self->loop,
                change > 0 ? REPLENISH_AFTER_START_MS : REPLENISH_AFTER_FINISH_MS, replenish, self);
}

static void log_job(enum log_level level, const char *event, const struct job *job, struct log_field detail) {
    char iteration[24];
    snprintf(iteration, sizeof iteration, "%" PRId64, job->iteration);
    struct log_field fields[] = {{"run", job->run}, {"iteration", iteration}, {"id", job->id}, detail};
    log_fields(level, event, fields, COUNT_OF(fields));
}

static void on_finished(void *context, struct lease *lease, struct outcome *outcome) {
    struct supervisor *self = context;
    struct job job = lease->job;
    enum status status = outcome->status;
    count_busy(self, -1);
    monitor_count(self->monitor, lease, outcome);
    consumer_finish(self->consumer, lease, outcome);
    log_job(LOG_INFO, "job.finished", &job, (struct log_field){"status", status_names[status]});
}

static void on_requeue(void *context, struct lease *lease, const char *why) {
    struct supervisor *self = context;
    log_job(LOG_WARNING, "job.requeued", &lease->job, (struct log_field){"reason", why});
    count_busy(self, -1);
    consumer_requeue(self->consumer, lease);
}

static struct slot *free_slot(const struct supervisor *self) {
    if (self->phase != SERVING || self->busy == self->options->slots || health_fault(self->shared.health))
        return NULL;
    struct slot *slot = self->slots;
    while (slot->state != SLOT_FREE)
        slot++;
    return slot;
}

static bool on_prepare(void *context, struct lease *lease) {
    struct slot *slot = free_slot(context);
    if (!slot || !slot_head_start(slot, lease))
        return false;
    lease->owner = slot;
    count_busy(context, 1);
    return true;
}

static void on_abandon(void *context, struct lease *lease) {
    slot_clear(lease->owner);
    count_busy(context, -1);
}

static void on_start(void *context, struct lease *lease) {
    struct supervisor *self = context;
    if (!lease->owner && (lease->owner = free_slot(self)))
        count_busy(self, 1);
    if (lease->owner)
        slot_start(lease->owner, lease);
    else
        consumer_requeue(self->consumer, lease);
}

static void on_revoke(void *context, struct lease *lease, const char *why) {
    log_job(LOG_INFO, "job.stopped", &lease->job, (struct log_field){"reason", why});
    on_abandon(context, lease);
}

static void on_cancel(void *context, struct lease *lease) {
    log_job(LOG_INFO, "job.stopped", &lease->job, (struct log_field){"reason", "it was cancelled"});
    slot_cancel(lease->owner);
}

/* Takes the next step towards stopping. */
static void next_phase(void *context) {
    struct supervisor *self = context;
    if (self->phase == GONE)
        return;
    self->phase++;
    if (self->phase == DRAINING) {
        log_event(LOG_INFO, "worker.draining",
                  "%d running jobs have %g s to finish; signal again to put them back", self->busy,
                  (double)self->options->grace_ms / 1000);
        consumer_drain(self->consumer);
        timer_start(&self->deadline, self->loop, self->fatal ? 0 : self->options->grace_ms, next_phase, self);
    } else if (self->phase == LEAVING) {
        for (struct slot *slot = self->slots; slot < self->slots + self->options->slots; slot++) {
            struct lease *lease = slot->lease;
            if (!slot_is_claimed(slot)) /* The consumer abandons a head start by itself. */
                continue;
            on_revoke(self, lease, "the worker is stopping, and puts it back");
            consumer_requeue(self->consumer, lease);
        }
        timer_start(&self->deadline, self->loop, LAST_DELIVERY_MS, next_phase, self);
    }
}

static void on_signal(void *context, uint32_t events) {
    struct supervisor *self = context;
    struct signalfd_siginfo info;
    if (read(self->signals.fd, &info, sizeof info) > 0)
        next_phase(self);
}

static int watch_signals(struct supervisor *self, struct error *err) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot watch for signals");
    watch_start(&self->signals, self->loop, fd, EPOLLIN, on_signal, self);
    return 0;
}

static void update_claims(void *context) {
    struct supervisor *self = context;
    if (self->phase == SERVING)
        consumer_claim_jobs(self->consumer,
                            pools_are_ready(self->shared.pools) && !health_fault(self->shared.health));
}

static void on_health_changed(void *context) {
    struct supervisor *self = context;
    /* Checkpoints hold processes, descriptors, files and cached frames, and the fault may be a lack of any.
     */
    if (health_fault(self->shared.health))
        checkpoints_evict_all(self->shared.checkpoints, health_fault(self->shared.health));
    update_claims(self);
}

static void on_evicted(void *context, const char *key) {
    const struct supervisor *self = context;
    consumer_note_checkpoint(self->consumer, key, false);
}

static void on_pools_changed(void *context, const char *fatal) {
    struct supervisor *self = context;
    if (fatal && !self->fatal) {
        self->fatal = xstrdup(fatal);
        timer_start(&self->deadline, self->loop, 0, next_phase, self);
    }
    update_claims(self);
    timer_start(&self->replenish, self->loop, REPLENISH_AFTER_START_MS, replenish, self);
}

static char *make_name(void) {
    char host[65] = "", nonce[7];
    gethostname(host, sizeof host - 1);
    random_hex(nonce, sizeof nonce);
    return xasprintf("%s-%d-%s", host, getpid(), nonce);
}

static void put_offer(struct buf *out, const struct policy_set *policies) {
    wire_put_map(out, policies->count);
    for (size_t i = 0; i < policies->count; i++) {
        wire_put_str(out, policies->items[i]->name);
        wire_put_map(out, 2);
        wire_put_str(out, "hash");
        wire_put_str(out, policies->items[i]->hash.text);
        wire_put_str(out, "limits");
        limits_put(out, &policies->items[i]->limits);
    }
}

static void put_policy_texts(struct buf *out, const struct policy_set *policies) {
    size_t count = 0;
    for (size_t i = 0; i < policies->count; i++)
        count += !policies->items[i]->is_built_in;
    wire_put_map(out, count);
    for (size_t i = 0; i < policies->count; i++) {
        if (!policies->items[i]->is_built_in) {
            wire_put_str(out, policies->items[i]->hash.text);
            wire_put_str(out, policies->items[i]->json);
        }
    }
}

static const char *why_not_ready(const struct supervisor *self) {
    if (self->phase != SERVING)
        return "draining";
    if (health_fault(self->shared.health))
        return health_fault(self->shared.health);
    if (!consumer_state(self->consumer).connected)
        return "not connected to Redis";
    return pools_are_ready(self->shared.pools) ? NULL : "Python is starting";
}

static struct vitals on_vitals(void *context) {
    const struct supervisor *self = context;
    return (struct vitals){why_not_ready(self), self->options->slots,
                           self->busy,          consumer_state(self->consumer),
                           self->loader.cache,  *checkpoints_stats(self->shared.checkpoints)};
}

static int64_t find_host_threads(const struct supervisor_options *options) {
    int64_t threads = host_threads_per_slot(options->slots);
    bool lowers = false;
    for (size_t i = 0; i < options->policies->count; i++)
        lowers |= threads > 0 && threads < options->policies->items[i]->threads;
    if (lowers)
        log_event(LOG_WARNING, "worker.few_threads",
                  "pids.max leaves each job %" PRId64 " threads, which is fewer than a policy allows",
                  threads);
    return threads;
}

static void open_checkpoints(struct supervisor *self) {
    const struct supervisor_options *options = self->options;
    int64_t most = host_most_checkpoints();
    if (most < options->most_checkpoints)
        log_event(LOG_INFO, "checkpoints.few",
                  "the limits on open files and on processes leave room for %" PRId64 " checkpoints", most);
    struct checkpoints_options checkpoints = {
        .memory_cap = options->checkpoint_cap,
        .count_cap = (int)(most < options->most_checkpoints ? most : options->most_checkpoints),
        .spares = options->slots,
        .evicted = on_evicted,
        .context = self,
    };
    self->shared.checkpoints = checkpoints_new(self->loop, &checkpoints);
}

static int open_parts(struct supervisor *self, struct span offer, struct error *err) {
    const struct supervisor_options *options = self->options;
    struct cache_options cache = {options->cache_parent, options->scratch_parent, options->cache_cap};
    struct pools_options pools = {
        .policies = options->policies,
        .scratch_parent = options->scratch_parent,
        .spares = options->slots,
        .landlock_abi = options->landlock_abi,
        .huge_pages = options->huge_pages,
        .no_tuning = options->no_tuning,
        .changed = on_pools_changed,
        .context = self,
        .private_paths = {options->cache_parent, options->config_path},
        .secret_files = endpoint_secret_files(options->endpoint),
    };
    self->loader = (struct frame_loader){self->loop, NULL, options->endpoint, options->queue};
    self->shared = (struct slot_context){
        .loop = self->loop,
        .policies = options->policies,
        .compiled = &self->compiled,
        .loader = &self->loader,
        .lender = &self->lender,
        .worker = self->name,
        .landlock_abi = options->landlock_abi,
        .host_threads = find_host_threads(options),
        .finished = on_finished,
        .requeue = on_requeue,
        .context = self,
    };
    struct monitor_options monitor = {&options->http, options->queue, on_vitals, self};
    if (watch_signals(self, err) < 0 || children_start(self->loop, err) < 0 ||
        (options->http.text && monitor_new(self->loop, &monitor, &self->monitor, err) < 0) ||
        cache_new(&cache, &self->loader.cache, err) < 0 ||
        pools_new(self->loop, &pools, &self->shared.pools, err) < 0)
        return -EINVAL;
    self->shared.health =
        health_new(self->loop, &(struct health_options){options->scratch_parent, self->loader.cache,
                                                        self->shared.pools, on_health_changed, self});
    open_checkpoints(self);
    CLEANUP(buf_free) struct buf policy_texts = {0};
    put_policy_texts(&policy_texts, options->policies);
    self->consumer = consumer_new(self->loop, &(struct consumer_options){
                                                  .endpoint = options->endpoint,
                                                  .queue = options->queue,
                                                  .worker = self->name,
                                                  .slots = options->slots,
                                                  .lease_ms = options->lease_ms,
                                                  .dead_letter_cap = options->dead_letter_cap,
                                                  .offer = offer,
                                                  .policy_texts = buf_span(&policy_texts),
                                                  .prepare = on_prepare,
                                                  .abandon = on_abandon,
                                                  .start = on_start,
                                                  .cancel = on_cancel,
                                                  .revoke = on_revoke,
                                                  .context = self,
                                              });
    self->shared.consumer = self->consumer;
    return 0;
}

static void announce_once(struct supervisor *self) {
    if (self->announced || why_not_ready(self))
        return;
    self->announced = true;
    log_event(LOG_INFO, "worker.ready", "%s serves the queue %s at %s with %d slots", self->name,
              self->options->queue, endpoint_describe(self->options->endpoint), self->options->slots);
}

static int serve(struct supervisor *self, struct error *err) {
    while (self->phase != GONE && !(consumer_state(self->consumer).drained && self->loader.threads == 0)) {
        loop_turn(self->loop);
        announce_once(self);
    }
    struct consumer_state state = consumer_state(self->consumer);
    if (self->fatal)
        return fail(err, ECHILD, "jobs cannot be run: %s", self->fatal);
    if (!state.drained || self->loader.threads > 0)
        return fail(err, ENOTCONN, "stopped without Redis; %zu jobs will run again when their leases end",
                    state.undelivered);
    consumer_free(self->consumer);
    log_event(LOG_INFO, "worker.stopped", "%s has drained", self->name);
    return 0;
}

int supervisor_run(const struct supervisor_options *options, struct error *err) {
    static struct supervisor self; /* after a failure, threads may use it until the process ends */
    self = (struct supervisor){.options = options, .name = make_name(), .loop = loop_new()};
    self.slots = xcalloc((size_t)options->slots, sizeof *self.slots);
    for (int i = 0; i < options->slots; i++)
        self.slots[i].shared = &self.shared;
    CLEANUP(buf_free) struct buf offer = {0};
    put_offer(&offer, options->policies);

    int result = open_parts(&self, buf_span(&offer), err);
    if (result == 0)
        result = serve(&self, err);

    monitor_free(self.monitor);
    health_free(self.shared.health);
    checkpoints_free(self.shared.checkpoints);
    pools_free(self.shared.pools);
    compiled_store_free(&self.compiled);
    if (self.loader.threads == 0)
        cache_free(self.loader.cache);
    loop_free(self.loop);
    free(self.slots);
    free(self.name);
    free(self.fatal);
    return result;
}
