#include "worker/supervisor/process/children.h"

#include "base/io.h"

#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static struct child *children;
static struct watch deaths;

void child_adopt(struct child *child) {
    child->next = children;
    children = child;
}

void child_forget(struct child *child) {
    struct child **link = &children;
    while (*link && *link != child)
        link = &(*link)->next;
    if (*link)
        *link = child->next;
    child->pid = 0;
}

void child_signal(const struct child *child, int signal) {
    if (child->pid > 0)
        kill(child->pid, signal);
}

char *child_describe_exit(int status) {
    if (!WIFSIGNALED(status))
        return xasprintf("exited with status %d", WEXITSTATUS(status));
    const char *name = sigabbrev_np(WTERMSIG(status));
    return name ? xasprintf("was killed by SIG%s", name)
                : xasprintf("was killed by signal %d", WTERMSIG(status));
}

static struct child *find(pid_t pid) {
    struct child *child = children;
    while (child && child->pid != pid)
        child = child->next;
    return child;
}

/* A cell can say its pid and die before we have read a word. If we reaped it and read its pid afterwards, we
 * would hold a pid that is free for reuse. So the dead process stays a zombie while each child with no known
 * pid reads its socket. */
static struct child *find_or_identify(pid_t pid) {
    if (find(pid))
        return find(pid);
    for (struct child *child = children; child; child = child->next)
        if (child->pid == 0)
            child->identify(child->context);
    return find(pid);
}

static bool reap_one(int flags) {
    siginfo_t info = {0};
    if (waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | flags) < 0 || info.si_pid == 0)
        return false;
    struct child *child = find_or_identify(info.si_pid);
    int status = 0;
    struct rusage usage = {0};
    wait4(info.si_pid, &status, 0, &usage);
    if (child) {
        child_forget(child);
        child->exited(child->context, status, &usage);
    }
    return true;
}

static void on_deaths(void *context, uint32_t events) {
    struct signalfd_siginfo info;
    if (read(deaths.fd, &info, sizeof info) > 0)
        while (reap_one(WNOHANG))
            ;
}

int children_start(struct loop *loop, struct error *err) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    signal(SIGCHLD, SIG_DFL); /* an ignored SIGCHLD survives exec, and makes the kernel reap for us */
    sigprocmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot watch for child processes");
    watch_start(&deaths, loop, fd, EPOLLIN, on_deaths, NULL);
    return 0;
}

void children_finish(void) {
    for (struct child *child = children; child; child = child->next)
        child_signal(child, SIGKILL);
    while (reap_one(0))
        ;
    watch_stop(&deaths);
    close_fd(&deaths.fd);
}
