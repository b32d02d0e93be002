#include "worker/supervisor/checks/recipe.h"

#include "schemas/job_files.h"
#include "schemas/value.h"
#include "worker/supervisor/job/window.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_STEPS = 10000,
};

static void note_blind_spot(struct recipe *recipe, const struct recipe_job *job, const char *what) {
    if (recipe->blind_spot)
        return;
    recipe->blind_spot = job->ancestor
                             ? xasprintf("the job \"%s\", which this one builds on, %s", job->job->id, what)
                             : xasprintf("the job %s", what);
}

static bool holds_table(struct span packed) {
    for (struct wire_item item; wire_step(&packed, &item);)
        if (item.type == WIRE_EXT && item.integer == VALUE_TABLE)
            return true;
    return false;
}

/* Native code can read a file unseen, so it is enough that the job was able to. */
static void find_other_data(struct recipe *recipe, const struct recipe_job *job) {
    const struct job_file *file = job_data_file(job->job);
    CLEANUP(buf_free) struct buf what = {0};
    if (file)
        buf_printf(&what, "has the file \"%.*s\"", SPAN_ARGS(file->path));
    else if (job->policy->read_paths.count > 0)
        buf_printf(&what, "can read the `read_paths` of the policy \"%s\"", job->policy->name);
    else if (holds_table(job->job->params))
        buf_add_str(&what, "has a DataFrame or a Series in `params`");
    else
        return;
    buf_add_str(&what, ", and a check can change only the data of frames");
    note_blind_spot(recipe, job, buf_str(&what));
}

static size_t add_root_frame(struct recipe *recipe, const struct hash *id, const struct job_frame *frame) {
    struct job *roots = &recipe->roots;
    struct hash key = window_key(id, frame);
    for (size_t i = 0; i < roots->frame_count; i++)
        if (strcmp(recipe->root_ids[i].text, id->text) == 0 &&
            strcmp(window_key(id, &roots->frames[i]).text, key.text) == 0)
            return i;
    roots->frames = xrealloc(roots->frames, (roots->frame_count + 1) * sizeof *roots->frames);
    roots->frames[roots->frame_count] = *frame;
    return roots->frame_count++;
}

static size_t add_root_file(struct job *roots, const struct job_file *file) {
    for (size_t i = 0; i < roots->file_count; i++)
        if (strcmp(roots->files[i].id.text, file->id.text) == 0)
            return i;
    roots->files = xrealloc(roots->files, (roots->file_count + 1) * sizeof *roots->files);
    roots->files[roots->file_count] = *file;
    roots->stored_file_count++;
    return roots->file_count++;
}

/* NULL where the frame is to be a root. */
static struct recipe_job *find_maker(struct recipe *recipe, const struct recipe_job *job, size_t frame,
                                     const struct ancestry *ancestry) {
    if (!ancestry)
        return NULL;
    int maker = (job->ancestor ? job->ancestor->makers : ancestry->makers)[frame];
    if (maker < 0 || job->job->frames[frame].lag_s == 0)
        return maker < 0 ? NULL : &recipe->jobs[maker];
    /* Made again from cut frames, it would hold the rows that its lag is there to withhold. */
    CLEANUP(free_pointer)
    char *what =
        xasprintf("binds the kept frame %.*s with a `lag_s`, so the job that made it was not checked",
                  SPAN_ARGS(job->job->frames[frame].variable));
    note_blind_spot(recipe, job, what);
    return NULL;
}

static int find_sources(struct recipe *recipe, struct recipe_job *job, const struct ancestry *ancestry,
                        const struct policy_set *policies, struct error *err) {
    if (!(job->policy = policy_set_find(policies, job->job->policy, err)))
        return fail(err, EINVAL,
                    "this worker lacks the policy \"%s\" of the job \"%s\", which this one builds on",
                    job->job->policy, job->job->id);
    find_other_data(recipe, job);
    job->sources = xcalloc(job_input_count(job->job) + 1, sizeof *job->sources);
    for (size_t i = 0; i < job_input_count(job->job); i++) {
        struct source *source = &job->sources[i];
        bool is_frame = i < job->job->frame_count;
        if (is_frame && (source->maker = find_maker(recipe, job, i, ancestry)))
            continue;
        source->root = is_frame ? add_root_frame(recipe, &job->frame_ids[i], &job->job->frames[i])
                                : add_root_file(&recipe->roots, job_stored_file(job->job, i));
        if (job_input_count(&recipe->roots) > JOB_MAX_FRAMES)
            return fail(err, E2BIG, "the job and those that it builds on use more than %d frames and files",
                        JOB_MAX_FRAMES);
        if (is_frame)
            recipe->root_ids[source->root] = job->frame_ids[i];
    }
    return 0;
}

