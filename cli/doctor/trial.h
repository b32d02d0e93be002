/* Runs each probe twice: in plain Python, where it must work, and in a real cell, where it must not. */
#pragma once

#include "cli/doctor/probes.h"
#include "cli/options/host.h"

enum verdict {
    VERDICT_ENFORCED,
    VERDICT_OPEN,    /* it worked in the cell too */
    VERDICT_UNKNOWN, /* it failed in plain Python, or in the cell for another reason */
};

struct finding {
    enum verdict verdict;
    struct error detail;
};

struct trial {
    struct finding *findings; /* one per probe */
    struct buf description;   /* the zygote's ZYGOTE_READY payload */
    struct buf tuning;        /* its ZYGOTE_TUNED payload */
};

/* Fails where no cell can be had. Call trial_free either way. */
int trial_run(const struct host_choice *host, struct trial *ret, struct error *err);
void trial_free(struct trial *trial);
