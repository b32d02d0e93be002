#include "worker/supervisor/checks/checker.h"

#include "base/io.h"
#include "worker/supervisor/checks/rerun.h"
#include "worker/supervisor/checks/verdict.h"
#include "worker/supervisor/job/memory_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    MOST_VARIANTS = 48, /* as in calls.py */
    LONGEST_VERDICT = 32 << 10,
};

enum variant_state {
    VARIANT_UNWRITTEN,
    VARIANT_WRITTEN, /* Its frames are in its `file`. */
    VARIANT_RUNNING,
    VARIANT_DONE,
};

struct variant {
    struct checker *checker;
    enum variant_state state;
    struct wire_item description; /* within `round` */
    int file;          /* shared with the variants that the same call wrote, until its rerun is done */
    struct buf places; /* packed: where its frames are in that file */
    double bytes;      /* its share of that file */
    struct rerun rerun;
    int pick;
    char *failure;
};

struct checker {
    struct checker_options options;
    struct buf packed_pick; /* until it is in a file */
    int real_pick;
    int64_t suspect_line;

    struct ancestry_fetch *fetch;
    struct ancestry *ancestry;
    struct recipe recipe;
    struct cell_runner runner; /* for the calls, and for the windows of the root frames */
    struct inputs roots;
    struct report lack; /* says why the root frames cannot be had */

    enum check check;
    struct buf round;       /* the last answer of check_step */
    int out;                /* what the running call writes to, or -1 while none runs */
    struct cell *kept_cell; /* between two calls of one check */
    bool reuses_cell;       /* The last call went to that cell. */
    struct variant variants[MOST_VARIANTS];
    size_t variant_count;
    struct borrower borrower;
};

static void next_check(struct checker *checker);
static void advance(struct checker *checker);
static void call_step(struct checker *checker);
static bool call_vary(struct checker *checker);

/* Whichever rerun or call is left last is in the job's own slot, and so is never recalled. */
static void leave_slot(struct checker *checker) {
    if (checker->borrower.slots > 0)
        borrower_return(&checker->borrower);
}

static void drop_round(struct checker *checker) {
    for (struct variant *each = checker->variants; each < checker->variants + checker->variant_count;
         each++) {
        rerun_free(&each->rerun);
        close_fd(&each->file);
        buf_free(&each->places);
        close_fd(&each->pick);
        free(each->failure);
    }
    checker->variant_count = 0;
    buf_free(&checker->round);
    while (checker->borrower.slots > 0)
        borrower_return(&checker->borrower);
}

static void drop_kept_cell(struct checker *checker) {
    if (checker->kept_cell)
        cell_discard(checker->kept_cell);
    checker->kept_cell = NULL;
}

static void give_up(struct checker *checker, const char *reason) {
    verdict_set_unchecked(checker->options.outcome, checker->check, reason);
    next_check(checker);
}

static void give_up_all(struct checker *checker, const char *reason) {
    verdicts_set_unchecked(checker->options.outcome, &checker->options.lease->job, reason);
    checker->options.done(checker->options.context);
}

static bool gave_up_for(struct checker *checker, int result) {
    if (result >= 0)
        return false;
    struct host_fault fault = {0};
    error_set(&fault.why, "the worker could not hold the data to compare: %s", strerror(-result));
    if (!cell_runner_requeue(&checker->runner, &fault))
        give_up_all(checker, fault.why.text);
    return true;
}

static bool gave_up_on(struct checker *checker, const struct report *report) {
    if (report->outcome.status == STATUS_OK)
        return false;
    CLEANUP(free_pointer) char *why = report_describe_failure(report);
    CLEANUP(free_pointer) char *reason = xasprintf("the check itself failed: %s", why);
    give_up(checker, reason);
    return true;
}

static size_t count_variants(const struct checker *checker, enum variant_state state) {
    size_t count = 0;
    for (size_t i = 0; i < checker->variant_count; i++)
        count += checker->variants[i].state == state;
    return count;
}

