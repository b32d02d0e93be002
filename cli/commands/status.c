#include "cli/command.h"
#include "cli/render/output.h"
#include "queue/inspect.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    RUNS_FOR_PERSON = 20,
    RUNS_FOR_JSON = 1000,
    MOST_RUNS = 100000,
    OFFER_DIGITS = 8,
};

static const struct option options[] = {
    {"runs", "N", "list at most this many runs (20, or 1000 with --json)"},
    {0},
};

static int64_t number(struct wire_item map, const char *key) {
    return wire_get(map, key).integer;
}

static void add_counts(struct table *table, const char *heading, struct wire_item counts) {
    CLEANUP(buf_free) struct buf text = {0};
    for (struct wire_item name, count; wire_next_pair(&counts.body, &name, &count);)
        buf_printf(&text, "%s%" PRId64 " %.*s", text.len ? ", " : "", count.integer, SPAN_ARGS(name.body));
    if (text.len == 0)
        return;
    table_add(table, "%s", heading);
    table_add(table, "%s", buf_str(&text));
}

static void add_memory(struct table *table, struct memory_state memory) {
    if (memory.used > 0)
        table_add(table, "Redis memory");
    struct phrase used = phrase_bytes((uint64_t)memory.used), max = phrase_bytes((uint64_t)memory.max);
    if (memory.max > 0 && memory.used >= memory.max)
        table_add(table, "%s of %s: full, so new jobs are refused", used.text, max.text);
    else if (memory.max > 0)
        table_add(table, "%s of %s, with room for %s of large replies", used.text, max.text,
                  phrase_bytes((uint64_t)memory.room).text);
    else if (memory.used > 0)
        table_add(table, "%s, with no maxmemory", used.text);
    if (memory.replies_dropped > 0) {
        table_add(table, "Bulk dropped");
        table_add(table, "from %" PRId64 " replies, for lack of room in Redis; see `paddock dlq list`",
                  memory.replies_dropped);
    }
}

static void add_lanes(struct table *table, struct wire_item lanes) {
    for (struct wire_item lane; wire_next(&lanes.body, &lane);) {
        table_add(table, "Waiting for");
        table_add(table, "a worker that offers %.*s", SPAN_ARGS(lane.body));
    }
}

static void add_checkpoints(struct table *table, struct wire_item figures) {
    int64_t held = number(figures, "held"), hits = number(figures, "hits"),
            rebuilds = number(figures, "rebuilds");
    if (held + hits + rebuilds == 0)
        return;
    table_add(table, "Checkpoints");
    table_add(table, "%" PRId64 " in memory, %" PRId64 " hits, %" PRId64 " rebuilds", held, hits, rebuilds);
}

static void print_summary(struct wire_item status) {
    CLEANUP(table_free) struct table table = {.columns = 2};
    table_add(&table, "Queue");
    table_add(&table, "%.*s", SPAN_ARGS(wire_get_str(status, "queue")));
    table_add(&table, "Workers");
    if (wire_get(status, "workers").count == 0)
        table_add(&table, "none: start one with `paddock worker`");
    else
        table_add(&table, "%u, with %" PRId64 " slots", wire_get(status, "workers").count,
                  number(status, "slots"));
    table_add(&table, "Jobs");
    table_add(&table, "%" PRId64 " running, %" PRId64 " waiting, %" PRId64 " not yet read",
              number(status, "running"), number(status, "waiting"), number(status, "unread"));
    if (number(status, "waiting") > 0 || number(status, "oldest_wait_ms") > 0) {
        table_add(&table, "Oldest wait");
        table_add(&table, "%s", phrase_duration(number(status, "oldest_wait_ms")).text);
    }
    add_lanes(&table, wire_get(status, "lanes"));
    add_checkpoints(&table, wire_get(status, "checkpoints"));
    add_memory(&table, inspect_memory(status));
    table_add(&table, "Dead letters");
    if (number(status, "dead_dropped") > 0)
        table_add(&table, "%" PRId64 ", and %" PRId64 " older ones were dropped to make room",
                  number(status, "dead_letters"), number(status, "dead_dropped"));
    else
        table_add(&table, "%" PRId64, number(status, "dead_letters"));
    add_counts(&table, "Ended", wire_get(status, "ended"));
    add_counts(&table, "With events", wire_get(status, "layers"));
    table_print(&table);
}

