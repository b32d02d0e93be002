/* A sweep's results as rows and columns. */
#pragma once

#include "base/string_list.h"
#include "schemas/wire.h"

struct sweep_column {
    const char *field; /* of a row */
    struct span key;   /* within that field; absent for the field itself */
};

/* A row is a packed map: {params, status, value, lookahead, placebo, fault, …}. */
struct sweep_table {
    struct buf *rows;
    size_t row_count;
    struct strings headings;
    struct sweep_column *columns; /* one per heading */
    bool best_first;              /* It has been sorted by a number in the points' values. */
};

/* Finds the columns that the rows call for: the parameters, the status, each key of a dict value, and so on.
 */
void sweep_table_lay_out(struct sweep_table *table);

/* `order` is a heading, or a dash and a heading for the largest first. Missing values and NaN come last. */
int sweep_table_sort(struct sweep_table *table, const char *order, struct error *err);

void sweep_table_print(const struct sweep_table *table);
void sweep_table_print_csv(const struct sweep_table *table);
void sweep_table_free(struct sweep_table *table);
