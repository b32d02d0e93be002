#include "base/io.h"
#include "cli/local/private.h"
#include "cli/render/output.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

static int watch_stop_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

/* Where stdin is a pipe, it closes however our parent ends, and we then stop. Gives -1 for any other stdin.
 */
static int stdin_if_pipe(void) {
    struct stat facts;
    bool is_pipe = fstat(STDIN_FILENO, &facts) == 0 && (S_ISFIFO(facts.st_mode) || S_ISSOCK(facts.st_mode));
    return is_pipe ? STDIN_FILENO : -1;
}

static int announce(const struct args *args, struct error *err) {
    if (!args_flag(args, "json")) {
        puts(private_url());
        return output_flush(err);
    }
    CLEANUP(buf_free) struct buf packed = {0};
    wire_put_map(&packed, 2);
    wire_put_str(&packed, "redis");
    wire_put_str(&packed, private_url());
    wire_put_str(&packed, "queue");
    wire_put_str(&packed, args_queue(args));
    return print_json(buf_span(&packed), err);
}

static int serve(const struct args *args, int signals, struct error *err) {
    struct pollfd polled[] = {{private_socket(), POLLIN}, {signals, POLLIN}, {stdin_if_pipe(), POLLRDHUP}};
    for (;;) {
        if (poll(polled, COUNT_OF(polled), -1) < 0) {
            if (errno == EINTR)
                continue;
            return fail_errno(err, "cannot wait");
        }
        char ready;
        if (polled[1].revents || polled[2].revents || read(private_socket(), &ready, 1) <= 0)
            return 0;
        int result = announce(args, err);
        if (result < 0)
            return result;
    }
}

static int run(const struct args *args) {
    if (args_word_count(args) > 0)
        return complain(EXIT_USAGE, "local takes only options; see `paddock local --help`");
    struct error err;
    CLEANUP(close_fd) int signals = watch_stop_signals();
    int result = private_start(args, 0, &err);
    if (result == 0)
        result = serve(args, signals, &err);
    if (private_stop() < 0)
        return EXIT_UNAVAILABLE;
    return result < 0 ? complain_error(result, &err) : EXIT_DONE;
}

static const struct option local_options[] = {
    {"limit", "K=V", "private worker: memory_mb, cpu_s, wall_s or output_mb", .repeats = true,
     .setting = true},
    {0},
};

const struct command command_local = {
    .name = "local",
    .usage = "local [--slots N]",
    .summary = "Start a private Redis and a worker, print the URL, and serve until stopped",
    .options = {private_options, local_options},
    .run = run,
};
