#include "worker/supervisor/chains/chain_cell.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BIRTH_TIMEOUT_MS = 30 * 1000,
    CPU_SLACK_S = 2, /* as for any cell: one for rounding up, and one for the supervisor to act first */
    RESTING_CPU_SLACK_MS = 100,
    FORK_CPU_MS = 1000, /* enough for tens of gigabytes on small pages */
    /* About the most that a step dirties of the interpreter's own memory. */
    INTERPRETER_DIRT_BYTES = 16 << 20,
};

static int existing;

static void advance(void *context);

/* Events come from the middle of others' work, such as reaping, so all that follows from one waits for this.
 */
static void advance_soon(void *context) {
    struct chain_cell *chain = context;
    timer_start(&chain->timer, chain->loop, 0, advance, chain);
}

static void lose(struct chain_cell *chain, const char *why) {
    if (chain->state != CHAIN_LOST)
        error_set(&chain->why_lost, "%s", why);
    chain->state = CHAIN_LOST;
    advance_soon(chain);
}

static void lose_for(struct chain_cell *chain, const char *doing, int error) {
    CLEANUP(free_pointer) char *why = xasprintf("%s: %s", doing, strerror(error));
    lose(chain, why);
}

static void stop(struct chain_cell *chain) {
    child_signal(&chain->member.cell->child, SIGSTOP);
    chain->resting_cpu_ns = cell_cpu_ns(chain->member.cell);
}

/* Takes its folder out of the family's, and gives the new path or NULL. */
static char *take_folder(struct chain_cell *chain) {
    struct family *family = chain->member.family;
    char **scratch = &chain->member.cell->scratch;
    char *outside = *scratch ? family_folder_take(&family->folder, *scratch) : NULL;
    free_pointer(scratch);
    if (family->folder.tampered)
        family_kill(family);
    return outside;
}

static void chain_free(struct chain_cell *chain) {
    timer_stop(&chain->timer);
    cells_remove_folder(chain->loop, chain->copy);
    saved_folder_unref(chain->saved);
    free(chain);
    existing--;
}

static void on_cell_freed(void *context) {
    struct chain_cell *chain = context;
    cells_remove_folder(chain->loop, take_folder(chain));
    for (struct member *member = chain->member.family->members; member; member = member->next)
        if (member->parent == &chain->member)
            ((struct chain_cell *)member->context)->replay_ms += chain->replay_ms;
    family_leave(&chain->member);
    chain_free(chain);
}

static void on_cell_event(void *context, struct cell *cell) {
    struct chain_cell *chain = context;
    if (cell->state == CELL_DEAD) {
        lose(chain, cell->broken ? cell->broken : "its process died");
    } else if (cell->state == CELL_RUNNING) {
        /* It has run a step, and has no more to say until the next. */
        child_socket_close(&cell->socket);
        lose(chain, "its process spoke out of turn");
    } else if (chain->state == CHAIN_STARTING) {
        advance_soon(chain);
    }
}

/* The first cell of a family has said its pid. It has run no job code yet, so it is believed. */
static void take_first_hello(struct chain_cell *chain) {
    static bool warned;
    struct cell *cell = chain->member.cell;
    int listener = child_socket_take_descriptor(&cell->socket);
    family_start(chain->member.family, cell->child.pid, listener);
    struct usage usage = cell_usage(cell);
    chain->free_bytes = usage.mapped_bytes;
    chain->zygote_bytes = usage.private_bytes;
    chain->member.birth = BIRTH_DONE;
    if (chain->free_bytes == 0)
        lose(chain, "the size of its process cannot be read from /proc");
    if (listener >= 0 || !chain->may_fork)
        return;
    if (!warned)
        log_event(LOG_WARNING, "checkpoints.no_listener",
                  "this host gives no seccomp listener, so no checkpoint can be held in memory; each job "
                  "that continues one will run its chain again");
    warned = true;
}

static void enter_folder(struct chain_cell *chain) {
    struct member *member = &chain->member;
    struct cell *cell = member->cell;
    if (chain->copy_result < 0) {
        lose_for(chain, "cannot copy its checkpoint's files", -chain->copy_result);
        return;
    }
    cell->scratch = family_folder_add(&member->family->folder, chain->copy);
    int result = cell->scratch ? 0 : error_code(errno);
    if (member->family->folder.tampered)
        family_kill(member->family);
    if (cell->scratch) {
        free_pointer(&chain->copy);
        CLEANUP(close_fd) int maps = usage_open_maps(cell->child.pid);
        result = child_socket_send(&cell->socket, CELL_ENTER, span_of(strrchr(cell->scratch, '/') + 1), &maps,
                                   maps >= 0);
    }
    if (result < 0) {
        lose_for(chain, "cannot give it a folder", -result);
        return;
    }
    chain->born_bytes = cell_usage(cell).private_bytes;
    chain->state = CHAIN_READY;
    stop(chain);
}

