/* paddock doctor: tries each layer for real, and says what this host enforces. */
#include "cli/command.h"

#include "cli/doctor/trial.h"
#include "cli/local/private.h"
#include "cli/render/output.h"
#include "worker/confine/landlock.h"
#include "worker/supervisor/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

static const char *const verdict_names[] = {
    [VERDICT_ENFORCED] = "enforced",
    [VERDICT_OPEN] = "open",
    [VERDICT_UNKNOWN] = "unknown",
};

struct redis_facts {
    const char *address; /* NULL where no Redis is given */
    redisReply *info;    /* NULL where it did not answer, or may not */
    bool reachable;
    struct error problem; /* "" where there is none */
};

struct examination {
    struct host_choice host;
    struct utsname system;
    struct statvfs cache; /* all zero where the folder is not there yet */
    struct trial trial;
    struct redis_facts redis;
    char *redis_server; /* the program that a private worker would start, or NULL */
};

static struct wire_item zygote_fact(const struct examination *found, const char *key) {
    return wire_get(wire_read(buf_span(&found->trial.description)), key);
}

static struct span redis_version(const struct redis_facts *redis) {
    struct span valkey = answer_info(redis->info, "\nvalkey_version:");
    return valkey.data ? valkey : answer_info(redis->info, "\nredis_version:");
}

static struct span redis_eviction(const struct redis_facts *redis) {
    return answer_info(redis->info, "\nmaxmemory_policy:");
}

static bool redis_appends(const struct redis_facts *redis) {
    return span_is(answer_info(redis->info, "\naof_enabled:"), "1");
}

static void examine_redis(const struct args *args, struct redis_facts *redis) {
    struct request request = {0};
    request_add_str(&request, "INFO");
    int result = conn_call(args_conn(args), &request, &redis->info, &redis->problem);
    redis->address = endpoint_describe(args_endpoint(args));
    redis->reachable = result != -ENOTCONN;
    if (result < 0)
        return;
    struct span eviction = redis_eviction(redis);
    redis->problem.text[0] = '\0';
    if (eviction.data && !span_is(eviction, "noeviction"))
        error_set(&redis->problem, "a full Redis would delete jobs: set maxmemory-policy to noeviction");
}

static size_t count_unenforced(const struct trial *trial) {
    size_t count = 0;
    for (size_t i = 0; i < probe_count; i++)
        count += trial->findings[i].verdict != VERDICT_ENFORCED;
    return count;
}

static bool is_sound(const struct examination *found) {
    return count_unenforced(&found->trial) == 0 && !found->redis.problem.text[0];
}

static void put_text(struct buf *out, const char *key, struct span text) {
    wire_put_str(out, key);
    if (text.data)
        wire_put_text(out, text);
    else
        wire_put_nil(out);
}

static void put_number(struct buf *out, const char *key, uint64_t number) {
    wire_put_str(out, key);
    wire_put_int(out, (int64_t)number);
}

static void put_host(struct buf *out, const struct examination *found) {
    wire_put_map(out, 11);
    put_text(out, "kernel", span_of(found->system.release));
    put_text(out, "machine", span_of(found->system.machine));
    put_number(out, "uid", geteuid());
    put_number(out, "cores", host_cores());
    put_number(out, "memory_bytes", host_memory_bytes());
    put_number(out, "landlock_abi", landlock_offered_abi());
    put_number(out, "landlock_abi_used", found->host.landlock_abi);
    put_text(out, "redis_server", span_of(found->redis_server));
    put_text(out, "cache_dir", span_of(found->host.cache_parent));
    put_number(out, "cache_dir_bytes", found->cache.f_blocks * found->cache.f_frsize);
    put_number(out, "cache_dir_free_bytes", found->cache.f_bavail * found->cache.f_frsize);
}