/* The job's own, and those that no other job has. */
static size_t count_slots(const struct checker *checker) {
    const struct lender *lender = checker->borrower.lender;
    int slots = 1 + checker->borrower.slots + lender->idle - lender->lent;
    return (size_t)slots;
}

/* Starts the arguments of either call, to which the caller adds `more` pairs. */
static void begin_args(struct buf *args, const struct checker *checker, size_t more) {
    const struct job *roots = &checker->recipe.roots;
    wire_put_map(args, 4 + more);
    wire_put_str(args, "kept");
    wire_put_bool(args, true);
    wire_put_str(args, "check");
    wire_put_str(args, check_names[checker->check]);
    wire_put_str(args, "seed");
    wire_put_int(args, checker->options.lease->job.seed);
    wire_put_str(args, "frames");
    wire_put_array(args, roots->frame_count);
    for (size_t i = 0; i < roots->frame_count; i++) {
        wire_put_map(args, 2);
        wire_put_str(args, "name");
        wire_put_text(args, roots->frames[i].variable);
        wire_put_str(args, "lag_s");
        wire_put_float(args, roots->frames[i].lag_s);
    }
}

/* After false, the checker may be gone. */
static bool call(struct checker *checker, const char *name, const struct buf *args, const int *inputs,
                 size_t count, cell_runner_callback *done) {
    close_fd(&checker->out);
    if (gave_up_for(checker, checker->out = memory_file_new()))
        return false;
    checker->reuses_cell = checker->kept_cell != NULL;
    cell_runner_call(&checker->runner, name, buf_span(args), inputs, count, checker->out, done, checker);
    return true;
}

/* A cell's first call sets its rlimits for good, so a later call may fail where it would not in a new cell.
 */
static bool needs_new_cell(const struct checker *checker, const struct report *report) {
    return checker->reuses_cell && report->outcome.status != STATUS_OK;
}

static void run_written(struct checker *checker, struct wire_item answer) {
    struct wire_item written = wire_get(answer, "written"), places;
    size_t first = checker->variant_count - count_variants(checker, VARIANT_UNWRITTEN), next = first;
    struct stat out = {0};
    fstat(checker->out, &out);
    for (; next < checker->variant_count && wire_next(&written.body, &places); next++) {
        struct variant *variant = &checker->variants[next];
        variant->file = fcntl(checker->out, F_DUPFD_CLOEXEC, 0);
        if (gave_up_for(checker, variant->file < 0 ? -errno : 0))
            return;
        buf_add_span(&variant->places, places.body);
        variant->bytes = (double)out.st_size / (double)written.count;
        variant->state = VARIANT_WRITTEN;
    }
    close_fd(&checker->out);
    if (next == first)
        give_up(checker, "the check itself failed: it gave neither a verdict nor data for a rerun");
    else
        advance(checker);
}

static void on_varied(void *context, struct report *report) {
    struct checker *checker = context;
    if (needs_new_cell(checker, report)) {
        call_vary(checker);
        return;
    }
    leave_slot(checker);
    if (!gave_up_on(checker, report))
        run_written(checker, wire_read(buf_span(&report->outcome.value)));
}

static bool call_vary(struct checker *checker) {
    CLEANUP(buf_free) struct buf args = {0};
    size_t unwritten = count_variants(checker, VARIANT_UNWRITTEN);
    begin_args(&args, checker, 1);
    wire_put_str(&args, "variants");
    wire_put_array(&args, unwritten);
    for (size_t i = checker->variant_count - unwritten; i < checker->variant_count; i++)
        wire_put_packed(&args, checker->variants[i].description.raw);
    return call(checker, "check_vary", &args, checker->roots.fds, checker->recipe.roots.frame_count,
                on_varied);
}

