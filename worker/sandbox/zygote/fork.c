/* glibc's fork() cannot ask for CLONE_PARENT, so this is a raw clone. It skips glibc's and Python's
 * after-fork work, which exists to recover locks and states from other threads: the zygote has none. The
 * random state, which Python's hooks would renew, is set by each job's seed. */
#include "worker/sandbox/interpreter.h"

#include "worker/sandbox/zygote/fork.h"

#include "base/clock.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum {
    THREAD_EXIT_PATIENCE_MS = 2000,
};

/* Where glibc keeps this thread's id. The kernel writes the child's there, or raise() and mutexes in the
 * child would go on using the zygote's. */
static pid_t *thread_id;

static bool is_thread_id(const pid_t *address) {
    return address && *address == getpid();
}

static pid_t *find_thread_id(void) {
    /* glibc describes the field for debuggers, as {bits, count, offset}. */
    const uint32_t *field = dlsym(RTLD_DEFAULT, "_thread_db_pthread_tid");
    pid_t *address = field ? (pid_t *)((char *)pthread_self() + field[2]) : NULL;
    if (is_thread_id(address))
        return address;
    /* Before glibc 2.34 that symbol is hidden, but the word that the kernel clears when a thread exits is the
     * id. From glibc 2.43 it is another word. */
    return prctl(PR_GET_TID_ADDRESS, &address) == 0 && is_thread_id(address) ? address : NULL;
}

static bool has_other_threads(void) {
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > 3; /* ".", ".." and one per thread */
}

bool fork_await_threads(int64_t patience_ms) {
    int64_t deadline = now_ms() + patience_ms;
    PyThreadState *state = PyEval_SaveThread();
    bool others;
    while ((others = has_other_threads()) && now_ms() < deadline)
        usleep(1000);
    PyEval_RestoreThread(state);
    return !others;
}

int fork_prepare(struct error *err) {
    thread_id = find_thread_id();
    if (!thread_id)
        return fail(err, ENOSYS, "cannot find where the C library keeps a thread's id");

    /* matplotlib cancels a timer after building its font cache, and the timer's thread needs the GIL to end.
     */
    if (!fork_await_threads(THREAD_EXIT_PATIENCE_MS))
        return fail(err, EBUSY,
                    "a preloaded module left a thread running, so the zygote cannot be forked safely. "
                    "Take it out of the policy's preload, and let jobs import it");
    return 0;
}

pid_t fork_sibling(void) {
    long flags = CLONE_PARENT | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD;
#ifdef __x86_64__
    long pid = syscall(SYS_clone, flags, NULL, NULL, thread_id, NULL);
#else
    long pid = syscall(SYS_clone, flags, NULL, NULL, NULL, thread_id);
#endif
    if (pid == 0)
        PyThreadState_Get()->native_thread_id = (unsigned long)*thread_id;
    return pid < 0 ? -errno : (pid_t)pid;
}
