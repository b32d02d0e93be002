#include "worker/sandbox/runtime.h"

#include "worker/sandbox/tuning/warm.h"

#include "worker/sandbox/cell/job.h"
#include "worker/sandbox/supervisor_socket.h"
#include "worker/sandbox/tuning/bytecode.h"
#include "worker/sandbox/tuning/heap.h"
#include "worker/sandbox/tuning/huge_pages.h"

struct routine {
    const char *generator; /* in paddock_cell.warmup */
    bool log_failure;
    bool watched; /* by bytecode.c */
    PyObject *steps;
    bool done;
};

static void take_step(struct routine *routine) {
    if (!routine->steps) {
        OWNED PyObject *generator = import_from("paddock_cell.warmup", routine->generator);
        routine->steps = generator ? PyObject_CallNoArgs(generator) : NULL;
    }
    bytecode_watch(routine->watched);
    OWNED PyObject *step = routine->steps ? PyIter_Next(routine->steps) : NULL;
    if (step && PyBytes_CheckExact(step))
        job_rehearse(span_of_bytes(step));
    bytecode_watch(false);
    routine->done = !step || PyErr_Occurred();
    if (PyErr_Occurred() && routine->log_failure)
        PyErr_PrintEx(0);
    PyErr_Clear(); /* jobs only run slower for it */
}

static bool follow(struct routine *routine, bool insist) {
    while (!routine->done && (insist || !supervisor_socket_has_message()))
        take_step(routine);
    if (routine->done)
        Py_CLEAR(routine->steps);
    return routine->done;
}

static void settle(void) {
    heap_freeze();
    heap_plug_gaps();
    if (runtime.huge_pages) {
        huge_pages_absorb();
        heap_open_nursery();
    }
}

void warm_zygote(bool insist) {
    static struct routine survey = {.generator = "survey_steps", .log_failure = true, .watched = true};
    static struct routine routine = {.generator = "zygote_steps", .log_failure = true};
    if (!survey.done && follow(&survey, insist))
        bytecode_gather();
    if (survey.done && !routine.done && follow(&routine, insist))
        settle();
}

bool warm_spare(void) {
    static struct routine routine = {.generator = "spare_steps"}; /* its stderr is its job's */
    return follow(&routine, false);
}
