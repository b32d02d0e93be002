/* Guessing which name a mistyped word was meant to be. */
#pragma once

#include "base/string_list.h"

/* The nearest of `names`, or NULL where none is close enough to be worth suggesting. */
const char *suggest_name(struct span word, const struct strings *names);
