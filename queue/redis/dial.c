#include "queue/redis/dial.h"

#include "base/task.h"

#include <stdlib.h>
#include <string.h>

enum {
    PATIENCE_MS = 3000,
    MOST_REDIRECTS = 4
};

/* One server, logged in to. */
struct visit {
    const struct endpoint *endpoint;
    struct address address;
    struct channel *channel;
    redisReply *hello;
};

static void visit_end(struct visit *visit) {
    channel_close(&visit->channel);
    answer_free(&visit->hello);
}

/* `words` ends with NULL. */
static int ask(struct visit *visit, const char *const *words, redisReply **ret, struct error *err) {
    CLEANUP(request_free) struct request request = {0};
    for (; *words; words++)
        request_add_str(&request, *words);
    return channel_call(visit->channel, &request, PATIENCE_MS, ret, err);
}

static const redisReply *element(const redisReply *answer, size_t i) {
    return answer && answer->type == REDIS_REPLY_ARRAY && i < answer->elements ? answer->element[i] : NULL;
}

static struct span hello_field(const struct visit *visit, const char *name) {
    for (size_t i = 0; element(visit->hello, i); i += 2)
        if (span_is(answer_span(element(visit->hello, i)), name))
            return answer_span(element(visit->hello, i + 1));
    return (struct span){0};
}

static long long span_number(struct span text) {
    return text.data ? strtoll((const char *)text.data, NULL, 10)
                     : 0; /* hiredis ends its strings with a NUL */
}

static int refused_login(const redisReply *answer, struct error *err) {
    if (answer_is_error(answer, "NOAUTH"))
        return fail(err, ENOTCONN, "it needs a password (NOAUTH)");
    if (answer_is_error(answer, "WRONGPASS"))
        return fail(err, ENOTCONN, "it refused the user name or the password (WRONGPASS)");
    /* A server that does not know the command quotes its arguments, the password among them. */
    return fail(err, ENOTCONN, "it refused HELLO: %.*s", (int)strcspn(answer->str, "'`\""), answer->str);
}

/* HELLO needs no permission, and tells the server's version, mode and role. */
static int log_in(struct visit *visit, const struct login *login, struct error *err) {
    const struct address *address = visit->address.port ? &visit->address : NULL;
    int r = channel_open(visit->endpoint, address, PATIENCE_MS, &visit->channel, err);
    if (r < 0)
        return r;
    const char *auth = login->user || login->password ? "AUTH" : NULL;
    const char *user = login->user ? login->user : "default",
               *password = login->password ? login->password : "";
    r = ask(visit, (const char *[]){"HELLO", "2", auth, user, password, NULL}, &visit->hello, err);
    /* Redis hangs up with hardly a word on a client that has TLS wrong. */
    if (r < 0 && address && !strstr(err->text, "no answer"))
        error_set(err, "%s: %s", err->text,
                  visit->endpoint->tls ? "it may want a client certificate (ssl_certfile)"
                                       : "if this port serves TLS, use rediss://");
    if (r < 0)
        return r;
    return visit->hello->type == REDIS_REPLY_ERROR ? refused_login(visit->hello, err) : 0;
}

static int tell(struct visit *visit, const char *const *words, struct error *err) {
    CLEANUP(answer_free) redisReply *answer = NULL;
    int r = ask(visit, words, &answer, err);
    return r < 0 || answer_check(answer, err) < 0 ? -ENOTCONN : 0;
}

/* A Cluster gives no host, or "?", where it means the one that the client already uses. */
static bool cluster_address(const struct visit *visit, struct span host, long long port,
                            struct address *ret) {
    *ret = (struct address){.learnt = true};
    return address_set(ret, host.len == 0 || span_is(host, "?") ? span_of(visit->address.host) : host, port);
}

/* Notes the Cluster's other nodes, to ask them if this one dies. Without the permission, the URL's must do.
 */