static void put_checks(struct buf *out, const struct trial *trial) {
    wire_put_array(out, probe_count);
    for (size_t i = 0; i < probe_count; i++) {
        wire_put_map(out, 5);
        put_text(out, "layer", span_of(probes[i].layer));
        put_text(out, "check", span_of(probes[i].name));
        put_text(out, "attempt", span_of(probes[i].attempt));
        put_text(out, "verdict", span_of(verdict_names[trial->findings[i].verdict]));
        put_text(out, "detail", span_of(trial->findings[i].detail.text));
    }
}

static void put_tuning(struct buf *out, const struct trial *trial) {
    struct wire_item measures = wire_read(buf_span(&trial->tuning)), name, reason;
    wire_put_array(out, measures.count);
    while (wire_next_pair(&measures.body, &name, &reason)) {
        wire_put_map(out, 3);
        put_text(out, "measure", name.body);
        wire_put_str(out, "active");
        wire_put_bool(out, reason.type == WIRE_NIL);
        wire_put_str(out, "reason");
        wire_put_packed(out, reason.raw);
    }
}

static void put_redis(struct buf *out, const struct redis_facts *redis) {
    if (!redis->address) {
        wire_put_nil(out);
        return;
    }
    wire_put_map(out, 5);
    put_text(out, "address", span_of(redis->address));
    put_text(out, "version", redis_version(redis));
    put_text(out, "maxmemory_policy", redis_eviction(redis));
    put_text(out, "problem", span_of(redis->problem.text[0] ? redis->problem.text : NULL));
    wire_put_str(out, "appendonly");
    if (redis->info)
        wire_put_bool(out, redis_appends(redis));
    else
        wire_put_nil(out);
}

static int print_as_json(const struct examination *found, struct error *err) {
    CLEANUP(buf_free) struct buf out = {0};
    wire_put_map(&out, 8);
    wire_put_str(&out, "ok");
    wire_put_bool(&out, is_sound(found));
    put_text(&out, "paddock", span_of(PADDOCK_VERSION));
    wire_put_str(&out, "host");
    put_host(&out, found);
    wire_put_str(&out, "versions");
    wire_put_packed(&out, zygote_fact(found, "versions").raw);
    put_text(&out, "libpython", zygote_fact(found, "libpython").body);
    wire_put_str(&out, "tuning");
    put_tuning(&out, &found->trial);
    wire_put_str(&out, "checks");
    put_checks(&out, &found->trial);
    wire_put_str(&out, "redis");
    put_redis(&out, &found->redis);
    return print_json(buf_span(&out), err);
}

static void add_landlock(struct table *table, int used) {
    int offered = landlock_offered_abi();
    table_add(table, "Landlock");
    if (offered == 0)
        table_add(table, "none: a worker starts only with --no-landlock");
    else if (used == offered)
        table_add(table, "ABI %d", offered);
    else if (used == 0)
        table_add(table, "ABI %d, switched off", offered);
    else
        table_add(table, "ABI %d, capped at %d", offered, used);
}

static void add_redis(struct table *table, const struct redis_facts *redis) {
    table_add(table, "Redis");
    if (!redis->address)
        table_add(table, "none given");
    else if (redis->problem.text[0])
        table_add(table, "%s: %s", redis->address, redis->problem.text);
    else
        table_add(table, "%s: version %.*s, %.*s, appendonly %s", redis->address,
                  SPAN_ARGS(redis_version(redis)), SPAN_ARGS(redis_eviction(redis)),
                  redis_appends(redis) ? "on" : "off");
}

