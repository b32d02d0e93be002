/* Using a Python object writes its reference count, and so makes a cell copy the page that it lies on. The
 * count of an immortal object is never written. */
#pragma once

#include "base/error.h"

/* Collects garbage, and hides every object that is left from the collector, which would write to it too. */
void immortal_freeze(void);

/* Makes every live object immortal, and freezes it. Fails where this Python would still count references. */
int immortal_mark_all(struct error *err);
