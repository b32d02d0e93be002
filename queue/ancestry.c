#include "queue/ancestry.h"

#include "queue/scripts.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A record that the walk has heard of. */
struct node {
    char *name; /* "run entry" */
    char *id;
    struct buf record; /* empty until it is fetched */
    bool expanded;     /* Its parents have been put on the stack. */
    int64_t place;     /* in `steps`, or -1 until all its parents are there */
};

struct walk {
    struct conn *conn;
    bool with_kept_frames;
    void *nodes;      /* a tree, by name */
    struct buf stack; /* of `struct node *` */
    size_t fetched, fetched_bytes;
    struct buf steps; /* of `struct ancestor` */
};

/* The ancestry is incomplete. Redis's own errors have other codes. */
#define INCOMPLETE ENOENT

static int compare_nodes(const void *left, const void *right) {
    return strcmp(((const struct node *)left)->name, ((const struct node *)right)->name);
}

static void node_free(void *context) {
    struct node *node = context;
    free(node->name);
    free(node->id);
    buf_free(&node->record);
    free(node);
}

static struct node *node_of(struct walk *walk, struct span run, struct span entry, struct span id) {
    struct node *node = xmalloc(sizeof *node);
    *node = (struct node){xasprintf("%.*s %.*s", SPAN_ARGS(run), SPAN_ARGS(entry)),
                          xasprintf("%.*s", SPAN_ARGS(id)), .place = -1};
    struct node *const *found = tsearch(node, &walk->nodes, compare_nodes);
    if (!found)
        abort();
    if (*found != node)
        node_free(node);
    return *found;
}

static struct node *checkpoint_of(struct walk *walk, struct span run, struct wire_item job) {
    struct span entry = wire_get_str(job, "parent");
    return entry.data ? node_of(walk, run, entry, wire_get_str(job, "after")) : NULL;
}

static struct node *maker_of(struct walk *walk, struct wire_item link) {
    if (!walk->with_kept_frames || link.type != WIRE_MAP)
        return NULL;
    return node_of(walk, wire_get_str(link, "run"), wire_get_str(link, "entry"), wire_get_str(link, "id"));
}

static void push(struct walk *walk, struct node *node) {
    if (node && !node->expanded)
        buf_add(&walk->stack, (const void *)&node, sizeof(struct node *));
}

static void push_parents(struct walk *walk, struct span run, struct wire_item job) {
    struct wire_item link;
    for (struct span rest = wire_get(job, "makers").body; wire_next(&rest, &link);)
        push(walk, maker_of(walk, link));
    push(walk, checkpoint_of(walk, run, job));
}

/* Every parent of `job` has its place already. */
static int64_t *place_parents(struct walk *walk, struct span run, struct wire_item job, size_t frame_count,
                              int64_t *ret_after) {
    const struct node *checkpoint = checkpoint_of(walk, run, job);
    *ret_after = checkpoint ? checkpoint->place : -1;
    int64_t *makers = xcalloc(frame_count + 1, sizeof *makers);
    struct span rest = wire_get(job, "makers").body;
    for (size_t i = 0; i < frame_count; i++) {
        struct wire_item link;
        const struct node *maker = wire_next(&rest, &link) ? maker_of(walk, link) : NULL;
        makers[i] = maker ? maker->place : -1;
    }
    return makers;
}

/* It also stores the records of the checkpoints before this one, which come in the same answer. */
static int fetch(struct walk *walk, const struct node *node, struct error *err) {
    struct span run = span_at(node->name, strcspn(node->name, " "));
    struct request request = {0};
    script_begin(&request, "record_chain", conn_queue(walk->conn));
    request_add(&request, run);
    request_add_str(&request, node->name + run.len + 1);
    CLEANUP(buf_free) struct buf answer = {0};
    int result = script_ask(walk->conn, &request, &answer, err);
    if (result < 0)
        return result;
    struct wire_item record;
    for (struct span rest = wire_read(buf_span(&answer)).body; wire_next(&rest, &record);) {
        struct node *found = node_of(walk, run, wire_get_str(record, "entry"), wire_get_str(record, "id"));
        if (found->record.len > 0 || found->expanded)
            break;
        buf_add_span(&found->record, record.raw);
        walk->fetched++;
        walk->fetched_bytes += record.raw.len;
    }
    if (node->record.len == 0)
        return fail(err, INCOMPLETE, "the queue has no record of the job \"%s\" of the run \"%.*s\"",
                    node->id, SPAN_ARGS(run));
    if (walk->fetched > ANCESTRY_MOST_STEPS || walk->fetched_bytes > ANCESTRY_MOST_BYTES)
        return fail(err, INCOMPLETE, "it builds on more than %d jobs, or more than %d MiB of messages",
                    ANCESTRY_MOST_STEPS, ANCESTRY_MOST_BYTES >> 20);
    return 0;
}