static int learn_nodes(struct visit *visit, struct error *err) {
    CLEANUP(answer_free) redisReply *slots = NULL;
    int r = ask(visit, (const char *[]){"CLUSTER", "SLOTS", NULL}, &slots, err);
    const redisReply *range, *node;
    for (size_t i = 0; (range = element(slots, i)); i++)
        for (size_t j = 2; (node = element(range, j)); j++) {
            struct address address;
            const redisReply *port = element(node, 1);
            if (port && cluster_address(visit, answer_span(element(node, 0)), port->integer, &address))
                hosts_add(visit->endpoint->hosts, &address);
        }
    return r;
}

/* "MOVED slot host:port" */
static int redirect(struct visit *visit, const redisReply *moved, struct error *err) {
    const char *host = strrchr(moved->str, ' ') + 1, *colon = strrchr(host, ':');
    struct address next;
    if (!colon || !cluster_address(visit, span_at(host, colon - host), strtoll(colon + 1, NULL, 10), &next))
        return fail(err, ENOTCONN, "Redis answered: %s", moved->str);
    visit->address = next;
    return -EXDEV;
}

static int check_kind(const struct visit *visit, struct error *err) {
    struct span mode = hello_field(visit, "mode"), version = hello_field(visit, "version");
    if (span_is(mode, "sentinel"))
        return fail(err, ENOTCONN, "it is a Sentinel: use redis+sentinel://host:port/service");
    if (span_number(version) < 7)
        return fail(err, ENOTCONN, "it is version %.*s, and paddock needs Redis 7.0 or later",
                    SPAN_ARGS(version));
    if (visit->address.learnt && !span_is(mode, "cluster"))
        return fail(err, ENOTCONN, "it has left the Cluster");
    return 0;
}

/* -EXDEV, with the visit's address changed, where the Cluster keeps the queue on another node. */
static int enter(struct visit *visit, const char *queue, struct error *err) {
    int r = log_in(visit, &visit->endpoint->login, err);
    if (r == 0)
        r = check_kind(visit, err);
    if (r == 0 && span_is(hello_field(visit, "mode"), "cluster"))
        r = learn_nodes(visit, err);
    if (r == 0 && visit->endpoint->db > 0) {
        CLEANUP(free_pointer) char *db = xasprintf("%d", visit->endpoint->db);
        r = tell(visit, (const char *[]){"SELECT", db, NULL}, err);
    }
    if (r < 0)
        return r;

    /* Any command on a key of the queue shows whether the slot is here, the data is loaded and the ACL allows
     * it. */
    CLEANUP(free_pointer) char *key = xasprintf("paddock:{%s}:in", queue);
    CLEANUP(answer_free) redisReply *answer = NULL;
    r = ask(visit, (const char *[]){"EXISTS", key, NULL}, &answer, err);
    if (r < 0)
        return r;
    if (answer_is_error(answer, "MOVED "))
        return redirect(visit, answer, err);
    if (answer_check(answer, err) < 0)
        return -ENOTCONN;
    if (span_is(hello_field(visit, "role"), "replica"))
        return fail(err, ENOTCONN, "it is a replica, not the primary");
    return 0;
}

static struct dialled keep(struct visit *visit, struct address primary) {
    struct dialled dialled = {visit->channel, primary};
    visit->channel = NULL;
    return dialled;
}

static int dial_primary(const struct endpoint *endpoint, struct address *address, const char *queue,
                        struct dialled *ret, struct error *err) {
    for (int i = 0; i <= MOST_REDIRECTS; i++) {
        CLEANUP(visit_end) struct visit visit = {endpoint, *address};
        int r = enter(&visit, queue, err);
        *address = visit.address;
        if (r == 0)
            *ret = keep(&visit, *address);
        if (r != -EXDEV)
            return r;
    }
    return fail(err, ENOTCONN, "the Cluster's nodes disagree on which of them holds the queue");
}

static int ask_for_primary(struct visit *sentinel, struct address *ret, struct error *err) {
    const char *service = sentinel->endpoint->service;
    CLEANUP(answer_free) redisReply *answer = NULL;
    int r =
        ask(sentinel, (const char *[]){"SENTINEL", "GET-MASTER-ADDR-BY-NAME", service, NULL}, &answer, err);
    if (r < 0 || answer_check(answer, err) < 0)
        return -ENOTCONN;
    if (!address_set(ret, answer_span(element(answer, 0)), span_number(answer_span(element(answer, 1)))))
        return fail(err, ENOTCONN, "this Sentinel knows no service called '%s'", service);
    return 0;
}

