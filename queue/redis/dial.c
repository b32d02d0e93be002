#include "queue/redis/dial.h"

#include "base/task.h"

#include <stdlib.h>
#include <string.h>

enum {
    TIMEOUT_MS = 3000,
    MOST_REDIRECTS = 4
};

/* Does what the queue's scripts do and a server that imitates Redis may not: it declares flags, uses a key
 * that it was not given, and calls two Lua libraries. */
static const char trial_script[] = "#!lua flags=no-writes\n"
                                   "redis.call('EXISTS', KEYS[1] .. ':undeclared')\n"
                                   "return cmsgpack.pack(struct.pack('B', 1))";

/* A connection to one server, while the dial finds out what that server is. */
struct visit {
    const struct endpoint *endpoint;
    struct address address;
    struct redis_socket *socket;
    redisReply *hello;
    bool slot_moving;
};

static void visit_end(struct visit *visit) {
    redis_socket_close(&visit->socket);
    answer_free(&visit->hello);
}

/* `words` ends with NULL. */
static int ask(struct visit *visit, const char *const *words, redisReply **ret, struct error *err) {
    CLEANUP(request_free) struct request request = {0};
    for (; *words; words++)
        request_add_str(&request, *words);
    return redis_socket_call(visit->socket, &request, TIMEOUT_MS, ret, err);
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
    /* hiredis ends its strings with a NUL. */
    return text.data ? strtoll((const char *)text.data, NULL, 10) : 0;
}

static bool still_answers(struct visit *visit) {
    struct error unused;
    CLEANUP(answer_free) redisReply *answer = NULL;
    return ask(visit, (const char *[]){"PING", NULL}, &answer, &unused) == 0;
}

static int explain_refused_hello(struct visit *visit, struct error *err) {
    const redisReply *answer = visit->hello;
    if (answer_has_code(answer, "NOAUTH"))
        return fail(err, ENOTCONN, "it needs a password (NOAUTH)");
    if (answer_has_code(answer, "WRONGPASS"))
        return fail(err, ENOTCONN, "it refused the user name or the password (WRONGPASS)");
    /* A server that does not know the command quotes its arguments, the password among them. */
    int shown = (int)strcspn(answer->str, "'`\"");
    /* A server that has too many clients answers ERR as well, but it then closes the connection. */
    if (answer_has_code(answer, "ERR") && still_answers(visit))
        return fail(err, EPROTONOSUPPORT, "paddock needs Redis 7.0 or later, and it refused HELLO: %.*s",
                    shown, answer->str);
    return fail(err, ENOTCONN, "it refused HELLO: %.*s", shown, answer->str);
}

/* HELLO needs no permission, and tells the server's version, mode and role. */
static int log_in(struct visit *visit, const struct login *login, struct error *err) {
    const struct address *address = visit->address.port ? &visit->address : NULL;
    int r = redis_socket_open(visit->endpoint, address, TIMEOUT_MS, &visit->socket, err);
    if (r < 0)
        return r;
    const char *auth = login->user || login->password ? "AUTH" : NULL;
    const char *user = login->user ? login->user : "default",
               *password = login->password ? login->password : "";
    r = ask(visit, (const char *[]){"HELLO", "2", auth, user, password, NULL}, &visit->hello, err);
    /* Where the client's TLS settings are wrong, Redis closes the connection and does not say why. */
    if (r == -ENOTCONN && address)
        error_set(err, "%s: %s", err->text,
                  visit->endpoint->tls ? "it may want a client certificate (ssl_certfile)"
                                       : "if this port serves TLS, use rediss://");
    if (r < 0)
        return r;
    return visit->hello->type == REDIS_REPLY_ERROR ? explain_refused_hello(visit, err) : 0;
}

/* For a command whose answer matters only if it is an error. */
static int run_command(struct visit *visit, const char *const *words, struct error *err) {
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

/* Notes the Cluster's other nodes, to ask them if this one dies. If the ACL forbids it, only the URL's are
 * known. */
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

/* Points the visit at the node that "MOVED slot host:port" names, and returns -EXDEV. */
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
        return fail(err, EPROTONOSUPPORT, "it is version %.*s, and paddock needs Redis 7.0 or later",
                    SPAN_ARGS(version));
    if (visit->address.learnt && !span_is(mode, "cluster"))
        return fail(err, ENOTCONN, "it has left the Cluster");
    return 0;
}

/* The trial script also shows whether the queue's slot is here, the data is loaded and the ACL allows the
 * keys. */
