/* Reading Redis's answers, and telling its errors apart. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <hiredis/hiredis.h>

/* Also serves as a CLEANUP function. */
void answer_free(redisReply **answer);

/* The bytes of a string, status or error; absent for any other answer. */
struct span answer_span(const redisReply *answer);

/* In an answer to INFO, the rest of the line after `line_start`, such as "\naof_enabled:"; or absent. */
struct span answer_info(const redisReply *info, const char *line_start);

/* Whether it is an error whose first word is `code`, such as "NOSCRIPT". */
bool answer_has_code(const redisReply *answer, const char *code);

/* Whether it is an error that says that this node is handing the key's Cluster slot to another. */
bool answer_is_slot_moving(const redisReply *answer);

/* 0 unless it is an error. Then -ENOTCONN where a later try on a new connection may work, -ENOSPC where Redis
 * is out of memory, and -EREMOTE for the rest. */
int answer_check(const redisReply *answer, struct error *err);
