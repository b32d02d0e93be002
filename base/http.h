/* A small HTTP server on libmicrohttpd, for the worker's metrics and for the dashboard. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/loop.h"

#include <sys/socket.h>

enum http_status {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_UNAVAILABLE = 503,
};

struct http_address {
    const char *text; /* as the user gave it */
    struct sockaddr_storage socket;
    socklen_t len;
};

/* Reads "HOST:PORT" or "[IPV6]:PORT". `text` must outlive the result. Port 0 stands for any free one. */
int http_address_parse(const char *text, struct http_address *ret, struct error *err);
bool http_address_is_loopback(const struct http_address *address);

/* Whether a Host header names this machine in a way that no DNS server has a say in. */
bool http_host_is_loopback(const char *host);

/* A request, and the answer that the handler fills in. That starts as an empty 200 of plain text. */
struct http_call {
    const char *method; /* a HEAD comes as GET */
    const char *path;
    enum http_status status;
    const char *type;
    struct buf body;
    struct MHD_Connection *connection;
};

/* NULL where the request has none. */
const char *http_header(const struct http_call *call, const char *name);
const char *http_query(const struct http_call *call, const char *name);

/* Makes the answer one line of plain text. */
void http_say(struct http_call *call, enum http_status status, const char *format, ...) PRINTF_LIKE(3, 4);

struct http_options {
    const struct http_address *address;
    /* `handle` runs on this loop and must not block. With NULL, it runs on a thread of each connection. */
    struct loop *loop;
    void (*handle)(void *context, struct http_call *call);
    void *context;
};

struct http;

int http_start(const struct http_options *options, struct http **ret, struct error *err);
const char *http_url(const struct http *http); /* with the port that it got */
void http_stop(struct http *http);
