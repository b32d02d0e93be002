#include "cli/pandas.h"

#include "base/io.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "cli/command.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PIPE_BYTES = 1 << 20,
    EXIT_BROKEN_PIPE = 128 + SIGPIPE,
    EXIT_INTERRUPTED = 128 + SIGINT,
};

/* Isolated mode (-I) keeps a pandas.py in the user's folder from being imported. It ignores PYTHONPATH too,
 * so our packages' folder comes as the first argument. */
static const char bootstrap[] = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); "
                                "runpy.run_module(sys.argv.pop(1), run_name='__main__')";

static void add_python(struct strings *argv, const char *module) {
    const char *const start[] = {path_python(), "-I", "-X", "utf8", "-c", bootstrap, path_python_packages()};
    for (size_t i = 0; i < COUNT_OF(start); i++)
        strings_add(argv, start[i]);
    strings_add(argv, module);
}

int pandas_become(const char *module, struct span plan, struct error *err) {
    CLEANUP(close_fd) int file = memfd_create("paddock-plan", 0);
    if (file < 0 || write_all(file, plan) < 0 || lseek(file, 0, SEEK_SET) < 0)
        return fail_errno(err, "cannot hand on the settings");

    CLEANUP(strings_free) struct strings words = {0};
    add_python(&words, module);
    strings_take(&words, xasprintf("%d", file));
    execvp(words.items[0], words.items);
    return fail(err, ENOTCONN, "cannot start %s: %s; PADDOCK_PYTHON names another Python", path_python(),
                strerror(errno));
}

static int spawn_python(const char *const *words, int input, int output, pid_t *ret_pid) {
    CLEANUP(strings_free) struct strings line = {0};
    add_python(&line, "paddock._cli");
    for (size_t i = 0; words[i]; i++)
        strings_add(&line, words[i]);
    const char *const *argv = strings_view(&line);

    /* An export that was killed would leave half a file, so that one is left to finish. */
    int death_signal = span_is(span_of(words[0]), "export") ? 0 : SIGKILL;
    *ret_pid =
        spawn_tied(&(struct spawn){argv, (const char *const *)environ, {input, output, -1}, death_signal});
    return *ret_pid < 0 ? *ret_pid : 0;
}

static int open_pipe(int *ret_read, int *ret_write, struct error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot make a pipe");
    /* Best effort: with room for a small frame, the child can finish before we come to read it. */
    (void)fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    *ret_read = ends[0];
    *ret_write = ends[1];
    return 0;
}

int pandas_start(struct pandas_process *pandas, const char *const *words, enum pandas_pipes pipes,
                 struct error *err) {
    CLEANUP(close_fd) int its_input = -1;
    CLEANUP(close_fd) int its_output = -1;
    *pandas = (struct pandas_process){.input = -1, .output = -1};
    int r = pipes & PANDAS_PIPE_INPUT ? open_pipe(&its_input, &pandas->input, err) : 0;
    if (r == 0 && pipes & PANDAS_PIPE_OUTPUT)
        r = open_pipe(&pandas->output, &its_output, err);
    if (r == 0) {
        r = spawn_python(words, its_input, its_output, &pandas->pid);
        if (r < 0)
            error_set(err, "cannot start %s: %s; PADDOCK_PYTHON names another Python", path_python(),
                      strerror(-r));
    }
    if (r < 0) {
        close_fd(&pandas->input);
        close_fd(&pandas->output);
        pandas->pid = 0;
    }
    return r;
}

static bool must_retry(ssize_t result) {
    return result < 0 && (errno == EINTR || errno == EAGAIN);
}

/* A child that stops reading has failed, and its exit status will say so. */
static void feed(struct pandas_process *pandas, struct span *rest) {
    ssize_t written = rest->len ? write(pandas->input, rest->data, rest->len) : 0;
    if (written > 0)
        *rest = span_at(rest->data + written, rest->len - (size_t)written);
    if (!must_retry(written) && (written < 0 || rest->len == 0))
        close_fd(&pandas->input);
}

static void collect(struct pandas_process *pandas, struct buf *output) {
    ssize_t got = read(pandas->output, buf_reserve(output, PIPE_BYTES), PIPE_BYTES);
    if (got > 0)
        output->len += (size_t)got;
    else if (!must_retry(got))
        close_fd(&pandas->output);
}

/* Both ways at once: the child may fill its output pipe before it has read all of its input. */
static void exchange(struct pandas_process *pandas, struct span input, struct buf *output) {
    struct sigaction before;
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &before);
    if (pandas->input >= 0)
        (void)fcntl(pandas->input, F_SETFL, O_NONBLOCK);
    while (pandas->input >= 0 || pandas->output >= 0) {
        struct pollfd ends[] = {{.fd = pandas->input, .events = POLLOUT},
                                {.fd = pandas->output, .events = POLLIN}};
        if (poll(ends, COUNT_OF(ends), -1) < 0 && errno != EINTR)
            break;
        if (ends[0].revents)
            feed(pandas, &input);
        if (ends[1].revents)
            collect(pandas, output);
    }
    sigaction(SIGPIPE, &before, NULL);
}

/* Gives the wait status, or -1. */
static int reap(struct pandas_process *pandas) {
    close_fd(&pandas->input);
    close_fd(&pandas->output);
    int status = -1;
    while (waitpid(pandas->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    pandas->pid = 0;
    return status;
}

int pandas_finish(struct pandas_process *pandas, struct span input, struct buf *output) {
    (void)fflush(stdout); /* what we printed comes before what the child prints */
    exchange(pandas, input, output);
    int status = reap(pandas);
    if (WIFSIGNALED(status))
        return complain(EXIT_UNAVAILABLE, "Python was ended by signal %d (%s)%s", WTERMSIG(status),
                        strsignal(WTERMSIG(status)),
                        WTERMSIG(status) == SIGKILL ? "; the machine may be out of memory" : "");
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    if (code == EXIT_DONE || code == EXIT_USAGE || code == EXIT_BROKEN_PIPE || code == EXIT_INTERRUPTED)
        return code;
    return complain(EXIT_UNAVAILABLE, "%s could not run the Python part of paddock; try `paddock doctor`",
                    path_python());
}

void pandas_cancel(struct pandas_process *pandas) {
    if (pandas->pid <= 0)
        return;
    kill(pandas->pid, SIGKILL);
    reap(pandas);
}
