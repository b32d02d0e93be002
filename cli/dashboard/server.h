/* What the dashboard answers, and to whom. */
#pragma once

#include "base/http.h"
#include "queue/redis/conn.h"

#include <pthread.h>

struct dashboard {
    const char *token; /* NULL where none is needed */
    struct conn *conn;
    pthread_mutex_t conn_lock;
};

/* For http_start, with the dashboard as its context. Safe on any thread. */
void dashboard_handle(void *context, struct http_call *call);