/* "research, strict (3fa9c2d1)": the digits are the same for workers whose policies and limits are. */
static void add_offer(struct table *table, struct wire_item worker) {
    CLEANUP(buf_free) struct buf names = {0};
    struct wire_item offer = wire_get(worker, "offer");
    for (struct wire_item name, policy; wire_next_pair(&offer.body, &name, &policy);)
        buf_printf(&names, "%s%.*s", names.len ? ", " : "", SPAN_ARGS(name.body));
    struct span digest = wire_get_str(worker, "offer_digest");
    if (digest.len > OFFER_DIGITS)
        digest = span_at(digest.data + digest.len - OFFER_DIGITS, OFFER_DIGITS);
    table_add(table, "%s (%.*s)", buf_str(&names), SPAN_ARGS(digest));
}

static void print_workers(struct wire_item status) {
    struct wire_item workers = wire_get(status, "workers");
    if (workers.count == 0)
        return;
    CLEANUP(table_free) struct table table = {.columns = 6};
    table_add_all(&table, (const char *const[]){"WORKER", "STATE", "BUSY", "SLOTS", "HEARD", "POLICIES"});
    for (struct wire_item worker; wire_next(&workers.body, &worker);) {
        table_add(&table, "%.*s", SPAN_ARGS(wire_get_str(worker, "name")));
        table_add(&table, "%.*s", SPAN_ARGS(wire_get_str(worker, "state")));
        table_add(&table, "%" PRId64, number(worker, "busy"));
        table_add(&table, "%" PRId64, number(worker, "slots"));
        table_add(&table, "%s ago",
                  phrase_duration(number(status, "now_ms") - number(worker, "seen_ms")).text);
        add_offer(&table, worker);
    }
    putchar('\n');
    table_print(&table);
    if (!number(status, "workers_agree"))
        puts("These workers differ in their policies or limits; --json shows what each offers.");
}

static void print_runs(struct wire_item status) {
    struct wire_item runs = wire_get(status, "runs");
    if (runs.count == 0)
        return;
    CLEANUP(table_free) struct table table = {.columns = 3};
    table_add_all(&table, (const char *const[]){"RUN", "RUNNING", "WAITING"});
    for (struct wire_item run; wire_next(&runs.body, &run);) {
        table_add(&table, "%.*s", SPAN_ARGS(wire_get_str(run, "run")));
        table_add(&table, "%" PRId64, number(run, "running"));
        table_add(&table, "%" PRId64, number(run, "waiting"));
    }
    putchar('\n');
    table_print(&table);
    if (number(status, "run_count") > runs.count)
        printf("and %" PRId64 " more; --runs N lists them\n", number(status, "run_count") - runs.count);
}

static int show_status(const struct args *args, struct error *err) {
    bool json = args_flag(args, "json");
    int64_t runs = json ? RUNS_FOR_JSON : RUNS_FOR_PERSON;
    CLEANUP(buf_free) struct buf packed = {0};
    if (args_word_count(args) > 0)
        return fail(err, EINVAL, "status takes no arguments; --queue names a queue");
    int result = args_int(args, "runs", 0, MOST_RUNS, &runs, err);
    if (result == 0)
        result = inspect_status(args_conn(args), runs, &packed, err);
    if (result < 0)
        return result;
    if (json)
        return print_json(buf_span(&packed), err);
    struct wire_item status = wire_read(buf_span(&packed));
    print_summary(status);
    print_workers(status);
    print_runs(status);
    return output_flush(err);
}

static int run_status(const struct args *args) {
    struct error err;
    int result = show_status(args, &err);
    return result < 0 ? complain_error(result, &err) : EXIT_DONE;
}

const struct command command_status = {
    .name = "status",
    .usage = "status [--runs N]",
    .summary = "Show workers, slots, depth by run, the oldest wait and dead letters",
    .options = {options},
    .run = run_status,
};
