#include "base/task.h"

#include "base/alloc.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct task {
    void (*work)(void *context);
    void (*done)(void *context);
    void *context;
    pthread_t thread;
    int finished; /* an eventfd */
    struct watch watch;
    struct timer timer;
};

static void *run(void *argument) {
    struct task *task = argument;
    task->work(task->context);
    eventfd_write(task->finished, 1);
    return NULL;
}

static void complete(void *context) {
    struct task *task = context;
    if (task->finished >= 0)
        close(task->finished);
    task->done(task->context);
    free(task);
}

static void on_finished(void *context, uint32_t events) {
    struct task *task = context;
    pthread_join(task->thread, NULL);
    watch_stop(&task->watch);
    complete(task);
}

static bool start_thread(struct task *task) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&task->thread, NULL, run, task) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void task_start(struct loop *loop, void (*work)(void *context), void (*done)(void *context), void *context) {
    struct task *task = xmalloc(sizeof *task);
    *task =
        (struct task){.work = work, .done = done, .context = context, .finished = eventfd(0, EFD_CLOEXEC)};
    if (task->finished >= 0 && start_thread(task)) {
        watch_start(&task->watch, loop, task->finished, EPOLLIN, on_finished, task);
        return;
    }
    work(context);
    timer_start(&task->timer, loop, 0, complete, task);
}
