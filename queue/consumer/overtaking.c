#include "queue/consumer/overtaking.h"

#include "queue/scripts.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* The intake reaches a message this near the front within some tens of milliseconds. */
    NEAR_FRONT = 512,
    /* Taking a message from the middle of a list costs Redis a walk along it, so these are small. */
    MESSAGES_PER_CALL = 8,
    MOST_CHOSEN_OF_RUN = 4,
    MOST_CHOSEN_OF_HIGH_RUN = 1024,
    MOST_CHOSEN_BYTES = 16 << 20,
};

/* The answer of preview.lua. */
enum page_field {
    PAGE_OLDEST,
    PAGE_FIRST,
    PAGE_BEHIND,
    PAGE_MESSAGES,
};

void overtaking_init(struct overtaking *overtaking, const struct admission *admission) {
    overtaking->admission = admission;
    for (int priority = 0; priority < PRIORITY_COUNT; priority++)
        TAILQ_INIT(&overtaking->priorities[priority].chosen);
}

static struct buf take_chosen(struct overtaking *overtaking, struct previewed *previewed) {
    CLEANUP(free_pointer) struct chosen_message *chosen = TAILQ_FIRST(&previewed->chosen);
    TAILQ_REMOVE(&previewed->chosen, chosen, entry);
    chosen->run->chosen--;
    overtaking->chosen_bytes -= chosen->bytes.len;
    return chosen->bytes;
}

void overtaking_forget(struct overtaking *overtaking) {
    for (int priority = 0; priority < PRIORITY_COUNT; priority++) {
        struct previewed *previewed = &overtaking->priorities[priority];
        while (!TAILQ_EMPTY(&previewed->chosen)) {
            struct buf bytes = take_chosen(overtaking, previewed);
            buf_free(&bytes);
        }
        previewed->run_count = 0;
        previewed->untracked_until = 0;
    }
    overtaking->next = 0;
}

/* NULL where too many other runs have messages in the line. */
static struct previewed_run *find_run(struct previewed *previewed, const char *name, int64_t oldest) {
    struct previewed_run *unused = NULL;
    for (struct previewed_run *run = previewed->runs; run < previewed->runs + previewed->run_count; run++) {
        if (strcmp(run->name, name) == 0)
            return run;
        if (run->chosen == 0 && run->left_until <= oldest)
            unused = run;
    }
    if (!unused && previewed->run_count < RUNS_TRACKED)
        unused = &previewed->runs[previewed->run_count++];
    if (unused) {
        *unused = (struct previewed_run){.left_until = previewed->untracked_until};
        memcpy(unused->name, name, strlen(name) + 1);
    }
    return unused;
}

static void consider(struct overtaking *overtaking, struct span message, int64_t number) {
    CLEANUP(job_free) struct job job = {0};
    if (job_parse(message, &job, &(struct error){0}) < 0)
        return;
    struct previewed *previewed = &overtaking->priorities[job.priority];
    struct previewed_run *run = find_run(previewed, job.run, overtaking->oldest);
    if (!run) {
        previewed->untracked_until = number + 1;
        return;
    }
    size_t most = job.priority == PRIORITY_HIGH ? MOST_CHOSEN_OF_HIGH_RUN : MOST_CHOSEN_OF_RUN;
    /* A job with `after` would only wait for its checkpoint, which may be ahead of it in the line. */
    if (job.after[0] || number < overtaking->oldest + NEAR_FRONT || run->left_until > overtaking->oldest ||
        run->chosen == most || overtaking->chosen_bytes > MOST_CHOSEN_BYTES) {
        run->left_until = number + 1;
        return;
    }
    struct chosen_message *chosen = xcalloc(1, sizeof *chosen);
    buf_add_span(&chosen->bytes, message);
    chosen->run = run;
    run->chosen++;
    overtaking->chosen_bytes += message.len;
    TAILQ_INSERT_TAIL(&previewed->chosen, chosen, entry);
}

static void preview(struct overtaking *overtaking);

static void on_admitted(void *context, const redisReply *line_length) {
    struct overtaking *overtaking = context;
    overtaking->busy = false;
    if (line_length)
        overtaking_advance(overtaking, line_length->integer);
    else
        overtaking_forget(overtaking);
}

/* Only `high` jobs go before the end of the line is seen, since more of them may be further back. False where
 * there was nothing to send. */
static bool admit_chosen(struct overtaking *overtaking) {
    struct buf messages[MESSAGES_PER_CALL];
    size_t count = 0;
    int lowest = overtaking->caught_up ? PRIORITY_LOW : PRIORITY_HIGH;
    for (int priority = PRIORITY_HIGH; priority <= lowest; priority++) {
        struct previewed *previewed = &overtaking->priorities[priority];
        while (count < MESSAGES_PER_CALL && !TAILQ_EMPTY(&previewed->chosen))
            messages[count++] = take_chosen(overtaking, previewed);
    }
    if (count == 0)
        return false;
    overtaking->busy = true;
    overtaking->next -= (int64_t)count; /* The messages behind these move up. */
    admit_messages(overtaking->admission, FROM_IN, messages, count, on_admitted, overtaking);
    return true;
}

static void on_page(void *context, int result, const redisReply *page, const char *why) {
    struct overtaking *overtaking = context;
    struct core *core = overtaking->admission->control->core;
    overtaking->busy = false;
    if (result < 0)
        core_log_error(core, result, why);
    if (result < 0 || page->elements == 0 || core->draining) {
        overtaking_forget(overtaking);
        return;
    }
    const redisReply *messages = page->element[PAGE_MESSAGES];
    overtaking->oldest = page->element[PAGE_OLDEST]->integer;
    overtaking->next = page->element[PAGE_FIRST]->integer;
    overtaking->caught_up = page->element[PAGE_BEHIND]->integer == 0;
    for (size_t i = 0; i < messages->elements; i++)
        consider(overtaking, answer_span(messages->element[i]), overtaking->next++);
    if (!admit_chosen(overtaking) && !overtaking->caught_up)
        preview(overtaking);
}

static void preview(struct overtaking *overtaking) {
    const struct control *control = overtaking->admission->control;
    struct request request = {0};
    script_begin(&request, "preview", control->core->options.queue);
    request_add_str(&request, control->core->options.worker);
    request_add_int(&request, overtaking->next);
    overtaking->busy = true;
    link_send(control->link, &request, on_page, overtaking);
}

void overtaking_advance(struct overtaking *overtaking, int64_t line_length) {
    if (overtaking->busy)
        return;
    if (line_length > NEAR_FRONT && !overtaking->admission->control->core->draining)
        preview(overtaking);
    else
        overtaking_forget(overtaking);
}
