#include "worker/sandbox/runtime.h"

#include "worker/sandbox/tuning/warm.h"

#include "worker/sandbox/cell/job.h"
#include "worker/sandbox/supervisor_socket.h"
#include "worker/sandbox/tuning/bytecode.h"
#include "worker/sandbox/tuning/heap.h"
#include "worker/sandbox/tuning/huge_pages.h"
#include "worker/sandbox/tuning/immortal.h"
#include "worker/sandbox/tuning/measures.h"

enum {
    RUNS_PER_STEP = 16, /* between two looks for a message */
};

/* A generator in paddock_cell.warmup, and how far it has got. */
struct routine {
    const char *generator;
    bool watched; /* bytecode.c notes the functions that it calls */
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
    routine->done = !step;
    if (PyErr_Occurred()) {
        struct error err;
        fail_python(&err, "a step failed");
        measure_switch_off(MEASURE_WARM_UP, err.text);
    }
}

/* Takes steps until a message waits, or with `insist` to the end. Returns whether the routine is over. */
static bool advance(struct routine *routine, bool insist) {
    while (!routine->done && measure_is_on(MEASURE_WARM_UP)) {
        if (!insist && supervisor_socket_has_message())
            return false;
        take_step(routine);
    }
    Py_CLEAR(routine->steps);
    return true;
}

static void arrange_memory(void) {
    measure_apply(MEASURE_IMMORTAL, immortal_mark_all);
    if (!measure_is_on(MEASURE_IMMORTAL) && measure_is_on(MEASURE_WARM_UP))
        immortal_freeze();
    measure_apply(MEASURE_HEAP_GAPS, heap_fill_gaps);
    measure_apply(MEASURE_HUGE_PAGES, huge_pages_absorb);
    if (!measure_is_on(MEASURE_HEAP_GAPS) || !measure_is_on(MEASURE_HUGE_PAGES))
        measure_switch_off(MEASURE_NURSERY, "it needs heap_gaps and huge_pages");
    measure_apply(MEASURE_NURSERY, heap_open_nursery);
}

void warm_zygote(bool insist) {
    static enum {
        NOT_BEGUN,
        SURVEYING,
        REHEARSING,
        TUNED
    } stage;
    static struct routine survey = {.generator = "survey_steps"}, rehearsal = {.generator = "zygote_steps"};
    if (stage == NOT_BEGUN) {
        measure_apply(MEASURE_BYTECODE, bytecode_check);
        survey.watched = measure_is_on(MEASURE_BYTECODE);
        stage = SURVEYING;
    }
    if (stage == SURVEYING && advance(&survey, insist)) {
        measure_apply(MEASURE_BYTECODE, bytecode_gather);
        PyType_ClearCache(); /* A cell that replaced an old entry would free its name, on some far page. */
        stage = REHEARSING;
    }
    if (stage == REHEARSING && advance(&rehearsal, insist)) {
        arrange_memory();
        measures_report();
        stage = TUNED;
    }
}

/* False where the kernel cannot, as before Linux 5.14. A run that is not mapped here is one that the earlier
 * spare made for itself. */
static bool fault_in(struct span pages) {
    const struct page_run *runs = (const void *)pages.data;
    bool worked = false;
    for (size_t i = 0; i < pages.len / sizeof *runs; i++) {
        if (i % RUNS_PER_STEP == 0 && supervisor_socket_has_message())
            return true;
        int advice = runs[i].written ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
        worked |= madvise((void *)runs[i].start, runs[i].len, advice) == 0;
    }
    return worked;
}

bool warm_spare(struct span pages) {
    static struct routine whole = {.generator = "first_spare_steps"}, rest = {.generator = "spare_steps"};
    return advance(measure_is_on(MEASURE_WARM_UP) && fault_in(pages) ? &rest : &whole, false);
}
