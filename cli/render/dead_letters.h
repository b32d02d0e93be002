/* Printing dead letters. */
#pragma once

#include "queue/dead.h"

/* A table, or a line of JSON for each. */
int dead_print_page(const struct dead_page *page, bool json, struct error *err);

/* `letter` is what dead_show gave. `message` is absent where it is too large to show. */
int dead_print_letter(struct wire_item letter, struct span message, bool json, struct error *err);
