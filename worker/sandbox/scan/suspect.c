#include "worker/sandbox/scan/suspect.h"

#include "worker/sandbox/scan/node.h"

enum test {
    ALWAYS,
    IF_NEGATIVE,
    IF_TRUE,
    IF_FORWARD_WORD, /* the argument is one of `forward_words` */
};

/* A function or method, and the argument that decides: by its keyword, or by its position unless that is -1.
 */
static const struct suspect {
    const char *name;
    enum test test;
    int position;
    const char *keyword;
} suspects[] = {
    {"shift", IF_NEGATIVE, 0, "periods"},
    {"tshift", IF_NEGATIVE, 0, "periods"},
    {"diff", IF_NEGATIVE, 0, "periods"},
    {"pct_change", IF_NEGATIVE, 0, "periods"},
    {"roll", IF_NEGATIVE, 1, "shift"},
    {"rolling", IF_TRUE, 2, "center"},
    {"fillna", IF_FORWARD_WORD, -1, "method"},
    {"reindex", IF_FORWARD_WORD, -1, "method"},
    {"reindex_like", IF_FORWARD_WORD, 1, "method"},
    {"asfreq", IF_FORWARD_WORD, 1, "method"},
    {"merge_asof", IF_FORWARD_WORD, -1, "direction"},
    {"bfill", ALWAYS},
    {"backfill", ALWAYS},
    {"interpolate", ALWAYS},
    {"filtfilt", ALWAYS},
    {"sosfiltfilt", ALWAYS},
    {"savgol_filter", ALWAYS},
    {"gaussian_filter1d", ALWAYS},
    {"hpfilter", ALWAYS},
    {"FixedForwardWindowIndexer", ALWAYS},
};

static const char *const forward_words[] = {"bfill", "backfill", "nearest", "forward"};

static PyObject *suspect_by_name; /* dict: name → its index */

int suspects_prepare(void) {
    suspect_by_name = PyDict_New();
    for (size_t i = 0; suspect_by_name && i < COUNT_OF(suspects); i++) {
        OWNED PyObject *index = PyLong_FromSize_t(i);
        if (!index || PyDict_SetItemString(suspect_by_name, suspects[i].name, index) < 0)
            return -1;
    }
    return suspect_by_name ? 0 : -1;
}

static bool is_text(PyObject *object, const char *text) {
    return span_is(span_of_str(object), text);
}

static PyObject *deciding_argument(PyObject *call, const struct suspect *suspect) {
    PyObject *keywords = node_get(call, FIELD_KEYWORDS);
    for (Py_ssize_t i = 0; i < node_member_count(keywords); i++)
        if (is_text(node_get(node_member(keywords, i), FIELD_ARG), suspect->keyword))
            return node_get(node_member(keywords, i), FIELD_VALUE);
    PyObject *args = node_get(call, FIELD_ARGS);
    bool given = suspect->position >= 0 && suspect->position < node_member_count(args);
    return given ? node_member(args, suspect->position) : NULL;
}

static bool decides(enum test test, PyObject *argument) {
    if (test == IF_NEGATIVE)
        return node_kind_of(argument) == NODE_UNARY &&
               node_kind_of(node_get(argument, FIELD_OP)) == NODE_MINUS;
    PyObject *constant = node_kind_of(argument) == NODE_CONSTANT ? node_get(argument, FIELD_VALUE) : NULL;
    if (test == IF_TRUE)
        return constant == Py_True;
    for (size_t i = 0; i < COUNT_OF(forward_words); i++)
        if (is_text(constant, forward_words[i]))
            return true;
    return false;
}

/* In np.diff(-x) the first argument is the data, not a period. */
static bool is_numpy_diff(PyObject *function, const struct suspect *suspect) {
    PyObject *owner = node_get(function, FIELD_VALUE);
    return strcmp(suspect->name, "diff") == 0 && owner && is_text(node_get(owner, FIELD_ID), "np");
}

int suspect_line(PyObject *call) {
    PyObject *function = node_get(call, FIELD_FUNC);
    PyObject *name = node_get(function, node_kind_of(function) == NODE_ATTRIBUTE ? FIELD_ATTR : FIELD_ID);
    PyObject *index = name ? PyDict_GetItemWithError(suspect_by_name, name) : NULL;
    if (!index)
        return 0;
    const struct suspect *suspect = &suspects[PyLong_AsSize_t(index)];
    if (suspect->test != ALWAYS &&
        (!decides(suspect->test, deciding_argument(call, suspect)) || is_numpy_diff(function, suspect)))
        return 0;
    return node_place(function).line;
}
