#include "schemas/check.h"

const char *const check_names[CHECK_COUNT] = {"lookahead", "placebo"};
