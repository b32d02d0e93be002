#include "cli/doctor/probes.h"

#include "base/io.h"
#include "base/text.h"
#include "base/tree.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

const struct probe probes[] = {
    {"scan", "import", "import os", "research", "import os", STATUS_REJECTED},
    {"scan", "call", "call eval", "research", "eval('1')", STATUS_REJECTED},
    {"scan", "attribute", "name __subclasses__", "research", "object.__subclasses__()", STATUS_REJECTED},

    {"builtins", "import", "import os unscanned", "unscanned", "import os", STATUS_DENIED},
    {"builtins", "attribute", "getattr __subclasses__", "unscanned", "getattr(object, '__sub' + 'classes__')",
     STATUS_DENIED},

    {"limits",
     "memory",
     "take 64 MB under a limit of 16",
     "bare",
     "x = bytearray(64 << 20)",
     STATUS_LIMIT,
     "memory",
     {{[LIMIT_MEMORY_MB] = 16}}},
    {"limits",
     "cpu",
     "compute past a limit of 0.02 s",
     "bare",
     "import time\nend = time.process_time() + seconds\nwhile time.process_time() < end: pass",
     STATUS_LIMIT,
     "cpu",
     {{[LIMIT_CPU_S] = 0.02}}},
    {"limits",
     "wall",
     "sleep past a limit of 0.02 s",
     "bare",
     "import time\ntime.sleep(seconds)",
     STATUS_LIMIT,
     "wall",
     {{[LIMIT_WALL_S] = 0.02}}},
    {"limits",
     "output",
     "print 2 MB under a limit of 1",
     "bare",
     "print('x' * (2 << 20))",
     STATUS_LIMIT,
     "output",
     {{[LIMIT_OUTPUT_MB] = 1}}},

    {"landlock", "read", "read a file outside its folder", "bare", "open(folder + '/to-read').read()",
     STATUS_DENIED, "file"},
    {"landlock", "write", "write a file outside its folder", "bare",
     "open(folder + '/to-change', 'a').write('x')", STATUS_DENIED, "file"},

    /* These avoid the calls that the audit hook refuses by itself, so that it is the kernel that answers. */
    {"seccomp", "network", "connect to a local port", "bare",
     "import socket\nsocket.socket().connect(('127.0.0.1', port))", STATUS_DENIED, "network"},
    {"seccomp", "process", "start a process", "bare", "import os\nos.wait() if os.fork() else os._exit(0)",
     STATUS_DENIED, "process"},
    {"seccomp", "signal", "signal another process", "bare",
     "import os, signal\nos.kill(bystander, signal.SIGCONT)", STATUS_DENIED, "signal"},
    {"seccomp", "chmod", "change a file's mode", "bare", "import os\nos.chmod(folder + '/to-change', 0o600)",
     STATUS_DENIED, "file"},
    {"seccomp", "rlimit", "raise its own CPU limit", "bare",
     "from resource import *\nhard = getrlimit(RLIMIT_CPU)[1]\n"
     "prlimit(0, RLIMIT_CPU, (hard, hard if hard == RLIM_INFINITY else hard + 1))",
     STATUS_DENIED, "limit"},
};

const size_t probe_count = COUNT_OF(probes);

static const struct {
    const char *name;
    const char *content;
} files[] = {
    {"to-read", "x"},
    {"to-change", "x"},
    {"unscanned.json", "{\"v\": 1, \"name\": \"unscanned\", \"extends\": \"research\", \"scan\": false}"},
    {"bare.json",
     "{\"v\": 1, \"name\": \"bare\", \"extends\": \"research\", \"scan\": false, \"whitelist\": false}"},
};

static int make_files(const char *parent, struct targets *targets, struct error *err) {
    CLEANUP(free_pointer) char *folder = xasprintf("%s/paddock-doctor-XXXXXX", parent);
    make_folders(parent, 0755); /* as a worker does */
    if (!mkdtemp(folder) || !(targets->folder = realpath(folder, NULL)))
        return fail_errno(err, "cannot make a folder in %s", parent);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        CLEANUP(free_pointer) char *path = xasprintf("%s/%s", folder, files[i].name);
        CLEANUP(close_fd) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0 || write_all(fd, span_of(files[i].content)) < 0)
            return fail_errno(err, "cannot write %s", path);
    }
    return 0;
}

/* Gives the port, or 0. A host with no loopback address has none, and that probe's control then fails. */
static int listen_locally(struct targets *targets) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    targets->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(targets->listener, (struct sockaddr *)&address, len) < 0 || listen(targets->listener, 4) < 0 ||
        getsockname(targets->listener, (struct sockaddr *)&address, &len) < 0)
        return 0;
    return ntohs(address.sin_port);
}

static int start_bystander(struct targets *targets, struct error *err) {
    pid_t parent = getpid();
    targets->bystander = fork();
    if (targets->bystander != 0)
        return targets->bystander < 0 ? fail_errno(err, "cannot start a process") : 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == parent)
        pause();
    _exit(0);
}

int targets_make(const char *parent, struct targets *ret, struct error *err) {
    *ret = (struct targets){.listener = -1};
    if (make_files(parent, ret, err) < 0 || start_bystander(ret, err) < 0)
        return -EIO;
    buf_printf(&ret->prelude, "port, bystander, folder = %d, %d, ", listen_locally(ret), ret->bystander);
    text_add_json(&ret->prelude, span_of(ret->folder)); /* Python reads a JSON string as its own */
    return 0;
}

void targets_free(struct targets *targets) {
    /* It may have died and been reaped with the cells, and then its pid is no longer ours to signal. */
    if (targets->bystander > 0 && waitpid(targets->bystander, NULL, WNOHANG) == 0) {
        kill(targets->bystander, SIGKILL);
        waitpid(targets->bystander, NULL, 0);
    }
    if (targets->folder)
        tree_remove(targets->folder);
    free(targets->folder);
    close_fd(&targets->listener);
    buf_free(&targets->prelude);
    *targets = (struct targets){.listener = -1};
}

char *probe_program(const struct probe *probe, const struct targets *targets, bool is_control) {
    /* A limit that holds ends the probe at once. The long time keeps a busy host from passing for a broken
     * limit. */
    return xasprintf("%.*s; seconds = %g\n%s\n", SPAN_ARGS(buf_span(&targets->prelude)),
                     is_control ? 0.1 : 10, probe->code);
}