/* Follows the chain that ends at `end`. A frame that is made outside it needs a chain of its own. */
static int trace_chain(struct recipe *recipe, struct recipe_job *end, const struct ancestry *ancestry,
                       const struct policy_set *policies, struct error *err) {
    for (struct recipe_job *job = end; job; job = job->after) {
        job->chain_end = end;
        if (++recipe->step_count > MOST_STEPS)
            return fail(err, E2BIG, "each rerun would take more than %d jobs", MOST_STEPS);
    }
    for (struct recipe_job *job = end; job; job = job->after) {
        if (!job->sources && find_sources(recipe, job, ancestry, policies, err) < 0)
            return -EINVAL;
        for (size_t i = 0; i < job->job->frame_count; i++)
            if (job->sources[i].maker && job->sources[i].maker->chain_end != end)
                job->sources[i].maker->ends_chain = true;
    }
    return 0;
}

/* Every job comes after those that it depends on, so chains can run in the order of their last jobs. */
static void order_steps(struct recipe *recipe) {
    recipe->steps = xcalloc(recipe->step_count, sizeof(struct recipe_job *));
    size_t place = recipe->step_count;
    for (struct recipe_job *end = recipe->jobs + recipe->job_count; end-- > recipe->jobs;)
        for (struct recipe_job *job = end->ends_chain ? end : NULL; job; job = job->after)
            recipe->steps[--place] = job;
    for (size_t step = 0; step < recipe->step_count; step++)
        for (size_t i = 0; i < recipe->steps[step]->job->frame_count; i++)
            if (recipe->steps[step]->sources[i].maker)
                recipe->steps[step]->sources[i].maker->last_use = step;
}

/* With no ancestry, the job stands alone and all its frames are roots. */
static int trace(struct recipe *recipe, const struct lease *lease, const struct ancestry *ancestry,
                 const struct policy_set *policies, struct error *err) {
    size_t count = ancestry ? ancestry->count : 0;
    struct recipe_job *jobs = xcalloc(count + 1, sizeof *jobs);
    *recipe = (struct recipe){jobs, count + 1};
    for (size_t i = 0; i < count; i++) {
        const struct ancestor *ancestor = &ancestry->steps[i];
        jobs[i] = (struct recipe_job){&ancestor->job, ancestor->frame_ids, .ancestor = ancestor,
                                      .after = ancestor->after < 0 ? NULL : &jobs[ancestor->after]};
    }
    jobs[count] =
        (struct recipe_job){&lease->job, lease->frame_ids, .ends_chain = true,
                            .after = ancestry && ancestry->after >= 0 ? &jobs[ancestry->after] : NULL};
    for (size_t i = count + 1; i-- > 0;)
        if (jobs[i].ends_chain && trace_chain(recipe, &jobs[i], ancestry, policies, err) < 0)
            return -EINVAL;
    order_steps(recipe);
    return 0;
}

int recipe_make(struct recipe *recipe, const struct lease *lease, const struct ancestry *ancestry,
                const struct policy_set *policies, struct error *err) {
    int result = ancestry->incomplete ? fail(err, ENOENT, "what the job builds on cannot be run again: %s",
                                             ancestry->incomplete)
                                      : trace(recipe, lease, ancestry, policies, err);
    if (result == 0 && ancestry->count > 0 && recipe->roots.frame_count == 0 && lease->job.frame_count > 0)
        result = fail(err, ENODATA,
                      "the job's frames were made by code from no other frame, and a check cannot "
                      "tell whether that code looked ahead");
    if (result == 0 || lease->job.after[0])
        return result;
    /* The job alone can still show a leak. */
    char *why = xstrdup(err->text);
    recipe_free(recipe);
    result = trace(recipe, lease, NULL, policies, err);
    free(recipe->blind_spot);
    recipe->blind_spot = why;
    return result;
}

size_t recipe_root_of(const struct recipe *recipe, const struct recipe_job *job, size_t input) {
    return job->sources[input].root + (input < job->job->frame_count ? 0 : recipe->roots.frame_count);
}

void recipe_free(struct recipe *recipe) {
    for (size_t i = 0; i < recipe->job_count; i++)
        free(recipe->jobs[i].sources);
    free(recipe->jobs);
    free((void *)recipe->steps);
    job_free(&recipe->roots);
    free_pointer(&recipe->blind_spot);
    *recipe = (struct recipe){0};
}
