/* What commands print on stdout. Users' text stays text. */
#pragma once

#include "schemas/wire.h"

/* Prints each value in `packed` as one line of strict JSON. Extension values, which only pandas can read, go
 * through Python; anything else is done here. */
int print_json(struct span packed, struct error *err);

/* Has Python print a packed value: `command` is "show" or "json". */
int print_through_pandas(const char *command, struct span packed, struct error *err);

/* Fails where anything printed so far could not be written. This and the two above give -EPIPE once the
 * reader has gone: a command that prints a stream stops there, and complain_error stays silent about it. */
int output_flush(struct error *err);

/* Rows of text in aligned columns. The first row is the heading. Starts as {.columns = N}. */
struct table {
    size_t columns;
    char **cells;
    size_t count;
};

void table_add(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3); /* the next cell */
void table_add_all(struct table *table, const char *const *cells);              /* one for each column */
void table_print(const struct table *table);
void table_free(struct table *table);

/* Short texts for a person: "1.5 MB", "3 min", "2026-01-31 14:02:11". */
struct phrase {
    char text[32];
};

struct phrase phrase_bytes(uint64_t bytes);
struct phrase phrase_duration(int64_t ms);
struct phrase phrase_time(int64_t unix_ms);

/* Draws a progress bar on stderr where that is a terminal, and clears it when `done` reaches `total`. */
void progress_show(const char *what, uint64_t done, uint64_t total);
