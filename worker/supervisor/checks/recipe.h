/* A recipe: all that must run again to get a job's result from its root frames, which are those that no job
 * made. That is the job, the chain that it continues, the jobs that made its kept frames, and so on back. */
#pragma once

#include "queue/consumer.h"
#include "worker/policies/policy.h"

/* Where one of a job's frames or stored files comes from. */
struct source {
    struct recipe_job *maker; /* the job whose value it is, or NULL */
    size_t root;              /* otherwise its place among the frames, or the files, of `recipe.roots` */
};

struct recipe_job {
    const struct job *job;
    const struct hash *frame_ids;
    const struct policy *policy;
    struct recipe_job *after; /* the step that it continues, or NULL */
    struct source *sources;   /* job_input_count of them; NULL for an ancestor that need not run */
    size_t last_use;          /* the last of the recipe's steps that binds its value, or 0 if none does */

    const struct ancestor *ancestor;    /* NULL for the checked job */
    bool ends_chain;                    /* A chain must be run up to it, for the sake of its value. */
    const struct recipe_job *chain_end; /* of the latest chain that was found to pass through it */
};

struct recipe {
    struct recipe_job *jobs; /* the ancestors, and last the checked job */
    size_t job_count;
    /* Whole chains, one after another. A job that continues none starts a fresh namespace. Where a chain
     * branches, the jobs before the branch come more than once. */
    struct recipe_job **steps;
    size_t step_count;

    /* The root frames and the stored files, in the form of a job, so that `struct inputs` can gather them. */
    struct job roots;
    struct hash root_ids[JOB_MAX_FRAMES];

    char *blind_spot; /* names data that reruns cannot change, so that no verdict may be clean; or NULL */
};

/* Fails, with the reason for a verdict, where the job cannot be run again. The lease and the ancestry must
 * outlive the recipe. Call recipe_free either way. */
int recipe_make(struct recipe *recipe, const struct lease *lease, const struct ancestry *ancestry,
                const struct policy_set *policies, struct error *err);

/* The place of a job's input among the descriptors that were gathered for `roots`. */
size_t recipe_root_of(const struct recipe *recipe, const struct recipe_job *job, size_t input);

void recipe_free(struct recipe *recipe);
