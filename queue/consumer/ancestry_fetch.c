#include "queue/consumer/ancestry_fetch.h"

#include "base/task.h"
#include "queue/scripts.h"

#include <stdlib.h>

/* It refers to neither the job nor the consumer, which may both be gone before its thread ends. */
struct ancestry_fetch {
    struct loop *loop;
    struct conn *conn;
    char *run;
    char *name;
    bool with_kept_frames;
    ancestry_callback *done; /* NULL once it is cancelled */
    void *context;
    struct timer retry;
    struct ancestry *ancestry; /* NULL while Redis is away */
};

static void fetch_free(struct ancestry_fetch *fetch) {
    timer_stop(&fetch->retry);
    conn_free(fetch->conn);
    free(fetch->run);
    free(fetch->name);
    ancestry_free(fetch->ancestry);
    free(fetch);
}

/* This runs on a thread of its own. */
static void read_records(void *context) {
    struct ancestry_fetch *fetch = context;
    struct error err;
    struct request request = {0};
    script_begin(&request, "parents", conn_queue(fetch->conn));
    request_add_str(&request, fetch->name);
    CLEANUP(buf_free) struct buf parents = {0};
    int result = script_ask(fetch->conn, &request, &parents, &err);
    if (result == 0 && wire_read(buf_span(&parents)).type != WIRE_MAP)
        result = fail(&err, ENOENT, "the queue no longer has the job");
    if (result == 0)
        result = ancestry_fetch(fetch->conn, fetch->run, buf_span(&parents), fetch->with_kept_frames,
                                &fetch->ancestry, &err);
    if (result < 0 && result != -ENOTCONN)
        fetch->ancestry = ancestry_incomplete(err.text);
}

static void start_thread(void *context);

static void on_read(void *context) {
    struct ancestry_fetch *fetch = context;
    if (fetch->done && !fetch->ancestry) {
        timer_start(&fetch->retry, fetch->loop, RETRY_MS, start_thread, fetch);
        return;
    }
    if (fetch->done) {
        struct ancestry *ancestry = fetch->ancestry;
        fetch->ancestry = NULL;
        fetch->done(fetch->context, ancestry);
    }
    fetch_free(fetch);
}

static void start_thread(void *context) {
    struct ancestry_fetch *fetch = context;
    task_start(fetch->loop, read_records, on_read, fetch);
}

struct ancestry_fetch *ancestry_fetch_start(const struct core *core, const struct local_job *job,
                                            bool with_kept_frames, ancestry_callback *done, void *context) {
    struct ancestry_fetch *fetch = xmalloc(sizeof *fetch);
    *fetch = (struct ancestry_fetch){
        .loop = core->loop,
        .conn = conn_new(core->options.endpoint, core->options.queue),
        .run = xstrdup(job->lease.job.run),
        .name = xstrdup(job->name),
        .with_kept_frames = with_kept_frames,
        .done = done,
        .context = context,
    };
    start_thread(fetch);
    return fetch;
}

void ancestry_fetch_cancel(struct ancestry_fetch *fetch) {
    if (timer_running(&fetch->retry))
        fetch_free(fetch);
    else
        fetch->done = NULL;
}
