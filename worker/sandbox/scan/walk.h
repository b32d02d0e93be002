/* One pass over a syntax tree, without recursion, so that a deep tree cannot overflow the C stack. */
#pragma once

#include "worker/sandbox/scan/node.h"
#include "worker/sandbox/scan/rules.h"

struct finding {
    struct place place;
    enum offence offence;
    PyObject *name;
    PyObject *member; /* of a from-import; else NULL */
};

/* Starts as {0}. The findings borrow from the tree. */
struct walk_result {
    struct buf findings; /* of struct finding, in no order */
    int suspect_line;
    PyObject *made; /* list: owns the names that the walk built itself */
};

/* `path` is that of one of the job's modules, or NULL for its code. Relative imports that stay within the
 * module's package are made absolute in the tree. Returns -1 with a Python exception set. */
int walk_tree(const struct rules *rules, PyObject *module, const char *path, PyObject *bound,
              struct walk_result *result);
void walk_result_free(struct walk_result *result);
