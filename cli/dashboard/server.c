#include "cli/dashboard/server.h"

#include "base/embedded.h"
#include "base/hash.h"
#include "cli/dashboard/api.h"

#include <openssl/crypto.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define BEARER "Bearer "

enum {
    /* A silent Redis holds one request for long. Those behind it give up, so that they do not pile up. */
    TURN_WAIT_S = 5,
};

static const struct route {
    const char *method;
    const char *path;
    int (*answer)(struct conn *conn, struct http_call *call, struct error *err);
} routes[] = {
    {"GET", "/api/overview", api_overview}, {"GET", "/api/letters", api_letters},
    {"GET", "/api/runs", api_runs},         {"GET", "/api/run", api_run},
    {"GET", "/api/job", api_job},           {"GET", "/api/live", api_live},
    {"GET", "/api/image", api_image},       {"POST", "/api/replay", api_replay},
    {"GET", "/metrics", api_metrics},
};

static const char *const file_types[][2] = {
    {".html", "text/html; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
};

/* By their hashes, so that the time taken shows neither the token's length nor how much of it was right. */
static bool has_token(const struct http_call *call, const char *token) {
    const char *header = http_header(call, "Authorization");
    if (!header || strncasecmp(header, BEARER, strlen(BEARER)) != 0)
        return false;
    struct hash given = hash_of(span_of(header + strlen(BEARER))), wanted = hash_of(span_of(token));
    return CRYPTO_memcmp(given.text, wanted.text, sizeof given.text) == 0;
}

/* The scheme is left out, since a proxy in front may have ended TLS. */
static bool is_from_other_site(const struct http_call *call) {
    const char *origin = http_header(call, "Origin"), *host = http_header(call, "Host");
    const char *authority = origin ? strstr(origin, "://") : NULL;
    return origin && !(authority && host && strcasecmp(authority + strlen("://"), host) == 0);
}

/* Another site can point its own name at 127.0.0.1, and the browser then takes this server for that site. It
 * still sends that name as the Host, and it has no token. */
static bool is_rebound(const struct dashboard *dashboard, const struct http_call *call) {
    const char *host = http_header(call, "Host");
    return !dashboard->token && !(host && http_host_is_loopback(host));
}

static void answer_from_redis(struct dashboard *dashboard, const struct route *route,
                              struct http_call *call) {
    struct timespec deadline = {time(NULL) + TURN_WAIT_S};
    if (pthread_mutex_timedlock(&dashboard->conn_lock, &deadline) != 0) {
        http_say(call, HTTP_UNAVAILABLE, "Redis is slow to answer");
        return;
    }
    struct error err;
    int result = route->answer(dashboard->conn, call, &err);
    pthread_mutex_unlock(&dashboard->conn_lock);
    if (result == -EINVAL)
        http_say(call, HTTP_BAD_REQUEST, "%s", err.text);
    else if (result < 0)
        http_say(call, result == -ENOENT ? HTTP_NOT_FOUND : HTTP_UNAVAILABLE, "%s", err.text);
}

static void answer_route(struct dashboard *dashboard, const struct route *route, struct http_call *call) {
    if (is_from_other_site(call))
        http_say(call, HTTP_FORBIDDEN, "the request's Origin is not its Host");
    else if (dashboard->token && !has_token(call, dashboard->token))
        http_say(call, HTTP_UNAUTHORIZED, "the token is missing or wrong");
    else if (strcmp(call->method, route->method) != 0)
        http_say(call, HTTP_WRONG_METHOD, "%s takes %s", route->path, route->method);
    /* For a browser that sends no Origin: a form cannot set a header, and another site's script may not. */
    else if (strcmp(route->method, "POST") == 0 && !http_header(call, "X-Paddock"))
        http_say(call, HTTP_FORBIDDEN, "a POST needs the header X-Paddock");
    else
        answer_from_redis(dashboard, route, call);
}

/* The page's files hold no data, and must load for the token to be asked for. */
static void answer_file(struct http_call *call) {
    const char *name = strcmp(call->path, "/") == 0 ? "/index.html" : call->path;
    const char *extension = strrchr(name, '.');
    CLEANUP(free_pointer) char *path = xasprintf("cli/dashboard/page%s", name);
    struct span file = embedded(path);
    for (size_t i = 0; file.data && extension && i < COUNT_OF(file_types); i++)
        if (strcmp(extension, file_types[i][0]) == 0) {
            call->type = file_types[i][1];
            buf_add_span(&call->body, file);
            return;
        }
    http_say(call, HTTP_NOT_FOUND, "there is no such page");
}

void dashboard_handle(void *context, struct http_call *call) {
    struct dashboard *dashboard = context;
    const struct route *route = routes;
    while (route < routes + COUNT_OF(routes) && strcmp(route->path, call->path) != 0)
        route++;
    if (strcmp(call->path, "/healthz") == 0)
        http_say(call, HTTP_OK, "ok");
    else if (is_rebound(dashboard, call))
        http_say(call, HTTP_FORBIDDEN,
                 "without a token, the dashboard answers only to localhost and 127.0.0.1");
    else if (route < routes + COUNT_OF(routes))
        answer_route(dashboard, route, call);
    else
        answer_file(call);
}
