#include "worker/python/runtime.h"

#include "worker/python/warm.h"

#include "worker/python/channel.h"
#include "worker/python/heap.h"
#include "worker/python/hugepages.h"
#include "worker/python/job.h"

struct routine {
    const char *generator; /* in paddock_cell.warmup */
    bool log_failure;
    PyObject *steps;
    bool done;
};

static void take_step(struct routine *routine) {
    if (!routine->steps) {
        OWNED PyObject *generator = import_from("paddock_cell.warmup", routine->generator);
        routine->steps = generator ? PyObject_CallNoArgs(generator) : NULL;
    }
    OWNED PyObject *step = routine->steps ? PyIter_Next(routine->steps) : NULL;
    if (step && PyBytes_CheckExact(step))
        job_rehearse(span_of_bytes(step));
    routine->done = !step || PyErr_Occurred();
    if (PyErr_Occurred() && routine->log_failure)
        PyErr_PrintEx(0);
    PyErr_Clear(); /* jobs only run slower for it */
}

static bool follow(struct routine *routine) {
    while (!routine->done && !channel_has_message())
        take_step(routine);
    return routine->done;
}

void warm_zygote(bool insist) {
    static struct routine routine = {.generator = "zygote_steps", .log_failure = true};
    static bool settled;
    while (insist && !routine.done)
        take_step(&routine);
    if (settled || !follow(&routine))
        return;
    settled = true;
    Py_CLEAR(routine.steps);
    heap_freeze();
    heap_plug_gaps();
    if (runtime.huge_pages) {
        hugepages_absorb();
        heap_open_nursery();
    }
}

bool warm_spare(void) {
    static struct routine routine = {.generator = "spare_steps"}; /* its stderr is its job's */
    return follow(&routine);
}