static void detach_from_parent(struct chain_cell *chain) {
    struct chain_cell *parent = chain->forked_by;
    if (!parent)
        return;
    chain->forked_by = NULL;
    if (chain->member.birth == BIRTH_ASKED) {
        /* The parent did not fork, and would take the grant that is meant for a later request. */
        chain->member.birth = BIRTH_DONE;
        lose(parent, "it did not fork when it was asked");
    } else if (chain->member.birth != BIRTH_DONE) {
        /* A process may exist that nobody watches. It is killed when the steps that run now have ended. */
        chain->member.family->can_fork = false;
    }
    if (--parent->forks == 0)
        stop(parent);
    else
        parent->resting_cpu_ns = cell_cpu_ns(parent->member.cell);
    if (parent->discarded)
        advance_soon(parent);
}

static void end(struct chain_cell *chain) {
    struct cell *cell = chain->member.cell;
    timer_stop(&chain->timer);
    if (!cell) {
        pool_withdraw(&chain->request);
        chain_free(chain);
        return;
    }
    chain->ended = true;
    cell_discard(cell);
}

static void advance(void *context) {
    struct chain_cell *chain = context;
    struct member *member = &chain->member;
    enum chain_cell_state before = chain->state;
    if (before == CHAIN_STARTING && member->cell && !member->family->group && member->cell->child.pid > 0)
        take_first_hello(chain);
    if (chain->state == CHAIN_STARTING && member->cell && member->birth != BIRTH_DONE) {
        if (now_ms() < chain->birth_deadline_ms) {
            timer_start(&chain->timer, chain->loop, chain->birth_deadline_ms - now_ms(), advance, chain);
            return;
        }
        lose(chain, "its process did not start in time");
    }
    detach_from_parent(chain);
    if (chain->copying)
        return;
    if (chain->discarded) {
        if (chain->forks == 0 && !chain->ended)
            end(chain);
        return;
    }
    if (chain->state == CHAIN_STARTING && member->cell)
        enter_folder(chain);
    if (chain->state != before || chain->state == CHAIN_LOST) {
        timer_stop(&chain->timer);
        chain->hooks.changed(chain->hooks.context, chain);
    }
}

static struct chain_cell *chain_new(struct loop *loop, struct pool *pool, struct chain_cell_hooks hooks) {
    struct chain_cell *chain = xmalloc(sizeof *chain);
    *chain = (struct chain_cell){.loop = loop, .hooks = hooks, .pool = pool};
    chain->member = (struct member){.born = advance_soon, .context = chain};
    existing++;
    return chain;
}

/* Makes the handle for a process that is about to be forked, and the descriptors that it is to be given. */
static int join(struct chain_cell *chain, struct family *family, int theirs[static 3]) {
    struct cell *cell = chain->member.cell = cell_new(chain->loop, (struct cell_hooks){on_cell_event, chain});
    cell->freed = on_cell_freed;
    cell->freed_context = chain;
    family_join(family, &chain->member);
    chain->birth_deadline_ms = now_ms() + BIRTH_TIMEOUT_MS;
    timer_start(&chain->timer, chain->loop, BIRTH_TIMEOUT_MS, advance, chain);
    return cell_open_streams(cell, theirs);
}

static void close_all(int fds[static 3]) {
    for (int i = 0; i < 3; i++)
        close_fd(&fds[i]);
}

static void on_zygote(void *context, struct zygote *zygote, const char *scratch_root) {
    struct chain_cell *chain = context;
    struct family *family;
    struct error err;
    if (family_new(chain->loop, scratch_root, &family, &err) < 0) {
        lose(chain, err.text);
        return;
    }
    int theirs[3] = {-1, -1, -1};
    chain->member.birth = BIRTH_FORKED;
    int result = join(chain, family, theirs);
    chain->member.cell->socket.accepts_descriptor = true;
    CLEANUP(buf_free) struct buf request = {0};
    wire_put_map(&request, 2);
    wire_put_str(&request, "folder");
    wire_put_str(&request, family->folder.path);
    wire_put_str(&request, "may_fork");
    wire_put_bool(&request, chain->may_fork);
    if (result == 0)
        result = zygote_fork_chain(zygote, buf_span(&request), theirs);
    close_all(theirs);
    if (result < 0)
        lose_for(chain, "cannot ask the zygote for it", -result);
}

