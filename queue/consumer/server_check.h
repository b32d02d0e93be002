/* Checks on the settings of Redis that the queue's promise rests on. */
#pragma once

#include "queue/redis/link.h"

/* Logs the settings that put the promise at risk. */
void server_check(struct link *link);