static void print_facts(const struct examination *found) {
    CLEANUP(table_free) struct table table = {.columns = 2};
    table_add(&table, "paddock");
    table_add(&table, PADDOCK_VERSION);
    struct wire_item name, version;
    for (struct span rest = zygote_fact(found, "versions").body; wire_next_pair(&rest, &name, &version);) {
        table_add(&table, "%.*s", SPAN_ARGS(name.body));
        table_add(&table, "%.*s", SPAN_ARGS(version.type == WIRE_STR ? version.body : span_of("unknown")));
    }
    table_add(&table, "libpython");
    table_add(&table, span_is(zygote_fact(found, "libpython").body, "static")
                          ? "static"
                          : "shared, which runs Python code more slowly than the static one");
    table_add(&table, "Host");
    table_add(&table, "Linux %s on %s, %d cores, %s, as uid %u", found->system.release, found->system.machine,
              host_cores(), phrase_bytes(host_memory_bytes()).text, geteuid());
    add_landlock(&table, found->host.landlock_abi);
    table_add(&table, "Frame cache");
    table_add(&table, "%s: %s free of %s", found->host.cache_parent,
              phrase_bytes(found->cache.f_bavail * found->cache.f_frsize).text,
              phrase_bytes(found->cache.f_blocks * found->cache.f_frsize).text);
    add_redis(&table, &found->redis);
    table_add(&table, "redis-server");
    table_add(&table, "%s",
              found->redis_server ? found->redis_server
                                  : "not found: without --redis, `paddock run` and paddock.local() need it");
    table_print(&table);
}

static void print_tuning(const struct trial *trial) {
    CLEANUP(table_free) struct table table = {.columns = 2};
    table_add(&table, "TUNING");
    table_add(&table, "STATE");
    struct wire_item name, reason;
    for (struct span rest = wire_read(buf_span(&trial->tuning)).body;
         wire_next_pair(&rest, &name, &reason);) {
        table_add(&table, "%.*s", SPAN_ARGS(name.body));
        if (reason.type == WIRE_NIL)
            table_add(&table, "on");
        else
            table_add(&table, "off: %.*s", SPAN_ARGS(reason.body));
    }
    table_print(&table);
}

static void print_checks(const struct trial *trial) {
    CLEANUP(table_free) struct table table = {.columns = 3};
    table_add(&table, "LAYER");
    table_add(&table, "A JOB TRIES TO");
    table_add(&table, "VERDICT");
    for (size_t i = 0; i < probe_count; i++) {
        const struct finding *finding = &trial->findings[i];
        table_add(&table, "%s", probes[i].layer);
        table_add(&table, "%s", probes[i].attempt);
        if (finding->verdict == VERDICT_ENFORCED)
            table_add(&table, "%s", verdict_names[finding->verdict]);
        else
            table_add(&table, "%s (%s)", verdict_names[finding->verdict], finding->detail.text);
    }
    table_print(&table);
}

static int print_as_text(const struct examination *found, struct error *err) {
    print_facts(found);
    putchar('\n');
    print_tuning(&found->trial);
    putchar('\n');
    print_checks(&found->trial);
    size_t unenforced = count_unenforced(&found->trial);
    if (unenforced == 0)
        puts("\nThis host enforces every layer.");
    else
        printf("\n%zu of %zu checks did not hold on this host.\n", unenforced, probe_count);
    return output_flush(err);
}

static void examination_free(struct examination *found) {
    trial_free(&found->trial);
    answer_free(&found->redis.info);
    free(found->redis_server);
}

static int run(const struct args *args) {
    struct error err;
    CLEANUP(examination_free) struct examination found = {0};
    if (args_word_count(args) > 0)
        return complain(EXIT_USAGE, "doctor takes no argument, but was given \"%s\"", args_word(args, 0));
    if (args_host(args, &found.host, &err) < 0)
        return complain(EXIT_USAGE, "%s", err.text);
    if (trial_run(&found.host, &found.trial, &err) < 0)
        return complain(EXIT_UNAVAILABLE, "%s", err.text);
    uname(&found.system);
    found.redis_server = private_find_redis();
    statvfs(found.host.cache_parent, &found.cache);
    if (args_text(args, "redis"))
        examine_redis(args, &found.redis);

    int result = args_flag(args, "json") ? print_as_json(&found, &err) : print_as_text(&found, &err);
    if (result < 0)
        return complain_error(result, &err);
    if (found.redis.address && !found.redis.reachable)
        return EXIT_UNAVAILABLE;
    return is_sound(&found) ? EXIT_DONE : EXIT_NOT_OK;
}

const struct command command_doctor = {
    .name = "doctor",
    .usage = "doctor [--json]",
    .summary = "Try each layer of enforcement, and say what this host enforces",
    .options = {host_options},
    .run = run,
};