static void on_refused(void *context, const char *why) {
    lose(context, why);
}

struct chain_cell *chain_cell_start(struct loop *loop, struct pool *pool, bool may_fork,
                                    struct chain_cell_hooks hooks) {
    struct chain_cell *chain = chain_new(loop, pool, hooks);
    chain->may_fork = may_fork;
    chain->request =
        (struct pool_request){.refused = on_refused, .context = chain, .granted_zygote = on_zygote};
    pool_request(pool, &chain->request);
    return chain;
}

static void on_copied(void *context, int result) {
    struct chain_cell *chain = context;
    chain->copying = false;
    chain->copy_result = result;
    advance_soon(chain);
}

static int start_copy(struct chain_cell *chain, struct saved_folder *saved) {
    chain->copy = family_folder_outside_path(&chain->member.family->folder);
    if (mkdir(chain->copy, S_IRWXU) < 0)
        return -errno;
    chain->copying = true;
    saved_folder_copy(saved, chain->copy, on_copied, chain);
    return 0;
}

struct chain_cell *chain_cell_fork(struct chain_cell *frozen, struct chain_cell_hooks hooks) {
    struct chain_cell *chain = chain_new(frozen->loop, frozen->pool, hooks);
    if (frozen->state != CHAIN_FROZEN || !frozen->member.family->can_fork) {
        lose(chain, "its checkpoint can no longer be forked");
        return chain;
    }
    chain->free_bytes = frozen->free_bytes;
    chain->zygote_bytes = frozen->zygote_bytes;
    chain->member.parent = &frozen->member;
    chain->forked_by = frozen;
    frozen->forks++;

    int theirs[3] = {-1, -1, -1};
    int result = join(chain, frozen->member.family, theirs);
    chain->member.cell->inherited_bytes = frozen->member.cell->inherited_bytes;
    chain->member.cell->has_run_job_code = true;
    struct span ticket = span_at(&chain->member.ticket, sizeof chain->member.ticket);
    if (result == 0 && frozen->saved)
        result = start_copy(chain, frozen->saved);
    if (result == 0)
        result = child_socket_send(&frozen->member.cell->socket, CELL_FORK, ticket, theirs, 3);
    close_all(theirs);
    if (result < 0)
        lose_for(chain, "cannot ask its checkpoint to fork", -result);
    else
        child_signal(&frozen->member.cell->child, SIGCONT);
    return chain;
}

/* The hard limit can never rise again, so it is lowered only where no step follows. Job code cannot raise the
 * soft one: the family's filter refuses that. */
static int set_limit(pid_t pid, enum __rlimit_resource resource, double soft, double hard) {
    struct rlimit limit;
    if (pid <= 0)
        return -ESRCH;
    if (prlimit(pid, resource, NULL, &limit) < 0)
        return -errno;
    limit.rlim_cur = soft < (double)limit.rlim_max ? (rlim_t)soft : limit.rlim_max;
    limit.rlim_max = hard < (double)limit.rlim_max ? (rlim_t)hard : limit.rlim_max;
    return prlimit(pid, resource, &limit, NULL) < 0 ? -errno : 0;
}

int chain_cell_begin_step(struct chain_cell *chain, const struct limits *limits, const int *frames,
                          size_t frame_count, bool last, struct error *err) {
    if (chain->state != CHAIN_READY)
        return fail(err, ESRCH, "%s", chain->why_lost.text);
    struct cell *cell = chain->member.cell;
    double held_mb = (double)(cell_usage(cell).mapped_bytes - chain->free_bytes) / BYTES_PER_MB;
    if (held_mb > limits->of[LIMIT_MEMORY_MB])
        return fail(err, ENOMEM, "the earlier steps hold %.0f MB, which passes the memory limit of %g MB",
                    ceil(held_mb), limits->of[LIMIT_MEMORY_MB]);
    for (size_t i = 0; i < frame_count; i++) {
        struct stat info = {0};
        fstat(frames[i], &info);
        chain->free_bytes += roundup(info.st_size, getpagesize());
    }
    double memory = (double)chain->free_bytes + limits->of[LIMIT_MEMORY_MB] * BYTES_PER_MB;
    double cpu = (double)cell_cpu_ns(cell) / NS_PER_S + limits->of[LIMIT_CPU_S] + CPU_SLACK_S;
    int result = set_limit(cell->child.pid, RLIMIT_AS, memory, last ? memory : INFINITY);
    if (result == 0)
        result = set_limit(cell->child.pid, RLIMIT_CPU, cpu, last ? cpu + 1 : INFINITY);
    if (result < 0)
        return fail(err, EIO, "cannot set its limits: %s", strerror(-result));
    chain->state = CHAIN_RUNNING;
    child_signal(&cell->child, SIGCONT);
    return 0;
}

