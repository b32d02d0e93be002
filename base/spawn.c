#include "base/spawn.h"

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns only where it fails, with errno set. */
static void become(const struct spawn *spawn, pid_t parent) {
    /* Our handlers must not run here, and the death signal must not be one that is ignored. */
    for (int number = 1; number < SIGRTMIN; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 &&
            (action.sa_handler != SIG_IGN || number == spawn->death_signal))
            signal(number, SIG_DFL);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (prctl(PR_SET_PDEATHSIG, spawn->death_signal) < 0 || getppid() != parent)
        return;
    for (int fd = 0; fd < 3; fd++)
        if (spawn->descriptors[fd] >= 0 && dup2(spawn->descriptors[fd], fd) < 0)
            return;
    execvpe(spawn->argv[0], (char *const *)spawn->argv, (char *const *)spawn->environment);
}

/* posix_spawn cannot set a death signal, hence the fork. The pipe closes at exec, or else carries errno. */
pid_t spawn_tied(const struct spawn *spawn) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t parent = getpid(), pid = fork();
    if (pid == 0) {
        become(spawn, parent);
        write_all(ends[1], span_at(&(int){errno}, sizeof(int)));
        _exit(127);
    }
    int code = pid < 0 ? errno : 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    while (pid > 0 && read(ends[0], &code, sizeof code) < 0 && errno == EINTR)
        continue;
    close(ends[0]);
    if (pid > 0 && code)
        waitpid(pid, NULL, 0);
    return code ? -code : pid;
}
