/* The servers that may know where a queue is, in the order in which to try them. Any thread may use the list.
 *
 * All of a process's connections share one list, so a new one benefits from what the others learnt: which
 * Sentinel answers, and which Cluster nodes exist besides those in the URL. */
#pragma once

#include "base/buf.h"

enum {
    HOSTS_MAX = 32
};

struct address {
    char host[256];
    int port;
    bool learnt; /* from a Cluster, rather than from the URL */
};

struct address_text {
    char text[272];
};

/* False if the host is empty or too long, or the port is out of range. */
bool address_set(struct address *address, struct span host, long long port);
bool address_equal(const struct address *a, const struct address *b);
struct address_text address_text(const struct address *address);

struct hosts *hosts_new(void);
void hosts_free(struct hosts *hosts);

/* Adds it at the end, unless it is already there. A full list first drops its last learnt address. */
void hosts_add(struct hosts *hosts, const struct address *address);

/* Moves it to the front if it `answered`, else to the back. */
void hosts_rank(struct hosts *hosts, const struct address *address, bool answered);

size_t hosts_copy(struct hosts *hosts, struct address out[HOSTS_MAX]);
