#include "worker/supervisor/monitor.h"

#include "base/log.h"
#include "worker/supervisor/exposition.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* A cell names the rule, and each name is a time series for good. Those past this many count as "other".
     */
    RULES_PER_LAYER = 32,
};

struct layer_counts {
    char *rules[RULES_PER_LAYER];
    uint64_t counts[RULES_PER_LAYER];
    uint64_t others;
};

struct monitor {
    struct monitor_options options;
    struct http *http;
    uint64_t jobs[STATUS_COUNT];
    struct layer_counts events[LAYER_COUNT];
    struct histogram waits;
    struct histogram runs;
};

static void count_rule(struct layer_counts *layer, struct span rule) {
    for (size_t i = 0; i < RULES_PER_LAYER && !span_is(rule, "other"); i++) {
        if (!layer->rules[i])
            layer->rules[i] = span_dup(rule);
        if (span_is(rule, layer->rules[i])) {
            layer->counts[i]++;
            return;
        }
    }
    layer->others++;
}

void monitor_count(struct monitor *monitor, const struct lease *lease, const struct outcome *outcome) {
    if (!monitor)
        return;
    monitor->jobs[outcome->status]++;
    histogram_add(&monitor->waits, lease->queue_ms);
    histogram_add(&monitor->runs, outcome->run_ms);
    struct wire_item packed;
    struct event event;
    struct error err;
    for (struct span rest = buf_span(&outcome->events); wire_next(&rest, &packed);)
        if (event_parse(packed, &event, &err) == 0)
            count_rule(&monitor->events[event.layer], event.rule);
}

static void expose_jobs(struct exposition *page, const struct monitor *monitor) {
    expose_begin(page, "jobs_total", "Jobs that this worker has run, by status.");
    for (size_t i = 0; i < STATUS_COUNT; i++)
        if (i != STATUS_FAILED && i != STATUS_CANCELLED) /* Redis decides those */
            expose_sample(page, (double)monitor->jobs[i], ",status=\"%s\"", status_names[i]);

    expose_begin(page, "events_total", "Enforcement events of those jobs, by layer and rule.");
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        const struct layer_counts *layer = &monitor->events[i];
        for (size_t k = 0; k < RULES_PER_LAYER && layer->rules[k]; k++)
            expose_sample(page, (double)layer->counts[k], ",layer=\"%s\",rule=\"%s\"", layer_names[i],
                          layer->rules[k]);
        expose_sample(page, (double)layer->others, ",layer=\"%s\",rule=\"other\"", layer_names[i]);
    }
    expose_histogram(page, "job_queue_seconds", "How long those jobs waited for a slot.", &monitor->waits);
    expose_histogram(page, "job_run_seconds", "How long those jobs ran.", &monitor->runs);
}

static void expose_worker(struct exposition *page, const struct vitals *vitals) {
    expose_begin(page, "build_info", "Always 1. The label gives paddock's version.");
    expose_sample(page, 1, ",version=\"%s\"", PADDOCK_VERSION);
    expose(page, "ready", "1 while this worker takes jobs.", !vitals->hindrance);
    expose(page, "redis_up", "1 while this worker is connected to Redis.", vitals->queue.connected);
    expose(page, "slots", "Jobs that this worker can run at once.", vitals->slots);
    expose(page, "slots_busy", "Jobs that this worker is running.", vitals->busy);
    expose(page, "undelivered_jobs", "Jobs that ended here, and that Redis has not yet acknowledged.",
           (double)vitals->queue.undelivered);
}

static void expose_cache(struct exposition *page, struct cache_stats cache) {
    expose(page, "cache_bytes", "The size of the host's frame cache.", (double)cache.bytes);
    expose(page, "cache_cap_bytes", "The cap on the host's frame cache.", (double)cache.cap);
    expose(page, "cache_entries", "Frames and windows in the host's cache.", (double)cache.entries);
    expose(page, "cache_hits_total", "Frames and windows that this worker found in the cache.",
           (double)cache.hits);
    expose(page, "cache_fills_total", "Frames and windows that this worker put there.", (double)cache.fills);
    expose(page, "cache_evictions_total", "Entries that this worker evicted.", (double)cache.evictions);
}

static void expose_checkpoints(struct exposition *page, const struct checkpoints_stats *stats) {
    expose(page, "checkpoints", "Checkpoints that this worker holds in memory.", (double)stats->held);
    expose(page, "checkpoints_cap", "The most that it may hold.", (double)stats->count_cap);
    expose(page, "checkpoint_bytes", "Their memory and their files.", (double)stats->bytes);
    expose(page, "checkpoint_cap_bytes", "The cap on those.", (double)stats->memory_cap);
    expose(page, "checkpoint_hits_total", "Jobs that this worker continued from a checkpoint in memory.",
           (double)stats->hits);
    expose(page, "checkpoint_rebuilds_total", "Replays that this worker started to rebuild a checkpoint.",
           (double)stats->rebuilds);
    expose(page, "checkpoint_evictions_total", "Checkpoints that this worker evicted.",
           (double)stats->evictions);
}

static void answer_metrics(const struct monitor *monitor, const struct vitals *vitals,
                           struct http_call *call) {
    struct exposition page = {&call->body, monitor->options.queue};
    const struct consumer_state *queue = &vitals->queue;
    call->type = EXPOSITION_TYPE;
    expose_jobs(&page, monitor);
    expose_worker(&page, vitals);
    expose_cache(&page, cache_stats(vitals->cache));
    expose_checkpoints(&page, &vitals->checkpoints);
    /* Without Redis these would be stale, and an autoscaler would act on them. */
    if (queue->connected) {
        expose_queue(&page, queue->waiting, queue->running, queue->oldest_wait_ms, queue->dead_letters);
        expose_memory(&page, queue->memory);
    }
}

static void on_call(void *context, struct http_call *call) {
    const struct monitor *monitor = context;
    struct vitals vitals = monitor->options.vitals(monitor->options.context);
    if (strcmp(call->method, "GET") != 0)
        http_say(call, HTTP_WRONG_METHOD, "only GET and HEAD are served");
    else if (strcmp(call->path, "/metrics") == 0)
        answer_metrics(monitor, &vitals, call);
    else if (strcmp(call->path, "/healthz") == 0)
        http_say(call, HTTP_OK, "ok");
    else if (strcmp(call->path, "/readyz") != 0)
        http_say(call, HTTP_NOT_FOUND, "a worker serves /metrics, /healthz and /readyz");
    else if (vitals.hindrance)
        http_say(call, HTTP_UNAVAILABLE, "%s", vitals.hindrance);
    else
        http_say(call, HTTP_OK, "ready");
}

int monitor_new(struct loop *loop, const struct monitor_options *options, struct monitor **ret,
                struct error *err) {
    struct monitor *monitor = xcalloc(1, sizeof *monitor);
    monitor->options = *options;
    int result =
        http_start(&(struct http_options){options->address, loop, on_call, monitor}, &monitor->http, err);
    if (result < 0) {
        free(monitor);
        return result;
    }
    log_event(LOG_INFO, "http.listening", "metrics are at %smetrics", http_url(monitor->http));
    *ret = monitor;
    return 0;
}

void monitor_free(struct monitor *monitor) {
    if (!monitor)
        return;
    http_stop(monitor->http);
    for (size_t i = 0; i < LAYER_COUNT; i++)
        for (size_t k = 0; k < RULES_PER_LAYER; k++)
            free(monitor->events[i].rules[k]);
    free(monitor);
}
