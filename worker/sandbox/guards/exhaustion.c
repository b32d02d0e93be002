#include "worker/sandbox/cell/ending.h"

#include "worker/sandbox/guards/exhaustion.h"

#include "worker/confine/rlimits.h"
#include "worker/sandbox/cell/events.h"
#include "worker/sandbox/source.h"
#include "worker/sandbox/stack.h"
#include "worker/sandbox/supervisor_socket.h"

#include <inttypes.h>
#include <stdatomic.h>

enum {
    SHOWN_FRAMES = 10,
    TEXT_ROOM = 1024,
    /* How long a refused thread is tried again. A cell with many threads is probably the cause, and its
     * neighbours are kept waiting until it ends. */
    FEW_THREADS_RETRY_MS = 2000,
    MANY_THREADS_RETRY_MS = 100,
};

static bool armed;
static double memory_limit_mb, file_limit_mb;
static int64_t thread_limit;

int64_t exhaustion_set_limits(struct wire_item limits, double file_mb, int64_t threads) {
    struct limits parsed = {0};
    struct error err;
    int64_t private_bytes =
        limits_parse(limits, &parsed, &err) < 0 ? -EINVAL : rlimits_set(&parsed, file_mb, &err);
    if (private_bytes < 0)
        supervisor_socket_give_up(err.text);
    memory_limit_mb = parsed.of[LIMIT_MEMORY_MB];
    file_limit_mb = file_mb;
    thread_limit = threads;
    armed = true;
    return private_bytes;
}

bool exhaustion_is_armed(void) {
    return armed;
}

/* Several threads can run out at once, and the first speaks for them all. */
static void be_first(void) {
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&taken))
        nanosleep(&(struct timespec){.tv_sec = 1}, NULL);
}

/* An error at the place where the job is now. */
static struct job_error error_here(const char *type, const char *message) {
    static uint8_t room[SHOWN_FRAMES * 512 + 2 * TEXT_ROOM];
    struct buf traceback = {.data = room, .cap = sizeof room};
    struct stack_frame frames[SHOWN_FRAMES];
    size_t count = stack_last_frames(frames, SHOWN_FRAMES);
    if (count)
        buf_add_str(&traceback, "Traceback (most recent call last):\n");
    for (size_t i = count; i-- > 0;)
        source_add_frame(&traceback, frames[i].line, frames[i].function);
    buf_printf(&traceback, "%s: %s\n", type, message);
    return (struct job_error){
        .type = span_of(type),
        .message = span_of(message),
        .line = count ? frames[0].line : 0,
        .traceback = buf_span(&traceback),
    };
}

static _Noreturn void end_at_limit(const char *rule, const char *subject, struct job_error error) {
    events_send(&(struct event){
        .layer = LAYER_RESOURCE,
        .rule = span_of(rule),
        .subject = span_of(subject),
        .line = error.line,
        .message = error.message,
    });
    ending_send(&(struct ending){.name = rule, .error = error});
}

static _Noreturn void end_without_memory(const char *asked, struct job_error error) {
    char hint[TEXT_ROOM], subject[64];
    snprintf(
        hint, sizeof hint,
        "The job asked for %s, and may use %g MB in all besides its frames. Work on fewer rows or columns at "
        "a time, drop what is no longer needed, and look for a merge or a broadcast that multiplies rows.",
        asked, memory_limit_mb);
    snprintf(subject, sizeof subject, "memory_mb=%g", memory_limit_mb);
    error.hint = span_of(hint);
    end_at_limit("memory", subject, error);
}

static void format_size(char *out, size_t room, double size) {
    static const char *const units[] = {"bytes", "KB", "MB", "GB", "TB", "PB", "EB"};
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    snprintf(out, room, "%.4g %s more", size, units[unit]);
}

void exhaustion_no_memory(double size) {
    if (!armed)
        return;
    be_first();
    char asked[64], message[256];
    format_size(asked, sizeof asked, size);
    snprintf(message, sizeof message, "asked for %s, which passes the memory limit of %g MB", asked,
             memory_limit_mb);
    end_without_memory(asked, error_here("MemoryError", message));
}

void exhaustion_end_memory(struct job_error error) {
    be_first();
    if (error.message.len == 0)
        error.message = span_of("asked for more memory than there can be");
    end_without_memory("more memory than it can have", error);
}

static int64_t count_threads(void) {
    struct stat tasks;
    /* The folder has a link for each thread, besides "." and "..". */
    return stat("/proc/self/task", &tasks) == 0 ? (int64_t)tasks.st_nlink - 2 : 0;
}

static _Noreturn void end_without_thread(int64_t count, const char *cause) {
    be_first();
    char message[128], subject[64];
    snprintf(message, sizeof message, "the job has %" PRId64 " threads, and %s", count, cause);
    snprintf(subject, sizeof subject, "threads=%" PRId64, count);
    struct job_error error = error_here("ThreadLimit", message);
    error.hint = span_of(EVENT_THREADS_ADVICE);
    end_at_limit("threads", subject, error);
}

void exhaustion_check_threads(void) {
    if (thread_limit > 0 && count_threads() >= thread_limit)
        end_without_thread(thread_limit, "may not start another");
}

void exhaustion_thread_refused(int waited_ms) {
    int64_t count = count_threads();
    if (waited_ms >= (count < CELL_FEW_THREADS ? FEW_THREADS_RETRY_MS : MANY_THREADS_RETRY_MS))
        end_without_thread(count, "the host refused it another");
}

void exhaustion_end_output(const char *message) {
    be_first();
    struct job_error error = error_here("OutputLimit", message);
    error.hint = span_of("Write less: keep a summary or a sample, and leave out what can be computed again.");
    end_at_limit("output", "size", error);
}

void exhaustion_end_large_file(void) {
    char message[128];
    snprintf(message, sizeof message, "a file grew past %g MB, the most that can be written", file_limit_mb);
    exhaustion_end_output(message);
}