void chain_cell_end_step(struct chain_cell *chain, double run_ms) {
    struct cell *cell = chain->member.cell;
    cell->hooks = (struct cell_hooks){on_cell_event, chain};
    cell->has_run_job_code |= run_ms > 0;
    chain->replay_ms += run_ms;
    if (chain->state == CHAIN_RUNNING)
        chain->state = CHAIN_READY;
    if (cell->state == CELL_DEAD || !child_socket_is_open(&cell->socket))
        lose(chain, "its process died");
    stop(chain);
}

bool chain_cell_may_freeze(const struct chain_cell *chain) {
    return chain->member.family && chain->member.family->can_fork;
}

int chain_cell_freeze(struct chain_cell *chain, const struct policy *policy, int64_t room) {
    struct cell *cell = chain->member.cell;
    if (chain->state != CHAIN_READY || !chain_cell_may_freeze(chain) || cell_usage(cell).threads != 1)
        return -EBUSY;
    struct tree_size cap = {(uint64_t)(policy->scratch_mb * BYTES_PER_MB), (uint64_t)policy->scratch_files};
    struct tree_size size = tree_measure(cell->scratch, cap);
    if (size.bytes > cap.bytes || size.entries > cap.entries || (int64_t)size.bytes > room)
        return -EFBIG;
    char *outside = take_folder(chain);
    if (outside)
        chain->saved = saved_folder_new(chain->loop, outside, size);
    close_fd(&cell->pipes[0]);
    close_fd(&cell->pipes[1]);
    chain->state = CHAIN_FROZEN;
    return 0;
}

/* A timer that sends SIGCONT can wake a stopped cell, and a frozen one runs while it is asked to fork. */
static bool has_run_unasked(const struct chain_cell *chain) {
    int64_t allowed_ms = RESTING_CPU_SLACK_MS + (chain->forks > 0 ? FORK_CPU_MS : 0);
    return cell_cpu_ns(chain->member.cell) - chain->resting_cpu_ns > allowed_ms * NS_PER_MS;
}

bool chain_cell_is_sound(const struct chain_cell *chain) {
    return chain->state != CHAIN_LOST && chain_cell_may_freeze(chain) &&
           (chain->state == CHAIN_STARTING || !has_run_unasked(chain));
}

struct chain_cell_memory chain_cell_memory(const struct chain_cell *chain) {
    int64_t now = cell_usage(chain->member.cell).private_bytes;
    int64_t dirtied = usage_page_faults(chain->member.cell->child.pid) * getpagesize();
    int64_t whole = MAX(now - chain->zygote_bytes, 0) + MIN(dirtied, INTERPRETER_DIRT_BYTES);
    return (struct chain_cell_memory){whole, MIN(whole, MAX(dirtied, now - chain->born_bytes))};
}

struct chain_cell *chain_cell_parent(const struct chain_cell *chain) {
    return chain->member.parent ? chain->member.parent->context : NULL;
}

void chain_cell_discard(struct chain_cell *chain) {
    if (!chain)
        return;
    chain->discarded = true;
    /* Otherwise it lives until it has made the forks that it was asked for. */
    if (chain->forks > 0 && has_run_unasked(chain))
        child_signal(&chain->member.cell->child, SIGKILL);
    /* One that is being born is seen through, or a process could be left that nobody knows. */
    if (chain->state == CHAIN_STARTING && chain->member.cell)
        advance_soon(chain);
    else
        advance(chain);
}

int chain_cells_count(void) {
    return existing;
}

void chain_cells_await_end(struct loop *loop) {
    while (existing > 0)
        loop_turn(loop);
}
