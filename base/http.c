#include "base/http.h"

#include "base/io.h"

#include <dlfcn.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY "libmicrohttpd.so.12"
#define PLAIN_TEXT "text/plain; charset=utf-8"

enum {
    MOST_CONNECTIONS = 256,
    IDLE_S = 10,
};

/* Linking to the library would load GnuTLS and ten more for every command, and double its time to start. So
 * it is loaded by those that serve. */
static struct {
    __typeof__(MHD_start_daemon) *start_daemon;
    __typeof__(MHD_stop_daemon) *stop_daemon;
    __typeof__(MHD_get_daemon_info) *get_daemon_info;
    __typeof__(MHD_get_timeout) *get_timeout;
    __typeof__(MHD_run) *run;
    __typeof__(MHD_lookup_connection_value) *lookup_connection_value;
    __typeof__(MHD_create_response_from_buffer) *create_response_from_buffer;
    __typeof__(MHD_add_response_header) *add_response_header;
    __typeof__(MHD_queue_response) *queue_response;
    __typeof__(MHD_destroy_response) *destroy_response;
} mhd;

/* On every answer. A page may use its own scripts, styles and API, and nothing else; other sites may neither
 * frame nor embed anything. */
static const char *const fixed_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
     "img-src blob: data:; base-uri 'none'; form-action 'none'; "
     "frame-ancestors 'none'; require-trusted-types-for 'script'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

struct http {
    struct http_options options;
    struct MHD_Daemon *daemon;
    char *url;
    struct watch watch;
    struct timer timer;
};

static int load_library(struct error *err) {
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
#define LOAD(name) (mhd.name = dlsym(library, "MHD_" #name))
    if (library && LOAD(start_daemon) && LOAD(stop_daemon) && LOAD(get_daemon_info) && LOAD(get_timeout) &&
        LOAD(run) && LOAD(lookup_connection_value) && LOAD(create_response_from_buffer) &&
        LOAD(add_response_header) && LOAD(queue_response) && LOAD(destroy_response))
        return 0;
    return fail(err, ENOENT, "serving HTTP needs libmicrohttpd: %s", dlerror());
}

const char *http_header(const struct http_call *call, const char *name) {
    return mhd.lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

const char *http_query(const struct http_call *call, const char *name) {
    return mhd.lookup_connection_value(call->connection, MHD_GET_ARGUMENT_KIND, name);
}

void http_say(struct http_call *call, enum http_status status, const char *format, ...) {
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    call->status = status;
    call->type = PLAIN_TEXT;
    call->body.len = 0;
    buf_printf(&call->body, "%s\n", text);
}

static enum MHD_Result send_answer(struct http_call *call) {
    struct MHD_Response *response =
        mhd.create_response_from_buffer(call->body.len, call->body.data, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    mhd.add_response_header(response, "Content-Type", call->type);
    for (size_t i = 0; i < COUNT_OF(fixed_headers); i++)
        mhd.add_response_header(response, fixed_headers[i][0], fixed_headers[i][1]);
    if (call->status == HTTP_UNAUTHORIZED)
        mhd.add_response_header(response, "WWW-Authenticate", "Bearer");
    enum MHD_Result result = mhd.queue_response(call->connection, call->status, response);
    mhd.destroy_response(response);
    return result;
}

/* Called once for the head, then for each part of the body, which nothing here reads, and once at the end. An
 * answer given before that would close the connection. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *body, size_t *body_len,
                                  void **seen) {
    struct http *http = context;
    if (!*seen || *body_len > 0) {
        *seen = http;
        *body_len = 0;
        return MHD_YES;
    }
    struct http_call call = {strcmp(method, "HEAD") == 0 ? "GET" : method, path, HTTP_OK, PLAIN_TEXT,
                             .connection = connection};
    http->options.handle(http->options.context, &call);
    enum MHD_Result result = send_answer(&call);
    buf_free(&call.body);
    return result;
}

/* With no connection open there is no timer, so a server that nobody asks never wakes its loop. */
static void advance(void *context) {
    struct http *http = context;
    MHD_UNSIGNED_LONG_LONG wait_ms;
    mhd.run(http->daemon);
    if (mhd.get_timeout(http->daemon, &wait_ms) == MHD_YES)
        timer_start(&http->timer, http->options.loop, (int64_t)wait_ms, advance, http);
    else
        timer_stop(&http->timer);
}

static void on_ready(void *context, uint32_t events) {
    advance(context);
}

/* The library would do this too, but would not say why it failed. */
static int listen_at(const struct http_address *address, struct error *err) {
    int on = 1, fd = socket(address->socket.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, (const struct sockaddr *)&address->socket, address->len) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int result = fail_errno(err, "cannot listen on %s", address->text);
    close_fd(&fd);
    return result;
}

static char *url_of(int fd) {
    struct sockaddr_storage bound = {0};
    socklen_t len = sizeof bound;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(fd, (struct sockaddr *)&bound, &len);
    getnameinfo((struct sockaddr *)&bound, len, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return xasprintf(bound.ss_family == AF_INET6 ? "http://[%s]:%s/" : "http://%s:%s/", host, port);
}

int http_start(const struct http_options *options, struct http **ret, struct error *err) {
    if (load_library(err) < 0)
        return -ENOENT;
    int fd = listen_at(options->address, err);
    if (fd < 0)
        return fd;
    struct http *http = xmalloc(sizeof *http);
    *http = (struct http){.options = *options, .url = url_of(fd)};
    unsigned flags = options->loop
                         ? MHD_USE_EPOLL
                         : MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC;
    http->daemon = mhd.start_daemon(flags, 0, NULL, NULL, on_request, http, MHD_OPTION_LISTEN_SOCKET, fd,
                                    MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
                                    MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_S, MHD_OPTION_END);
    if (!http->daemon) {
        http_stop(http);
        return fail(err, EIO, "libmicrohttpd cannot serve on %s", options->address->text);
    }
    if (options->loop)
        watch_start(&http->watch, options->loop,
                    mhd.get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, EPOLLIN, on_ready,
                    http);
    *ret = http;
    return 0;
}

const char *http_url(const struct http *http) {
    return http->url;
}

void http_stop(struct http *http) {
    if (!http)
        return;
    watch_stop(&http->watch);
    timer_stop(&http->timer);
    if (http->daemon)
        mhd.stop_daemon(http->daemon);
    free(http->url);
    free(http);
}
