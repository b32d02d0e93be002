/* One Redis command, built argument by argument, for a `conn` or a `link`. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <hiredis/hiredis.h>

struct script {
    struct span source;
    char sha[41];
};

/* Starts as {0}. Sending it empties it. */
struct request {
    const struct script *script; /* must outlive the request */
    struct buf arguments;        /* room for the command's head, then these as Redis's protocol has them */
    size_t count;
    int block_ms; /* how long Redis may rightly stay silent: a blocking command's own timeout */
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

/* For CLEANUP. */
void answer_free(redisReply **answer);

/* The bytes of a string, status or error; absent for any other answer. */
struct span answer_span(const redisReply *answer);

/* In an answer to INFO, the rest of the line after `line_start`, such as "\naof_enabled:"; or absent. */
struct span answer_info(const redisReply *info, const char *line_start);

/* Whether it is an error that starts with `words`. */
bool answer_is_error(const redisReply *answer, const char *words);

/* 0 unless it is an error. Else -ENOTCONN where a later try on a fresh connection may work, -ENOSPC or
 * -EREMOTE. */
int answer_check(const redisReply *answer, struct error *err);
