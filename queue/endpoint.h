/* Where Redis is, and how to log in to it. docs/redis.md describes the URLs. */
#pragma once

#include "base/error.h"

/* Never changes once parsed, so threads may share it. */
struct endpoint;

/* All that a connection needs is in the URL: redis://, rediss://, unix:///path and redis+sentinel://, with
 * query parameters for TLS files and a password file. A Cluster needs no mention. Errors show no secret. */
int endpoint_parse(const char *url, struct endpoint **ret, struct error *err);
void endpoint_free(struct endpoint *endpoint);

/* The URL without its secrets, for logs and messages. */
const char *endpoint_describe(const struct endpoint *endpoint);
