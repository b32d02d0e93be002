#include "worker/supervisor/process/zygote.h"

#include "base/io.h"
#include "base/log.h"
#include "base/paths.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct zygote {
    struct zygote_hooks hooks;
    struct child child;
    struct child_socket socket;
    struct inbox inbox;
    struct watch output;
    char *broken; /* why it said that it cannot start */
    struct buf tuning;
};

/* The only variables that pass from the worker's environment. They choose BLAS kernels, and hold no secret.
 */
static const char *const inherited[] = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"};

struct environment {
    char *entries[3 + COUNT_OF(inherited) + 1];
};

static struct environment environment_make(void) {
    struct environment environment = {
        {xasprintf("PADDOCK_PYTHON=%s", path_python()), xstrdup("LANG=C.UTF-8"), xstrdup("TZ=UTC")}};
    size_t count = 3;
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        if (getenv(inherited[i]))
            environment.entries[count++] = xasprintf("%s=%s", inherited[i], getenv(inherited[i]));
    return environment;
}

static void environment_free(struct environment *environment) {
    for (char **entry = environment->entries; *entry; entry++)
        free(*entry);
}

/* Between fork and exec, in a process that had threads: system calls only. */
static _Noreturn void become_zygote(char *const *argv, char *const *environment, int socket, int output,
                                    pid_t supervisor) {
    sigset_t none;
    sigemptyset(&none);
    /* Moved out of the way first, since either may hold a number that is about to be taken. */
    socket = fcntl(socket, F_DUPFD_CLOEXEC, CELL_SOCKET_FD + 1);
    output = fcntl(output, F_DUPFD_CLOEXEC, CELL_SOCKET_FD + 1);
    int nothing = open("/dev/null", O_RDONLY);
    /* Its own session keeps the terminal, and a Ctrl-C meant for a graceful drain, away from cells. */
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != supervisor || chdir("/") < 0 ||
        dup2(nothing, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(output, STDERR_FILENO) < 0 || dup2(socket, CELL_SOCKET_FD) < 0 ||
        sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        _exit(126);
    syscall(SYS_close_range, CELL_SOCKET_FD + 1, ~0U, 0);
    execve(argv[0], argv, environment);
    _exit(127);
}

static pid_t spawn(int socket, int output) {
    CLEANUP(environment_free) struct environment environment = environment_make();
    char *const argv[] = {(char *)path_zygote(), NULL};
    pid_t supervisor = getpid();
    pid_t pid = fork();
    if (pid == 0)
        become_zygote(argv, environment.entries, socket, output, supervisor);
    return pid;
}

static void close_output(struct zygote *zygote) {
    watch_stop(&zygote->output);
    close_fd(&zygote->output.fd);
}

static void on_output(void *context, uint32_t events) {
    struct zygote *zygote = context;
    char text[2000];
    ssize_t got = read(zygote->output.fd, text, sizeof text);
    if (got > 0)
        log_event(LOG_WARNING, "zygote.output", "%.*s", (int)got, text);
    else if (got == 0 || errno != EAGAIN)
        close_output(zygote);
}

/* Whether any measure is on. */
static bool take_tuning(struct zygote *zygote, struct span payload) {
    bool any_on = false;
    buf_add_span(&zygote->tuning, payload);
    struct wire_item measure, why_off;
    for (struct span rest = wire_read(payload).body; wire_next_pair(&rest, &measure, &why_off);)
        if (why_off.type == WIRE_STR)
            log_event(LOG_INFO, "tuning.off", "%.*s is off: %.*s", SPAN_ARGS(measure.body),
                      SPAN_ARGS(why_off.body));
        else
            any_on = true;
    log_event(LOG_DEBUG, "tuning.done", "tuning is over");
    return any_on;
}

static void on_message(void *context) {
    struct zygote *zygote = context;
    CLEANUP(buf_free) struct buf description = {0};
    bool tuned = false;
    for (struct span bytes = child_socket_receive(&zygote->socket);
         inbox_next_short(&zygote->inbox, &bytes);) {
        struct span payload = buf_span(&zygote->inbox.payload);
        uint32_t kind = zygote->inbox.header.kind;
        if (kind == ZYGOTE_READY)
            buf_add_span(&description, payload);
        else if (kind == ZYGOTE_TUNED)
            tuned = take_tuning(zygote, payload);
        else if (kind == CELL_BROKEN && !zygote->broken)
            zygote->broken = span_dup(payload);
    }
    /* The hook comes last, since it may read from another socket, which reuses the received bytes. */
    if (description.len > 0)
        zygote->hooks.ready(zygote->hooks.context, buf_span(&description));
    else if (tuned)
        zygote->hooks.tuned(zygote->hooks.context);
}

static void on_exited(void *context, int status, const struct rusage *usage) {
    struct zygote *zygote = context;
    struct zygote_hooks hooks = zygote->hooks;
    CLEANUP(free_pointer) char *how = child_describe_exit(status);
    if (zygote->output.fd >= 0)
        on_output(zygote, EPOLLIN);
    on_message(zygote);
    CLEANUP(free_pointer)
    char *why = zygote->broken ? xstrdup(zygote->broken) : xasprintf("%s %s", path_zygote(), how);
    zygote_stop(zygote);
    hooks.lost(hooks.context, why);
}

int zygote_start(struct loop *loop, struct span configuration, const struct zygote_hooks *hooks,
                 struct zygote **ret, struct error *err) {
    int sockets[2] = {-1, -1}, pipe[2] = {-1, -1};
    pid_t pid = -1;
    if (access(path_zygote(), X_OK) == 0 &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0 && pipe2(pipe, O_CLOEXEC) == 0 &&
        fcntl(pipe[0], F_SETFL, O_NONBLOCK) == 0)
        pid = spawn(sockets[1], pipe[1]);
    close_fd(&sockets[1]);
    close_fd(&pipe[1]);
    if (pid < 0) {
        close_fd(&sockets[0]);
        close_fd(&pipe[0]);
        return fail_errno(err, "cannot start %s", path_zygote());
    }

    struct zygote *zygote = xcalloc(1, sizeof *zygote);
    zygote->hooks = *hooks;
    zygote->child = (struct child){.pid = pid, .exited = on_exited, .context = zygote};
    child_adopt(&zygote->child);
    watch_start(&zygote->output, loop, pipe[0], EPOLLIN, on_output, zygote);
    child_socket_init(&zygote->socket, loop, sockets[0], on_message, zygote);
    child_socket_send(&zygote->socket, ZYGOTE_CONFIGURE, configuration, NULL,
                      0); /* if this fails, it has died */
    *ret = zygote;
    return 0;
}

void zygote_stop(struct zygote *zygote) {
    if (!zygote)
        return;
    child_signal(&zygote->child, SIGKILL);
    child_forget(&zygote->child);
    child_socket_close(&zygote->socket);
    close_output(zygote);
    inbox_free(&zygote->inbox);
    free(zygote->broken);
    buf_free(&zygote->tuning);
    free(zygote);
}

struct span zygote_tuning(const struct zygote *zygote) {
    return buf_span(&zygote->tuning);
}

int zygote_fork(struct zygote *zygote, const char *scratch, const int fds[3]) {
    return child_socket_send(&zygote->socket, ZYGOTE_FORK, span_of(scratch), fds, 3);
}

int zygote_fork_chain(struct zygote *zygote, struct span request, const int fds[3]) {
    return child_socket_send(&zygote->socket, ZYGOTE_FORK_CHAIN, request, fds, 3);
}
