#include "cli/local/private.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/paths.h"
#include "cli/local/services.h"

#include <ctype.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define FOLDER_NAME "/paddock-XXXXXX"
#define SOCKET_NAME "/redis"

enum {
    REDIS_START_MS = 60000,
};

const struct option private_options[] = {
    {"slots", "N", "private worker: how many jobs run at once", .setting = true},
    {"policies", "PATH", "private worker: a policy file, or a folder of them", .repeats = true,
     .setting = true},
    {"cache-mb", "MB", "private worker: the size of its frame cache", .setting = true},
    {"landlock-abi", "N", "private worker: use no Landlock ABI above this", .setting = true},
    {"no-landlock", NULL, "private worker: run jobs without Landlock", .setting = true},
    {"no-tuning", NULL, "private worker: switch off all tuning", .setting = true},
    {"verbose", NULL, "private worker: show its log"},
    {0},
};

/* Global, for the signal handler. */
static struct {
    pid_t services_pid; /* the process of services.h */
    int socket;
    struct sockaddr_un address;
    char url[sizeof "unix://" + 3 * sizeof((struct sockaddr_un){0}.sun_path)];
} pair;

static char *find_program(const char *name) {
    const char *python = path_python(), *slash = strrchr(python, '/');
    char *beside = slash ? xasprintf("%.*s/%s", (int)(slash - python), python, name) : NULL;
    if (beside && access(beside, X_OK) == 0)
        return beside;
    free(beside);
    return path_find_program(name);
}

char *private_find_redis(void) {
    char *redis = find_program("redis-server");
    return redis ? redis : find_program("valkey-server");
}

static char *make_folder(struct error *err) {
    const char *wanted = getenv("TMPDIR");
    CLEANUP(free_pointer) char *parent = wanted && *wanted ? realpath(wanted, NULL) : NULL;
    bool fits = parent && strlen(parent) + sizeof(FOLDER_NAME SOCKET_NAME) <= sizeof pair.address.sun_path;
    char *folder = xasprintf("%s" FOLDER_NAME, fits ? parent : "/tmp");
    if (mkdtemp(folder))
        return folder;
    error_set_errno(err, "cannot make a folder in %s, which TMPDIR can change", fits ? parent : "/tmp");
    free(folder);
    return NULL;
}

static void set_address(const char *folder) {
    pair.address.sun_family = AF_UNIX;
    snprintf(pair.address.sun_path, sizeof pair.address.sun_path, "%s" SOCKET_NAME, folder);
    char *end = stpcpy(pair.url, "unix://");
    for (const char *letter = pair.address.sun_path; *letter; letter++) {
        unsigned char byte = (unsigned char)*letter;
        end += sprintf(end, isalnum(byte) || strchr("/._-", byte) ? "%c" : "%%%02X", byte);
    }
}

static void plan_redis(struct services_plan *plan, const char *program) {
    const char *const words[] = {
        program,
        "--port",
        "0",
        "--unixsocket",
        pair.address.sun_path,
        "--unixsocketperm",
        "700",
        "--dir",
        plan->folder,
        "--save",
        "",
        "--loglevel",
        "warning",
    };
    for (size_t i = 0; i < COUNT_OF(words); i++)
        strings_add(&plan->redis, words[i]);
}

static void pass_on(struct strings *words, const struct args *args, const char *name) {
    size_t count;
    const char *const *values = args_all(args, name, &count);
    for (size_t i = 0; i < count; i++)
        strings_take(words, xasprintf("--%s%s%s", name, values[i][0] ? "=" : "", values[i]));
}

void private_add_flags(struct strings *words, const struct args *args) {
    for (const struct option *option = private_options; option->setting; option++)
        pass_on(words, args, option->name);
    pass_on(words, args, "limit");
}

static void plan_worker(struct services_plan *plan, const struct args *args, int slots) {
    struct strings *words = &plan->worker;
    strings_add(words, path_paddock());
    strings_add(words, "worker");
    strings_take(words, xasprintf("--redis=%s", pair.url));
    strings_take(words, xasprintf("--queue=%s", args_queue(args)));
    strings_take(words, xasprintf("--cache-dir=%s", plan->folder));
    strings_take(words, xasprintf("--scratch-dir=%s", plan->folder));
    if (slots > 0 && !args_text(args, "slots"))
        strings_take(words, xasprintf("--slots=%d", slots));
    private_add_flags(words, args);
}

/* Safe in a signal handler. */
static int stop_services(void) {
    int status = 0;
    shutdown(pair.socket, SHUT_WR);
    while (waitpid(pair.services_pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

static void on_fatal_signal(int number) {
    if (pair.services_pid > 0)
        stop_services();
    raise(number);
}

static void catch_fatal_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = (int)SA_RESETHAND}, before;
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN) /* as under nohup */
            sigaction(numbers[i], &action, NULL);
}

static int fork_services(const struct services_plan *plan, struct error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot make a socket pair");
    fflush(stdout);
    pair.services_pid = fork();
    if (pair.services_pid == 0) {
        close(ends[0]);
        services_main(plan, ends[1]);
    }
    close_fd(&ends[1]);
    pair.socket = ends[0];
    if (pair.services_pid < 0) {
        close_fd(&pair.socket);
        return fail_errno(err, "cannot start a process");
    }
    catch_fatal_signals();
    return 0;
}

static int launch(const struct args *args, int slots, const char *redis, struct error *err) {
    CLEANUP(free_pointer) char *folder = make_folder(err);
    if (!folder)
        return -EIO;
    set_address(folder);
    struct endpoint *endpoint;
    if (endpoint_parse(pair.url, &endpoint, err) < 0) {
        rmdir(folder);
        return -EIO;
    }
    struct services_plan plan = {folder, endpoint, args_queue(args), .verbose = args_flag(args, "verbose")};
    plan_redis(&plan, redis);
    plan_worker(&plan, args, slots);
    int result = fork_services(&plan, err);
    if (result < 0)
        rmdir(folder);
    endpoint_free(endpoint);
    strings_free(&plan.redis);
    strings_free(&plan.worker);
    return result;
}

int private_start(const struct args *args, int slots, struct error *err) {
    int64_t given;
    if (args_int(args, "slots", 1, INT_MAX, &given, err) < 0)
        return -EINVAL;
    CLEANUP(free_pointer) char *redis = private_find_redis();
    if (!redis)
        return fail(err, ENOTCONN,
                    "found no redis-server beside %s or on PATH; install it, or give --redis URL",
                    path_python());
    /* From making the folder until the services process owns it, no signal may end us. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    int result = launch(args, slots, redis, err);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result < 0 ? -ENOTCONN : 0;
}

const char *private_url(void) {
    return pair.url;
}

int private_socket(void) {
    return pair.socket;
}

int private_await_redis(struct endpoint **ret, struct error *err) {
    for (int64_t deadline = now_ms() + REDIS_START_MS; now_ms() < deadline;) {
        CLEANUP(close_fd) int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (probe >= 0 && connect(probe, (const struct sockaddr *)&pair.address, sizeof pair.address) == 0)
            return endpoint_parse(pair.url, ret, err);
        if (poll(&(struct pollfd){pair.socket, POLLRDHUP}, 1, 2) > 0)
            return fail(err, ECHILD, "the private Redis did not start");
    }
    return fail(err, ENOTCONN, "the private Redis did not start within a minute");
}

int private_stop(void) {
    if (pair.services_pid <= 0)
        return 0;
    int status = stop_services();
    pair.services_pid = 0;
    close_fd(&pair.socket);
    return WIFEXITED(status) && WEXITSTATUS(status) != EXIT_DONE ? -ECHILD : 0;
}
