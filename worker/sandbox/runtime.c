#include "worker/sandbox/runtime.h"

#include "worker/sandbox/guards/builtins.h"
#include "worker/sandbox/scan/scan.h"

struct runtime runtime;

/* Libraries read these as they load. */
static const char *const environment[][2] = {
    /* A process may only be forked while it has one thread, and a slot is one core. */
    {"OPENBLAS_NUM_THREADS", "1"},
    {"OMP_NUM_THREADS", "1"},
    {"MKL_NUM_THREADS", "1"},
    {"NUMEXPR_NUM_THREADS", "1"},
    {"NUMBA_NUM_THREADS", "1"},
    {"POLARS_MAX_THREADS", "1"},
    /* DuckDB takes this and SLURM_MEM_PER_NODE in place of its cgroup's files, which a cell cannot read. */
    {"SLURM_CPUS_ON_NODE", "1"},
    {"_RJEM_MALLOC_CONF", "background_thread:false"}, /* Polars' allocator */
    {"JE_ARROW_MALLOC_CONF", "background_thread:false"},
    /* Arrow's own allocators reserve over a gigabyte, which a job could then use beyond its limit. */
    {"ARROW_DEFAULT_MEMORY_POOL", "system"},
    {"JOBLIB_MULTIPROCESSING", "0"}, /* `n_jobs` then runs in the one process, without trying for more */
    {"MPLBACKEND", "Agg"},
    {"HOME", "/nonexistent"}, /* no operator's dot files shape a job */
};

static const struct {
    PyObject **slot;
    const char *module;
    const char *name;
} imports[] = {
    {&runtime.globals, "__main__", "__dict__"},
    {&runtime.line_cache, "linecache", "cache"},
    {&runtime.compile, "builtins", "compile"},
    {&runtime.assign_type, "ast", "Assign"},
    {&runtime.expr_type, "ast", "Expr"},
    {&runtime.name_type, "ast", "Name"},
    {&runtime.store, "paddock_cell.startup", "STORE"},
    {&runtime.decode_frame, "paddock_cell.inputs", "decode_frame"},
    {&runtime.run_call, "paddock_cell.inputs", "run_call"},
    {&runtime.pick, "paddock_cell.calls", "pick"},
    {&runtime.declare_modules, "paddock_cell.modules", "declare"},
    {&runtime.provide_module, "paddock_cell.modules", "provide"},
    {&runtime.write_files, "paddock_cell.files", "write"},
    {&runtime.run_coroutine, "paddock_cell.notebook", "run_coroutine"},
    {&runtime.unused_params, "paddock_cell.slips", "unused_params"},
    {&runtime.dropped_value, "paddock_cell.slips", "dropped_value"},
    {&runtime.describe_imports, "paddock_cell.libraries", "describe_cell"},
    {&runtime.postponed, "paddock_cell.adapters", "postponed"},
    {&runtime.pack, "paddock.codec.values", "pack"},
    {&runtime.unpack, "paddock.codec.values", "unpack"},
    {&runtime.preview, "paddock.codec.preview", "preview"},
    {&runtime.fix_seed, "paddock_cell.seeds", "fix"},
    {&runtime.describe_failure, "paddock_cell.failure", "describe"},
    {&runtime.flush_files, "paddock_cell.leftovers", "flush_files"},
    {&runtime.end_step, "paddock_cell.steps", "end"},
    {&runtime.draw_charts, "paddock_cell.notebook", "draw_charts"},
};

static int read_policies(struct wire_item texts, struct error *err) {
    if (texts.type != WIRE_ARRAY || texts.count == 0)
        return fail(err, EINVAL, "the zygote was given no policy");
    runtime.policies = xcalloc(texts.count, sizeof *runtime.policies);
    struct wire_item text;
    for (struct span rest = texts.body; wire_next(&rest, &text); runtime.policy_count++) {
        int r = policy_parse(text.body, &runtime.policies[runtime.policy_count].policy, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static PyObject *list_of(struct names names) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < names.count; i++) {
        OWNED PyObject *name = PyUnicode_DecodeFSDefault(names.items[i]);
        if (!name || PyList_Append(list, name) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *optional_modules(const struct policy *policy, struct wire_item configuration) {
    CLEANUP(names_free) struct names names = {0};
    for (size_t i = 0; wire_get(configuration, "full").integer && i < policy->preload_on_demand.count; i++)
        names_add(&names, policy->preload_on_demand.items[i], "");
    struct wire_item libraries = wire_get(configuration, "libraries"), library;
    while (wire_next(&libraries.body, &library)) {
        CLEANUP(free_pointer) char *name = span_dup(library.body);
        names_add(&names, name, "");
    }
    return list_of(names);
}

static PyObject *listed_imports(void) {
    CLEANUP(names_free) struct names names = {0};
    for (size_t i = 0; i < runtime.policy_count; i++)
        for (size_t j = 0; j < runtime.policies[i].policy->imports.count; j++)
            names_add(&names, runtime.policies[i].policy->imports.items[j], "");
    return list_of(names);
}

static int load_libraries(const struct policy *policy, struct wire_item configuration, struct error *err) {
    OWNED PyObject *load = import_from("paddock_cell.startup", "load");
    OWNED PyObject *loaded =
        load ? PyObject_CallFunction(load, "NNNNN", list_of(policy->python_path), list_of(policy->read_paths),
                                     list_of(policy->preload), optional_modules(policy, configuration),
                                     listed_imports())
             : NULL;
    if (!loaded || !PyArg_ParseTuple(loaded, "SSO!", &runtime.versions, &runtime.loadable, &PyList_Type,
                                     &runtime.read_paths))
        return fail_python(err, "cannot load the libraries that jobs use");
    Py_INCREF(runtime.versions);
    Py_INCREF(runtime.loadable);
    Py_INCREF(runtime.read_paths);

    for (size_t i = 0; i < COUNT_OF(imports); i++) {
        *imports[i].slot = import_from(imports[i].module, imports[i].name);
        if (!*imports[i].slot)
            return fail_python(err, "cannot load paddock's own Python packages");
    }
    return 0;
}

static int build_guards(struct error *err) {
    if (scan_prepare() < 0)
        return fail_python(err, "cannot prepare the scan");
    for (size_t i = 0; i < runtime.policy_count; i++) {
        runtime.policies[i].builtins = builtins_build(runtime.policies[i].policy);
        if (!runtime.policies[i].builtins)
            return fail_python(err, "cannot build a policy's builtins");
    }
    return 0;
}

int runtime_start(struct wire_item configuration, struct error *err) {
    for (size_t i = 0; i < COUNT_OF(environment); i++)
        setenv(environment[i][0], environment[i][1], 1);
    runtime.landlocked = wire_get(configuration, "landlock_abi").integer > 0;

    int r = read_policies(wire_get(configuration, "policies"), err);
    if (r == 0)
        r = interpreter_start(err);
    if (r < 0)
        return r;
    PyGC_Disable(); /* imports make little garbage, and looking for it takes a tenth of their time */
    r = load_libraries(runtime.policies[0].policy, configuration, err);
    PyGC_Enable();
    return r < 0 ? r : build_guards(err);
}

const struct ready_policy *runtime_policy(struct span name) {
    for (size_t i = 0; i < runtime.policy_count; i++)
        if (span_is(name, runtime.policies[i].policy->name))
            return &runtime.policies[i];
    return NULL;
}
