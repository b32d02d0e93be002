/* Times the scan of 500 lines against ast.parse alone, in one interpreter, and prints both medians as JSON.
 */
#include "worker/sandbox/scan/scan.h"

#include "base/clock.h"

enum {
    BLOCKS = 50,
    LAPS = 201,
};

static void add_block(struct buf *source, int n) {
    buf_printf(source,
               "def signal_%d(frame, window=%d, *, floor=0.01):\n"
               "    returns = frame['Close'].pct_change().fillna(0.0)\n"
               "    scores = {name: frame[name].rolling(window).mean() for name in frame.columns if name}\n"
               "    for name, score in scores.items():\n"
               "        if score.isna().all() or len(score) < window:\n"
               "            print(f'{name}: too short, {len(score)} rows')\n"
               "    position = np.where(returns.abs() > floor, np.sign(returns), 0)\n"
               "    return pd.Series(position, index=frame.index).shift(1) * returns\n"
               "curve_%d = (1 + signal_%d(prices)).cumprod()\n"
               "best = max(round(float(value), 4) for value in curve_%d.tail(5))\n",
               n, n + 5, n, n, n);
}

static int compare_times(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static double median_ms(int64_t *times) {
    qsort(times, LAPS, sizeof *times, compare_times);
    int64_t middle = times[LAPS / 2];
    return (double)middle / (double)NS_PER_MS;
}

static int compare(const struct policy *policy, struct buf *source) {
    PyObject *ast = PyImport_ImportModule("ast"), *bound = Py_BuildValue("[s]", "prices");
    PyObject *text = PyUnicode_FromString(buf_str(source));
    if (!ast || !bound || !text || scan_prepare() < 0)
        return -1;
    PyGC_Disable(); /* as it is during the scan */
    int64_t parse[LAPS], scan[LAPS];
    for (int lap = 0; lap < LAPS; lap++) {
        CLEANUP(scan_report_free) struct scan_report report = {0};
        int64_t start = now_ns();
        PyObject *parsed = PyObject_CallMethod(ast, "parse", "O", text);
        parse[lap] = now_ns() - start;
        if (!parsed)
            return -1;
        Py_DECREF(parsed);

        start = now_ns();
        PyObject *scanned = scan_source(policy, buf_span(source), bound, &report);
        scan[lap] = now_ns() - start;
        if (!scanned)
            return -1;
        Py_DECREF(scanned);
    }
    printf("{\"scan\": %f, \"ast.parse\": %f}\n", median_ms(scan), median_ms(parse));
    return 0;
}

int main(void) {
    struct error err;
    struct policy_set policies;
    const struct policy *policy;
    if (policy_set_load(NULL, 0, &policies, &err) < 0 ||
        !(policy = policy_set_find(&policies, "research", &err)) || interpreter_start(&err) < 0) {
        fprintf(stderr, "%s\n", err.text);
        return 1;
    }
    CLEANUP(buf_free) struct buf source = {0};
    for (int n = 0; n < BLOCKS; n++)
        add_block(&source, n);
    if (compare(policy, &source) == 0)
        return 0;
    PyErr_Print();
    return 1;
}
