/* The events that a cell sends while its job runs. All of it is async-signal-safe. */
#pragma once

#include "schemas/event.h"

void events_send(const struct event *event);

/* Sends a denial, unless it repeats an earlier one or there have been too many. */
void events_record(const struct event *event);

/* Whether a denial was recorded for this line. */
bool events_cover(int64_t line);

/* Forgets the denials of a chain's earlier steps. */
void events_reset(void);
