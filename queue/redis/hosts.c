#include "queue/redis/hosts.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct hosts {
    pthread_mutex_t lock;
    struct address list[HOSTS_MAX];
    size_t count;
};

bool address_set(struct address *address, struct span host, long long port) {
    if (host.len == 0 || host.len >= sizeof address->host || port < 1 || port > 65535)
        return false;
    snprintf(address->host, sizeof address->host, "%.*s", SPAN_ARGS(host));
    address->port = (int)port;
    return true;
}

bool address_equal(const struct address *a, const struct address *b) {
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}

struct address_text address_text(const struct address *address) {
    struct address_text out;
    snprintf(out.text, sizeof out.text, strchr(address->host, ':') ? "[%s]:%d" : "%s:%d", address->host,
             address->port);
    return out;
}

struct hosts *hosts_new(void) {
    struct hosts *hosts = xcalloc(1, sizeof *hosts);
    pthread_mutex_init(&hosts->lock, NULL);
    return hosts;
}

void hosts_free(struct hosts *hosts) {
    if (!hosts)
        return;
    pthread_mutex_destroy(&hosts->lock);
    free(hosts);
}

static size_t position(const struct hosts *hosts, const struct address *address) {
    size_t i = 0;
    while (i < hosts->count && !address_equal(&hosts->list[i], address))
        i++;
    return i;
}

static struct address take(struct hosts *hosts, size_t i) {
    struct address taken = hosts->list[i];
    hosts->count--;
    memmove(&hosts->list[i], &hosts->list[i + 1], (hosts->count - i) * sizeof taken);
    return taken;
}

void hosts_add(struct hosts *hosts, const struct address *address) {
    pthread_mutex_lock(&hosts->lock);
    if (position(hosts, address) == hosts->count) {
        for (size_t i = hosts->count; hosts->count == HOSTS_MAX && i > 0; i--)
            if (hosts->list[i - 1].learnt)
                take(hosts, i - 1);
        if (hosts->count < HOSTS_MAX)
            hosts->list[hosts->count++] = *address;
    }
    pthread_mutex_unlock(&hosts->lock);
}

void hosts_rank(struct hosts *hosts, const struct address *address, bool answered) {
    pthread_mutex_lock(&hosts->lock);
    size_t from = position(hosts, address);
    if (from < hosts->count) {
        struct address moved = take(hosts, from);
        if (answered)
            memmove(&hosts->list[1], &hosts->list[0], hosts->count * sizeof moved);
        hosts->list[answered ? 0 : hosts->count] = moved;
        hosts->count++;
    }
    pthread_mutex_unlock(&hosts->lock);
}

size_t hosts_copy(struct hosts *hosts, struct address out[HOSTS_MAX]) {
    pthread_mutex_lock(&hosts->lock);
    size_t count = hosts->count;
    memcpy(out, hosts->list, count * sizeof *out);
    pthread_mutex_unlock(&hosts->lock);
    return count;
}
