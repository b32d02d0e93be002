/* Runs a job's checks, one after the other. A cell that runs no job code chooses variants of the job's root
 * frames and judges the results; paddock_cell/calls.py describes what it is asked. The checker reruns the
 * job on each variant, in the job's own slot and in any that are idle. */
#pragma once

#include "queue/consumer.h"
#include "worker/frames/load.h"
#include "worker/supervisor/checks/lender.h"
#include "worker/supervisor/job/cell_runner.h"

struct checker;

/* All that these point at must outlive the checker. */
struct checker_options {
    struct consumer *consumer;
    struct frame_loader *loader;
    const struct policy_set *policies;
    struct lender *lender;
    const struct lease *lease;
    const struct cell_runner *model; /* the runner of the job itself */
    struct outcome *outcome;         /* gets the verdicts */
    void (*done)(void *context);     /* runs once, from the loop, and may free the checker */
    void *context;
};

/* Checks the job that ended ok with `report`, and takes the report's pick. */
struct checker *checker_start(const struct checker_options *options, struct report *report);

/* Whether it is done or not. It does nothing with NULL. */
void checker_free(struct checker *checker);
