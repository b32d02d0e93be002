#include "worker/supervisor/checks/rerun.h"

#include "base/io.h"
#include "schemas/frame.h"
#include "schemas/job_files.h"
#include "schemas/value.h"
#include "worker/supervisor/job/memory_file.h"
#include "worker/supervisor/job/window.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>

enum {
    COPY_STEP = 8 << 20, /* The loop has other jobs to attend to between two such copies. */
};

static void begin_leg(struct rerun *rerun);
static void find_inputs(struct rerun *rerun);

static void give_up(struct rerun *rerun, char *why) {
    rerun->done(rerun->context, -1, why);
}

static bool gave_up_for(struct rerun *rerun, int result) {
    if (result >= 0)
        return false;
    struct host_fault fault = {0};
    error_set(&fault.why, "the worker could not hold the data of a rerun: %s", strerror(-result));
    if (!cell_runner_requeue(&rerun->runner, &fault))
        give_up(rerun, xstrdup(fault.why.text));
    return true;
}

static bool gave_up_on(struct rerun *rerun, const struct recipe_job *job, const struct report *report) {
    if (report->outcome.status == STATUS_OK)
        return false;
    CLEANUP(free_pointer) char *why = report_describe_failure(report);
    give_up(rerun, job->ancestor ? xasprintf("%s (in the job \"%s\")", why, job->job->id) : xstrdup(why));
    return true;
}

static int *made_by(const struct rerun *rerun, const struct recipe_job *job) {
    return &rerun->made[job - rerun->recipe->jobs];
}

static void end_leg(struct rerun *rerun) {
    replay_free(&rerun->replay);
    int *windows = (void *)rerun->windows.data;
    for (size_t i = 0; i < rerun->windows.len / sizeof(int); i++)
        close_fd(&windows[i]);
    buf_free(&rerun->windows);
    free_pointer(&rerun->leg);
    free_pointer(&rerun->leg_inputs);
    for (size_t i = 0; rerun->made && i < rerun->recipe->job_count; i++)
        if (rerun->recipe->jobs[i].last_use <= rerun->last)
            close_fd(&rerun->made[i]);
}

static bool keep_frame(struct rerun *rerun, const struct recipe_job *job, struct wire_item value) {
    struct span summary;
    struct error err;
    if (value.type != WIRE_EXT || value.integer != VALUE_TABLE ||
        frame_check(value.body, &summary, &err) < 0) {
        give_up(rerun, xasprintf("the job \"%s\" gave no DataFrame or Series to keep", job->job->id));
        return false;
    }
    close_fd(made_by(rerun, job));
    return !gave_up_for(rerun, *made_by(rerun, job) = memory_file_of(value.body));
}

static void on_leg_done(void *context, size_t index, struct report *report) {
    struct rerun *rerun = context;
    const struct recipe_job *job = rerun->recipe->steps[rerun->first + index];
    if (gave_up_on(rerun, job, report))
        return;
    if (!job->ancestor) {
        int pick = memory_file_of(buf_span(&report->pick));
        if (!gave_up_for(rerun, pick))
            rerun->done(rerun->context, pick, NULL);
        return;
    }
    if (!keep_frame(rerun, job, wire_read(buf_span(&report->outcome.value))))
        return;
    if (rerun->replay.then == STEP_THEN_WAIT) {
        rerun->chain = rerun->replay.chain;
        rerun->replay.chain = NULL;
    }
    end_leg(rerun);
    rerun->first = rerun->last + 1;
    begin_leg(rerun);
}

static void run_leg(struct rerun *rerun) {
    const struct recipe *recipe = rerun->recipe;
    bool is_last = rerun->last + 1 == recipe->step_count;
    if (is_last)
        rerun->leg[rerun->last - rerun->first].pick = rerun->pick;
    rerun->replay = (struct replay){
        .model = &rerun->runner,
        .steps = rerun->leg,
        .count = rerun->last + 1 - rerun->first,
        .chain = rerun->chain,
        .then = !is_last && recipe->steps[rerun->last + 1]->after ? STEP_THEN_WAIT : STEP_THEN_DIE,
        .done = on_leg_done,
        .context = rerun,
    };
    rerun->chain = NULL;
    replay_start(&rerun->replay);
}

static void on_window_cut(void *context, struct report *report) {
    struct rerun *rerun = context;
    if (!gave_up_on(rerun, rerun->recipe->steps[rerun->step], report) &&
        !gave_up_for(rerun, memory_file_seal(rerun->leg_inputs[rerun->leg_input_count - 1])))
        find_inputs(rerun);
}

static void cut_window(struct rerun *rerun, const struct job_frame *frame, int *input) {
    int whole = *input;
    if (gave_up_for(rerun, *input = memory_file_new()))
        return;
    buf_add(&rerun->windows, input, sizeof *input);
    window_cut(&rerun->runner, frame, whole, *input, on_window_cut, rerun);
}

