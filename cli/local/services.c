#include "cli/local/services.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/spawn.h"
#include "base/text.h"
#include "base/tree.h"
#include "cli/command.h"
#include "queue/inspect.h"
#include "schemas/wire.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    KEPT_LOG_BYTES = 8 << 10,
    STRAGGLERS_MS = 5000,
    ASK_IF_READY_MS = 5,
};

enum {
    REDIS,
    WORKER,
    SERVICE_COUNT
};

struct service {
    const char *name;
    pid_t pid; /* 0 once it is reaped */
    int output;
    bool verbose;
    struct buf log; /* its last lines */
};

/* The worker gets its settings as flags. The user's variables are for another worker: its port, its cache. */
static void list_environment(struct strings *out) {
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "PADDOCK_", 8) != 0 || strncmp(*entry, "PADDOCK_PYTHON=", 15) == 0)
            strings_add(out, *entry);
}

static bool start(struct service *service, const struct strings *argv, const char *const *environment) {
    int ends[2];
    service->pid = pipe2(ends, O_CLOEXEC) < 0 ? -errno : 0;
    if (service->pid == 0) {
        service->output = ends[0];
        fcntl(service->output, F_SETFL, O_NONBLOCK);
        service->pid =
            spawn_tied(&(struct spawn){strings_view(argv), environment, {-1, ends[1], ends[1]}, SIGKILL});
        close(ends[1]);
    }
    if (service->pid < 0)
        complain(EXIT_UNAVAILABLE, "cannot start %s: %s", argv->items[0], strerror(-service->pid));
    return service->pid > 0;
}

static void read_log(struct service *service) {
    if (service->log.len > KEPT_LOG_BYTES)
        buf_drop_front(&service->log, service->log.len - KEPT_LOG_BYTES);
    uint8_t *room = buf_reserve(&service->log, 1 << 16);
    ssize_t got = read(service->output, room, 1 << 16);
    if (got == 0)
        close_fd(&service->output);
    if (got <= 0)
        return;
    service->log.len += (size_t)got;
    if (service->verbose)
        write_all(STDERR_FILENO, span_at(room, (size_t)got));
}

static void report_end(struct service *service, int status) {
    read_log(service);
    CLEANUP(buf_free) struct buf log = {0};
    text_add_printable(&log, buf_span(&service->log), true);
    if (!service->verbose)
        write_all(STDERR_FILENO, buf_span(&log));
    if (WIFSIGNALED(status))
        complain(EXIT_UNAVAILABLE, "the private %s was ended by signal %d", service->name, WTERMSIG(status));
    else
        complain(EXIT_UNAVAILABLE, "the private %s exited with status %d", service->name,
                 WEXITSTATUS(status));
}

static bool has_ended(struct service *services) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (struct service *service = services; service < services + SERVICE_COUNT; service++) {
            if (service->pid != pid)
                continue;
            service->pid = 0;
            report_end(service, status);
            return true;
        }
    }
    return false;
}

static int take_signal(int signals) {
    struct signalfd_siginfo info;
    return read(signals, &info, sizeof info) > 0 ? (int)info.ssi_signo : 0;
}

/* The worker's heartbeat gives its state. Until Redis listens the call fails, which also means not yet. */
static bool is_worker_ready(struct conn *conn) {
    struct error err;
    CLEANUP(buf_free) struct buf status = {0};
    if (inspect_status(conn, 0, &status, &err) < 0)
        return false;
    struct wire_item worker = wire_read(wire_get(wire_read(buf_span(&status)), "workers").body);
    return span_is(wire_get_str(worker, "state"), "serving");
}

static int serve(struct service *services, struct conn *conn, int socket, int signals) {
    for (bool ready = false;;) {
        struct pollfd polled[] = {{services[REDIS].output, POLLIN},
                                  {services[WORKER].output, POLLIN},
                                  {socket, POLLIN},
                                  {signals, POLLIN}};
        if (poll(polled, COUNT_OF(polled), ready ? -1 : ASK_IF_READY_MS) < 0 && errno != EINTR)
            return EXIT_UNAVAILABLE;
        for (int i = 0; i < SERVICE_COUNT; i++)
            if (polled[i].revents)
                read_log(&services[i]);
        if (!ready && is_worker_ready(conn))
            ready = write_all(socket, span_of("R")) == 0;
        if (polled[2].revents || (polled[3].revents && take_signal(signals) != SIGCHLD))
            return EXIT_DONE;
        if (polled[3].revents && has_ended(services))
            return EXIT_UNAVAILABLE;
    }
}

/* Redis and the worker have nothing to save, so they are killed. Zygotes and cells die with their worker
 * and become our children. Until they are gone, they could still write into the folder. */
static void end_all(struct service *services, int signals) {
    for (int i = SERVICE_COUNT - 1; i >= 0; i--)
        if (services[i].pid > 0)
            kill(services[i].pid, SIGKILL);
    int64_t deadline = now_ms() + STRAGGLERS_MS;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) >= 0 && now_ms() < deadline;)
        if (pid == 0 && poll(&(struct pollfd){signals, POLLIN}, 1, 100) > 0)
            take_signal(signals);
}

void services_main(const struct services_plan *plan, int socket) {
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    int signals = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);

    struct strings environment = {0};
    list_environment(&environment);
    struct service services[SERVICE_COUNT] = {{"Redis", .output = -1},
                                              {"worker", .output = -1, .verbose = plan->verbose}};
    /* Redis refuses to start in a locale that is not installed, so it is given none. */
    bool started = start(&services[REDIS], &plan->redis, (const char *const[]){NULL}) &&
                   start(&services[WORKER], &plan->worker, strings_view(&environment));
    int status =
        started ? serve(services, conn_new(plan->endpoint, plan->queue), socket, signals) : EXIT_UNAVAILABLE;
    end_all(services, signals);
    tree_remove(plan->folder);
    _exit(status);
}
