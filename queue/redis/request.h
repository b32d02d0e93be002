/* One Redis command, built argument by argument, for a `conn` or a `link`. */
#pragma once

#include "queue/redis/answer.h"

struct script {
    struct span source;
    char sha[41];
};

/* Starts as {0}. Sending it empties it. */
struct request {
    const struct script *script; /* must outlive the request */
    struct buf arguments;        /* already encoded in Redis's protocol */
    size_t count;
    int block_ms; /* a blocking command's timeout, during which Redis's silence is no fault */
};

/* Makes this a call of `script`: the arguments are then the count of keys, the keys, and the rest. It is sent
 * by its hash, and again whole if Redis has forgotten it. */
void request_script(struct request *request, const struct script *script);

void request_add(struct request *request, struct span argument);
void request_add_str(struct request *request, const char *argument);
void request_add_int(struct request *request, int64_t argument);
void request_addf(struct request *request, const char *format, ...) PRINTF_LIKE(2, 3);
void request_free(struct request *request);

/* The bytes to send, which live until the request changes. */
struct span request_bytes(struct request *request);

/* If `answer` says that Redis has forgotten the script, makes the request carry it whole, to be sent again.
 */
bool request_needs_script(struct request *request, const redisReply *answer);