static int root_input(const struct rerun *rerun, const struct recipe_job *job, size_t input) {
    size_t root = recipe_root_of(rerun->recipe, job, input);
    return root < rerun->varied_count && rerun->varied[root] >= 0 ? rerun->varied[root] : rerun->roots[root];
}

/* A root frame is already as its window cuts it, but a frame that was made again is whole. */
static void find_inputs(struct rerun *rerun) {
    for (; rerun->step <= rerun->last; rerun->step++, rerun->input = 0) {
        const struct recipe_job *job = rerun->recipe->steps[rerun->step];
        if (rerun->input == 0)
            rerun->leg[rerun->step - rerun->first] =
                (struct replay_step){job->job, .frames = rerun->leg_inputs + rerun->leg_input_count};
        while (rerun->input < job_input_count(job->job)) {
            size_t i = rerun->input++;
            int *input = &rerun->leg_inputs[rerun->leg_input_count++];
            const struct recipe_job *maker = job->sources[i].maker;
            *input = maker ? *made_by(rerun, maker) : root_input(rerun, job, i);
            if (maker && !window_is_whole(&job->job->frames[i])) {
                cut_window(rerun, &job->job->frames[i], input);
                return;
            }
        }
    }
    run_leg(rerun);
}

static void begin_leg(struct rerun *rerun) {
    struct recipe_job *const *steps = rerun->recipe->steps;
    size_t last = rerun->first, inputs = job_input_count(steps[last]->job);
    while (steps[last]->ancestor && steps[last]->last_use == 0)
        inputs += job_input_count(steps[++last]->job);
    rerun->last = last;
    rerun->leg = xcalloc(last + 1 - rerun->first, sizeof *rerun->leg);
    rerun->leg_inputs = xcalloc(inputs + 1, sizeof *rerun->leg_inputs);
    rerun->step = rerun->first;
    rerun->input = rerun->leg_input_count = 0;
    rerun->runner.policy = steps[last]->policy;
    find_inputs(rerun);
}

static int copy_some(struct rerun *rerun, size_t *copied) {
    int file = rerun->varied[rerun->varied_count - 1];
    off_t left = rerun->end - rerun->offset;
    ssize_t sent =
        sendfile(file, rerun->variants_file, &rerun->offset, left < COPY_STEP ? (size_t)left : COPY_STEP);
    if (sent <= 0)
        return sent < 0 ? -errno : -ENODATA;
    *copied += (size_t)sent;
    return rerun->offset == rerun->end ? memory_file_seal(file) : 0;
}

static int begin_copy(struct rerun *rerun) {
    struct wire_item place = {0}, offset, length;
    int *file = &rerun->varied[rerun->varied_count++];
    *file = -1;
    wire_next(&rerun->places, &place);
    if (place.type != WIRE_ARRAY)
        return 0;
    if (!wire_next_pair(&place.body, &offset, &length) || offset.integer < 0 || length.integer <= 0 ||
        length.integer > INT64_MAX - offset.integer)
        return -ERANGE;
    rerun->offset = offset.integer;
    rerun->end = offset.integer + length.integer;
    return *file = memory_file_new();
}

static void copy_variant(void *context) {
    struct rerun *rerun = context;
    for (size_t copied = 0; copied < COPY_STEP;) {
        bool is_copying = rerun->offset < rerun->end;
        if (!is_copying && rerun->varied_count == rerun->recipe->roots.frame_count) {
            begin_leg(rerun);
            return;
        }
        if (gave_up_for(rerun, is_copying ? copy_some(rerun, &copied) : begin_copy(rerun)))
            return;
    }
    timer_start(&rerun->timer, rerun->model->loop, 1, copy_variant, rerun);
}

void rerun_start(struct rerun *rerun) {
    const struct recipe *recipe = rerun->recipe;
    rerun->runner = cell_runner_like(rerun->model);
    rerun->varied = xcalloc(recipe->roots.frame_count + 1, sizeof *rerun->varied);
    rerun->made = xcalloc(recipe->job_count, sizeof *rerun->made);
    for (size_t i = 0; i < recipe->job_count; i++)
        rerun->made[i] = -1;
    timer_start(&rerun->timer, rerun->model->loop, 0, copy_variant, rerun);
}

void rerun_free(struct rerun *rerun) {
    timer_stop(&rerun->timer);
    cell_runner_free(&rerun->runner);
    rerun->last = SIZE_MAX; /* Every frame that was made has then had its last use. */
    end_leg(rerun);
    chain_cell_discard(rerun->chain);
    for (size_t i = 0; i < rerun->varied_count; i++)
        close_fd(&rerun->varied[i]);
    free(rerun->varied);
    free(rerun->made);
    *rerun = (struct rerun){0};
}