static int try_script(struct visit *visit, const char *queue, struct error *err) {
    /* This key never exists, so Redis answers ASK for as long as the slot is moving. */
    CLEANUP(free_pointer) char *key = xasprintf("paddock:{%s}:absent", queue);
    CLEANUP(answer_free) redisReply *answer = NULL;
    int r = ask(visit, (const char *[]){"EVAL", trial_script, "1", key, NULL}, &answer, err);
    if (r < 0)
        return r;
    if (answer_has_code(answer, "MOVED"))
        return redirect(visit, answer, err);
    visit->slot_moving = answer_is_slot_moving(answer);
    r = visit->slot_moving ? 0 : answer_check(answer, err);
    if (r == -EREMOTE && !answer_has_code(answer, "NOPERM"))
        return fail(
            err, EPROTONOSUPPORT,
            "paddock needs Lua scripts with flags, undeclared keys, cmsgpack and struct, and it refused a "
            "trial of them: %s",
            answer->str);
    return r;
}

/* Returns -EXDEV, with the visit's address changed, where the Cluster keeps the queue on another node. */
static int reach_queue(struct visit *visit, const char *queue, struct error *err) {
    int r = log_in(visit, &visit->endpoint->login, err);
    if (r == 0)
        r = check_kind(visit, err);
    if (r == 0 && span_is(hello_field(visit, "mode"), "cluster"))
        r = learn_nodes(visit, err);
    if (r == 0 && visit->endpoint->db > 0) {
        CLEANUP(free_pointer) char *db = xasprintf("%d", visit->endpoint->db);
        r = run_command(visit, (const char *[]){"SELECT", db, NULL}, err);
    }
    if (r == 0)
        r = try_script(visit, queue, err);
    if (r == 0 && span_is(hello_field(visit, "role"), "replica"))
        return fail(err, ENOTCONN, "it is a replica, not the primary");
    return r;
}

static struct dialled take_socket(struct visit *visit, struct address primary) {
    struct dialled dialled = {visit->socket, primary, visit->slot_moving};
    visit->socket = NULL;
    return dialled;
}

static int dial_primary(const struct endpoint *endpoint, struct address *address, const char *queue,
                        struct dialled *ret, struct error *err) {
    for (int i = 0; i <= MOST_REDIRECTS; i++) {
        CLEANUP(visit_end) struct visit visit = {endpoint, *address};
        int r = reach_queue(&visit, queue, err);
        *address = visit.address;
        if (r == 0)
            *ret = take_socket(&visit, *address);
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
    r = run_command(&sentinel, (const char *[]){"SUBSCRIBE", "+switch-master", NULL}, err);
    if (r == 0)
        *ret = take_socket(&sentinel, primary);
    return r;
}

static int dial_hosts(const struct endpoint *endpoint, const char *queue, struct dialled *ret,
                      struct error *err) {
    struct address list[HOSTS_MAX], failed[HOSTS_MAX];
    size_t count = hosts_copy(endpoint->hosts, list), failures = 0;
    CLEANUP(buf_free) struct buf reasons = {0};
    int code = EPROTONOSUPPORT;
    for (size_t i = 0; i < count; i++) {
        struct address reached = list[i];
        int r = (endpoint->service ? dial_by_sentinel : dial_primary)(endpoint, &reached, queue, ret, err);
        if (r == 0) {
            for (size_t j = 0; j < i; j++)
                hosts_rank(endpoint->hosts, &list[j], false);
            hosts_rank(endpoint->hosts, &reached, true);
            return 0;
        }

        if (r != -EPROTONOSUPPORT)
            code = ENOTCONN;
        size_t same = 0;
        while (same < failures && !address_equal(&failed[same], &reached))
            same++;
        /* Where a second Cluster node redirects to the same dead primary, no failover has happened yet. The
         * other nodes would do so too, and each would cost a timeout. */
        if (same < failures && !address_equal(&reached, &list[i]) && !endpoint->service)
            break;
        if (same < failures)
            continue;
        failed[failures++] = reached;
        if (count > 1 || !address_equal(&reached, &list[i]))
            buf_printf(&reasons, "%s%s: ", reasons.len ? "; " : "", address_text(&reached).text);
        buf_add_str(&reasons, err->text);
    }
    return fail(err, code, "%s", buf_str(&reasons));
}

int dial(const struct endpoint *endpoint, const char *queue, struct dialled *ret, struct error *err) {
    int r = endpoint->socket_path ? dial_primary(endpoint, &(struct address){0}, queue, ret, err)
                                  : dial_hosts(endpoint, queue, ret, err);
    if (r == 0)
        return 0;
    return fail(err, r == -EPROTONOSUPPORT ? EPROTONOSUPPORT : ENOTCONN, "cannot use Redis at %s: %s",
                endpoint_describe(endpoint), err->text);
}

int dial_refuse_unfit_server(const struct endpoint *endpoint, const char *queue, struct error *err) {
    struct dialled dialled = {0};
    int r = dial(endpoint, queue, &dialled, err);
    redis_socket_close(&dialled.socket);
    return r == -EPROTONOSUPPORT ? r : 0;
}

/* It owns all that its thread reads. A DNS lookup cannot be interrupted, so the thread may outlive the
 * caller. */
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
        redis_socket_close(&dialling->dialled.socket);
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
