/* What `doctor` tries: short programs that each overstep one layer, and what they aim at. */
#pragma once

#include "schemas/limits.h"
#include "schemas/reply.h"

#include <sys/types.h>

struct probe {
    const char *layer;
    const char *name;
    const char *attempt; /* "Can a job …?" */
    const char *policy;  /* one that switches off the layers in front of this one */
    const char *code;
    enum status status; /* how a cell must end */
    const char *rule;   /* and the rule of an event that it must have; NULL for any */
    struct limits limits;
};

extern const struct probe probes[];
extern const size_t probe_count;

/* A folder with two files and the probes' policies, a listener on the loopback address, and an idle process.
 */
struct targets {
    char *folder;
    int listener;
    pid_t bystander;
    struct buf prelude; /* a line of Python that binds `folder`, `port` and `bystander` */
};

/* Call targets_free either way. */
int targets_make(const char *parent, struct targets *ret, struct error *err);
void targets_free(struct targets *targets);

/* The probe's whole program, to be freed. */
char *probe_program(const struct probe *probe, const struct targets *targets, bool is_control);