static void on_stepped(void *context, struct report *report) {
    struct checker *checker = context;
    if (needs_new_cell(checker, report)) {
        call_step(checker);
        return;
    }
    drop_round(checker);
    if (gave_up_on(checker, report))
        return;
    checker->round = buf_take(&report->outcome.value);
    struct wire_item answer = wire_read(buf_span(&checker->round)), description;
    struct wire_item verdict = wire_get(answer, "verdict"), variants = wire_get(answer, "variants");
    if (verdict.type == WIRE_MAP && verdict.raw.len <= LONGEST_VERDICT) {
        verdict_set(checker->options.outcome, checker->check, verdict.raw, checker->suspect_line);
        next_check(checker);
        return;
    }
    while (checker->variant_count < MOST_VARIANTS && wire_next(&variants.body, &description))
        checker->variants[checker->variant_count++] =
            (struct variant){checker, VARIANT_UNWRITTEN, description, .file = -1, .pick = -1};
    run_written(checker, answer);
}

static void call_step(struct checker *checker) {
    int inputs[1 + JOB_MAX_FRAMES + MOST_VARIANTS] = {checker->real_pick};
    size_t count = 1 + checker->recipe.roots.frame_count;
    for (size_t i = 1; i < count; i++)
        inputs[i] = checker->roots.fds[i - 1];
    CLEANUP(buf_free) struct buf args = {0};
    begin_args(&args, checker, 4);
    /* The other slots can start on these while the rest are written. */
    wire_put_str(&args, "most_written");
    wire_put_int(&args, count_slots(checker) > 1 ? (int64_t)count_slots(checker) : MOST_VARIANTS);
    wire_put_str(&args, "blind_spot");
    wire_put_str(&args, checker->recipe.blind_spot);
    wire_put_str(&args, "state");
    wire_put_packed(&args, wire_get(wire_read(buf_span(&checker->round)), "state").raw);
    wire_put_str(&args, "failures");
    wire_put_array(&args, checker->variant_count);
    for (size_t i = 0; i < checker->variant_count; i++) {
        wire_put_str(&args, checker->variants[i].failure);
        if (!checker->variants[i].failure)
            inputs[count++] = checker->variants[i].pick;
    }
    call(checker, "check_step", &args, inputs, count, on_stepped);
}

static void on_rerun(void *context, int pick, char *failure) {
    struct variant *variant = context;
    struct checker *checker = variant->checker;
    rerun_free(&variant->rerun);
    variant->state = VARIANT_DONE;
    variant->pick = pick;
    variant->failure = failure;
    close_fd(&variant->file);
    leave_slot(checker);
    advance(checker);
}

static void start_rerun(struct checker *checker, struct variant *variant) {
    variant->state = VARIANT_RUNNING;
    variant->rerun = (struct rerun){
        .model = &checker->runner,
        .recipe = &checker->recipe,
        .roots = checker->roots.fds,
        .variants_file = variant->file,
        .places = buf_span(&variant->places),
        .pick = wire_get(variant->description, "pick").raw,
        .done = on_rerun,
        .context = variant,
    };
    rerun_start(&variant->rerun);
}

/* The latest variant to run has usually done the least. It runs again later, from the start. */
static void on_recall(void *context) {
    struct checker *checker = context;
    struct variant *variant = &checker->variants[checker->variant_count - 1];
    while (variant->state != VARIANT_RUNNING)
        variant--;
    rerun_free(&variant->rerun);
    variant->state = VARIANT_WRITTEN;
    borrower_return(&checker->borrower);
}

/* Takes a slot for one more rerun or call, if there is one. */
static bool enter_slot(struct checker *checker) {
    bool own_is_free = checker->out < 0 && count_variants(checker, VARIANT_RUNNING) == 0;
    return own_is_free || borrower_take(&checker->borrower);
}

/* No limit on a cell counts the variants' files, and a rerun has its own copy besides. */
static bool has_room_for_variants(const struct checker *checker) {
    double held = 0, largest = 0;
    for (const struct variant *each = checker->variants; each < checker->variants + checker->variant_count;
         each++) {
        held += each->file >= 0 ? each->bytes : 0;
        largest = MAX(largest, each->bytes);
    }
    return held == 0 ||
           2 * (held + largest) <= checker->options.model->limits.of[LIMIT_MEMORY_MB] * BYTES_PER_MB;
}