static int dial_by_sentinel(const struct endpoint *endpoint, struct address *address, const char *queue,
                            struct dialled *ret, struct error *err) {
    CLEANUP(visit_end) struct visit sentinel = {endpoint, *address};
    struct address primary = {0};
    int r = log_in(&sentinel, &endpoint->sentinel_login, err);
    if (r == 0)
        r = ask_for_primary(&sentinel, &primary, err);
    if (r < 0)
        return r;
    if (queue) {
        *address = primary;
        return dial_primary(endpoint, address, queue, ret, err);
    }
    r = tell(&sentinel, (const char *[]){"SUBSCRIBE", "+switch-master", NULL}, err);
    if (r == 0)
        *ret = keep(&sentinel, primary);
    return r;
}

static int dial_hosts(const struct endpoint *endpoint, const char *queue, struct dialled *ret,
                      struct error *err) {
    struct address list[HOSTS_MAX], failed[HOSTS_MAX];
    size_t count = hosts_copy(endpoint->hosts, list), failures = 0;
    CLEANUP(buf_free) struct buf reasons = {0};
    for (size_t i = 0; i < count; i++) {
        struct address reached = list[i];
        int r = (endpoint->service ? dial_by_sentinel : dial_primary)(endpoint, &reached, queue, ret, err);
        if (r == 0) {
            for (size_t j = 0; j < i; j++)
                hosts_rank(endpoint->hosts, &list[j], false);
            hosts_rank(endpoint->hosts, &reached, true);
            return 0;
        }

        size_t same = 0;
        while (same < failures && !address_equal(&failed[same], &reached))
            same++;
        /* Two servers that point at one dead primary mean that no failover has happened yet. The others would
         * say the same, each at the cost of a timeout. */
        if (same < failures && !address_equal(&reached, &list[i]) && !endpoint->service)
            break;
        if (same < failures)
            continue;
        failed[failures++] = reached;
        if (count > 1 || !address_equal(&reached, &list[i]))
            buf_printf(&reasons, "%s%s: ", reasons.len ? "; " : "", address_text(&reached).text);
        buf_add_str(&reasons, err->text);
    }
    return fail(err, ENOTCONN, "%s", buf_str(&reasons));
}

int dial(const struct endpoint *endpoint, const char *queue, struct dialled *ret, struct error *err) {
    int r = endpoint->socket_path ? dial_primary(endpoint, &(struct address){0}, queue, ret, err)
                                  : dial_hosts(endpoint, queue, ret, err);
    return r < 0 ? fail(err, ENOTCONN, "cannot use Redis at %s: %s", endpoint_describe(endpoint), err->text)
                 : 0;
}

/* Owns all that its thread reads, because nothing can interrupt a DNS lookup when the caller goes away. */
struct dialling {
    struct endpoint *endpoint;
    char *queue;
    struct dialled dialled;
    struct error err;
    dial_callback *done; /* NULL once cancelled */
    void *context;
};

static void work(void *context) {
    struct dialling *dialling = context;
    dial(dialling->endpoint, dialling->queue, &dialling->dialled, &dialling->err);
}

static void finish(void *context) {
    struct dialling *dialling = context;
    if (dialling->done)
        dialling->done(dialling->context, dialling->dialled, dialling->err.text);
    else
        channel_close(&dialling->dialled.channel);
    endpoint_free(dialling->endpoint);
    free(dialling->queue);
    free(dialling);
}

struct dialling *dial_start(struct loop *loop, const struct endpoint *endpoint, const char *queue,
                            dial_callback *done, void *context) {
    struct dialling *dialling = xmalloc(sizeof *dialling);
    *dialling = (struct dialling){.endpoint = endpoint_hold(endpoint),
                                  .queue = queue ? xstrdup(queue) : NULL,
                                  .done = done,
                                  .context = context};
    task_start(loop, work, finish, dialling);
    return dialling;
}

void dial_cancel(struct dialling **dialling) {
    if (*dialling)
        (*dialling)->done = NULL;
    *dialling = NULL;
}
