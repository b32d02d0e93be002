/* Where Redis is, and how to log in to it. docs/redis.md describes the URLs. */
#pragma once

#include "base/error.h"
#include "queue/redis/hosts.h"

#include <stdatomic.h>

struct login {
    char *user; /* either may be NULL */
    char *password;
    char *password_file; /* where that was read from, or NULL */
};

struct tls_files {
    char *authority; /* NULL for the host's own trust store */
    char *certificate;
    char *key;
};

/* A key that has no file of its own is in the certificate's. */
static inline const char *tls_files_key(const struct tls_files *files) {
    return files->key ? files->key : files->certificate;
}

/* Threads may share it: only `hosts`, which has a lock, changes after parsing. */
struct endpoint {
    char *socket_path;   /* for unix://, which has no hosts */
    struct hosts *hosts; /* These are Sentinels if there is a `service`. */
    char *service;
    int db;
    struct login login;
    struct login sentinel_login;
    bool tls;
    struct tls_files tls_files;
    char *description;
    atomic_int holders;
};

/* All that a connection needs is in the URL: redis://, rediss://, unix:///path and redis+sentinel://, with
 * query parameters for TLS files and a password file. A Cluster is recognised on connecting. Errors show no
 * secret. */
int endpoint_parse(const char *url, struct endpoint **ret, struct error *err);
void endpoint_free(struct endpoint *endpoint);

/* Takes another reference, for a thread that may outlive the owner. endpoint_free drops one. */
struct endpoint *endpoint_hold(const struct endpoint *endpoint);

/* The files that hold its passwords and its TLS key. A path is NULL where there is no such file. */
struct secret_files {
    const char *paths[3];
};

struct secret_files endpoint_secret_files(const struct endpoint *endpoint);

/* The URL without its secrets, for logs and messages. */
const char *endpoint_describe(const struct endpoint *endpoint);
