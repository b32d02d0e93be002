/* The signals that end a cell. */
#pragma once

#include "base/error.h"

/* In the zygote, so that cells inherit the handlers and pay nothing for them. */
int signals_prepare(struct error *err);
