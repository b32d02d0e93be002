#include "worker/sandbox/runtime.h"

#include "worker/sandbox/cell/step.h"

#include "base/clock.h"
#include "worker/sandbox/cell/arrow_pools.h"
#include "worker/sandbox/cell/artifacts.h"
#include "worker/sandbox/cell/events.h"
#include "worker/sandbox/cell/job.h"
#include "worker/sandbox/cell/open_files.h"
#include "worker/sandbox/guards/audit.h"
#include "worker/sandbox/guards/shared_mappings.h"
#include "worker/sandbox/source.h"
#include "worker/sandbox/zygote/fork.h"

#include <signal.h>
#include <sys/time.h>

enum {
    /* A thread that was joined lingers for a moment, and for longer on a busy host. */
    THREAD_EXIT_PATIENCE_MS = 200,
};

static PyObject *frames;  /* of all steps so far, by variable; NULL before the first */
static sigset_t job_mask; /* the signals that the last step left blocked */

/* Between steps no handler of the job's may run. Timers are not inherited by a fork, so they are stopped in
 * order that a replay behaves the same. */
static void hold_signals(void) {
    static const int timers[] = {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &job_mask);
    for (size_t i = 0; i < COUNT_OF(timers); i++)
        setitimer(timers[i], &(struct itimerval){0}, NULL);
}

/* Freeing the value can run the job's own code, so this comes while the step's limits still hold. */
static void drop_value(struct job_run *run, struct span id) {
    if (PyDict_GetItemString(runtime.globals, "result") != PyDict_GetItemString(frames, "result"))
        PyDict_DelItemString(runtime.globals, "result");
    PyErr_Clear();
    PyDict_DelItemString(runtime.globals, LAST_VALUE_NAME);
    PyErr_Clear();
    Py_CLEAR(run->value);
    Py_CLEAR(run->tree);
    Py_XDECREF(PyObject_CallFunction(runtime.end_step, "Os#", run->code, id.data, (Py_ssize_t)id.len));
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(runtime.end_step);
    Py_CLEAR(run->code);
}

static enum fork_obstacle prepare_to_fork(void) {
    if (!fork_await_threads(0))
        arrow_pools_empty();
    if (!fork_await_threads(THREAD_EXIT_PATIENCE_MS))
        return OBSTACLE_THREAD;
    return shared_mappings_exist() ? OBSTACLE_SHARED_MAPPING : open_files_set_aside();
}

void step_run(const struct message *message) {
    struct wire_item job = wire_read(buf_span(&message->payload));
    enum step_end end = (enum step_end)wire_get(job, "then").integer;
    if (frames) {
        open_files_restore();
        events_reset();
        sigprocmask(SIG_SETMASK, &job_mask, NULL);
    } else if (!(frames = PyDict_New())) {
        supervisor_socket_give_up("there is no memory for a chain");
    }

    job_set_limits(job);
    struct job_run run = {.frames = frames, .is_step = true};
    job_run(message, &run);
    if (end == STEP_THEN_DIE || run.ending.error.type.data)
        ending_send(&run.ending);
    ending_send_value(&run.ending);
    drop_value(&run, wire_get_str(job, "id"));
    if (wire_get(job, "quiet").integer) /* Otherwise sending the artifacts has done so. */
        artifacts_flush_files();
    if (end == STEP_THEN_FREEZE)
        run.ending.obstacle = prepare_to_fork();
    hold_signals();
    audit_stop();
    ending_send_result(&run.ending);
}
