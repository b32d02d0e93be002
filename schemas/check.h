/* The checks that a job can ask for. Each name is a word of the job's `check`, and a field of the reply. */
#pragma once

enum check {
    CHECK_LOOKAHEAD,
    CHECK_PLACEBO,
    CHECK_COUNT,
};

extern const char *const check_names[CHECK_COUNT];
