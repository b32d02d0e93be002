/* The queue's Lua scripts and keys. schemas/keys.md describes both. */
#pragma once

#include "queue/redis/conn.h"
#include "schemas/wire.h"

/* Starts a call of queue/lua/NAME.lua. The script's own arguments follow. */
void script_begin(struct request *request, const char *name, const char *queue);

/* Calls a script whose answer is one packed value, and puts that in place of what `ret` held. */
int script_ask(struct conn *conn, struct request *request, struct buf *ret, struct error *err);

/* "paddock:{queue}:suffix", to be freed. */
char *queue_key(const char *queue, const char *suffix);
void request_add_key(struct request *request, const char *queue, const char *suffix);