static void copy_text(char *to, size_t size, struct span text) {
    if (text.data)
        snprintf(to, size, "%.*s", SPAN_ARGS(text));
}

static int read_job(struct ancestor *step, struct wire_item record, struct error *err) {
    struct job *job = &step->job;
    struct limits changed = {0};
    if (job_parse(wire_get(record, "message").body, job, err) < 0 ||
        limits_parse(wire_get(record, "limits"), &changed, err) < 0)
        return -EINVAL;
    job->limits = limits_overlay(job->limits, changed);
    job->seed = wire_get(record, "seed").integer;
    copy_text(job->id, sizeof job->id, wire_get_str(record, "id"));
    copy_text(job->policy, sizeof job->policy, wire_get_str(record, "policy"));
    copy_text(step->key, sizeof step->key, wire_get_str(record, "key"));
    hash_parse(wire_get_str(record, "value_hash"), &step->value_hash);

    step->frame_ids = xcalloc(job->frame_count + 1, sizeof *step->frame_ids);
    struct span rest = wire_get(record, "frame_ids").body;
    struct wire_item id;
    for (size_t i = 0; i < job->frame_count; i++)
        if (!wire_next(&rest, &id) || !hash_parse(id.body, &step->frame_ids[i]))
            return fail(err, EINVAL, "it lacks the id of a frame");
    return 0;
}

static int add_step(struct walk *walk, struct node *node, struct error *err) {
    struct ancestor step = {.record = buf_take(&node->record)};
    struct wire_item record = wire_read(buf_span(&step.record));
    struct error why;
    int result = read_job(&step, record, &why);
    step.makers = place_parents(walk, wire_get_str(record, "run"), record, step.job.frame_count, &step.after);
    node->place = (int64_t)(walk->steps.len / sizeof step);
    buf_add(&walk->steps, &step, sizeof step);
    if (result < 0)
        return fail(err, INCOMPLETE, "the record of the job \"%s\" cannot be read: %s", node->id, why.text);
    return 0;
}

/* Depth first, with a stack of its own, since a chain may be thousands deep. */
static int visit_all(struct walk *walk, struct error *err) {
    int result = 0;
    while (result == 0 && walk->stack.len > 0) {
        struct node *node = ((struct node **)(walk->stack.data + walk->stack.len))[-1];
        if (node->expanded) {
            walk->stack.len -= sizeof(struct node *);
            result = node->place < 0 ? add_step(walk, node, err) : 0;
        } else if (node->record.len == 0) {
            result = fetch(walk, node, err);
        } else {
            struct wire_item record = wire_read(buf_span(&node->record));
            node->expanded = true;
            push_parents(walk, wire_get_str(record, "run"), record);
        }
    }
    return result;
}

int ancestry_fetch(struct conn *conn, const char *run, struct span job, bool with_kept_frames,
                   struct ancestry **ret, struct error *err) {
    struct walk walk = {.conn = conn, .with_kept_frames = with_kept_frames};
    push_parents(&walk, span_of(run), wire_read(job));
    int result = visit_all(&walk, err);

    struct ancestry *ancestry = xcalloc(1, sizeof *ancestry);
    ancestry->steps = (struct ancestor *)walk.steps.data;
    ancestry->count = walk.steps.len / sizeof *ancestry->steps;
    ancestry->makers = place_parents(&walk, span_of(run), wire_read(job), JOB_MAX_FRAMES, &ancestry->after);
    tdestroy(walk.nodes, node_free);
    buf_free(&walk.stack);
    if (result < 0)
        ancestry_free(ancestry);
    if (result < 0 && result != -INCOMPLETE)
        return result;
    *ret = result < 0 ? ancestry_incomplete(err->text) : ancestry;
    return 0;
}

struct ancestry *ancestry_incomplete(const char *reason) {
    struct ancestry *ancestry = xmalloc(sizeof *ancestry);
    *ancestry = (struct ancestry){.after = -1, .incomplete = xstrdup(reason)};
    return ancestry;
}

void ancestry_free(struct ancestry *ancestry) {
    if (!ancestry)
        return;
    for (size_t i = 0; i < ancestry->count; i++) {
        job_free(&ancestry->steps[i].job);
        free(ancestry->steps[i].frame_ids);
        free(ancestry->steps[i].makers);
        buf_free(&ancestry->steps[i].record);
    }
    free(ancestry->steps);
    free(ancestry->makers);
    free((void *)ancestry->incomplete);
    free(ancestry);
}
