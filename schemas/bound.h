/* A window's `since` or `until`: an ISO 8601 year, month or date, or a time with or without an offset. */
#pragma once

#include "base/buf.h"

/* The seconds that it covers, from 1970: in UTC if `zoned`, else on the frame's own clock. */
struct bound {
    int64_t first_s;
    int64_t last_s;
    bool zoned;
};

/* False for any other text, and for a day or a time that does not exist. */
bool bound_parse(struct span text, struct bound *ret);