/* Variants are written while others run, but only just ahead of need, since each may be large. */
static bool wants_vary(const struct checker *checker) {
    size_t waiting = count_variants(checker, VARIANT_WRITTEN), slots = count_slots(checker);
    return checker->out < 0 && count_variants(checker, VARIANT_UNWRITTEN) > 0 &&
           (slots > 1 ? waiting <= slots : waiting == 0) && has_room_for_variants(checker);
}

static void advance(struct checker *checker) {
    if (count_variants(checker, VARIANT_DONE) == checker->variant_count) {
        call_step(checker);
        return;
    }
    if (wants_vary(checker) && enter_slot(checker) && !call_vary(checker))
        return;
    for (struct variant *each = checker->variants; each < checker->variants + checker->variant_count; each++)
        if (each->state == VARIANT_WRITTEN && enter_slot(checker))
            start_rerun(checker, each);
}

static void next_check(struct checker *checker) {
    const struct checker_options *options = &checker->options;
    drop_round(checker);
    close_fd(&checker->out);
    drop_kept_cell(checker);
    for (checker->check = 0; checker->check < CHECK_COUNT; checker->check++)
        if (options->lease->job.checks[checker->check] &&
            options->outcome->verdicts[checker->check].len == 0) {
            call_step(checker);
            return;
        }
    options->done(options->context);
}

static void on_roots_gathered(void *context, bool complete) {
    struct checker *checker = context;
    if (complete) {
        checker->runner.kept = &checker->kept_cell; /* The cells that cut the roots' windows were not kept. */
        next_check(checker);
        return;
    }
    CLEANUP(free_pointer) char *why = report_describe_failure(&checker->lack);
    CLEANUP(free_pointer) char *reason = xasprintf("the data that the job builds on cannot be had: %s", why);
    give_up_all(checker, reason);
}

static void on_ancestry(void *context, struct ancestry *ancestry) {
    struct checker *checker = context;
    const struct checker_options *options = &checker->options;
    checker->fetch = NULL;
    checker->ancestry = ancestry;
    checker->real_pick = memory_file_of(buf_span(&checker->packed_pick));
    buf_free(&checker->packed_pick);
    if (gave_up_for(checker, checker->real_pick))
        return;
    struct error err;
    if (recipe_make(&checker->recipe, options->lease, ancestry, options->policies, &err) < 0) {
        give_up_all(checker, err.text);
        return;
    }
    checker->runner.job = &checker->recipe.roots;
    checker->roots = (struct inputs){options->loader,        &checker->runner,  checker->recipe.root_ids,
                                     &checker->lack.outcome, on_roots_gathered, checker};
    inputs_gather(&checker->roots);
}

struct checker *checker_start(const struct checker_options *options, struct report *report) {
    struct checker *checker = xcalloc(1, sizeof *checker);
    checker->options = *options;
    checker->packed_pick = buf_take(&report->pick);
    checker->suspect_line = report->suspect_line;
    checker->real_pick = checker->out = -1;
    checker->runner = cell_runner_like(options->model);
    checker->borrower = (struct borrower){options->lender, on_recall, checker};
    checker->fetch = consumer_fetch_ancestry(options->consumer, options->lease, true, on_ancestry, checker);
    return checker;
}

void checker_free(struct checker *checker) {
    if (!checker)
        return;
    if (checker->fetch)
        consumer_cancel_fetch(checker->fetch);
    cell_runner_free(&checker->runner);
    drop_kept_cell(checker);
    drop_round(checker);
    inputs_free(&checker->roots);
    report_free(&checker->lack);
    close_fd(&checker->out);
    close_fd(&checker->real_pick);
    buf_free(&checker->packed_pick);
    recipe_free(&checker->recipe);
    ancestry_free(checker->ancestry);
    free(checker);
}
