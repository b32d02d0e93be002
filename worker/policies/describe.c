#include "worker/policies/describe.h"

#include <inttypes.h>
#include <string.h>

enum {
    LABEL_WIDTH = 22,
    LINE_WIDTH = 100,
};

static void add_row(struct buf *out, const char *label, const struct names *names) {
    size_t line_start = out->len;
    buf_printf(out, "%-*s%s", LABEL_WIDTH, label, names->count ? "" : " (none)");
    for (size_t i = 0; i < names->count; i++) {
        if (i > 0 && out->len - line_start + strlen(names->items[i]) >= LINE_WIDTH) {
            line_start = out->len + 1;
            buf_printf(out, "\n%*s", LABEL_WIDTH, "");
        }
        buf_printf(out, " %s", names->items[i]);
    }
    buf_add_str(out, "\n");
}

static void add_switch(struct buf *out, const char *label, bool on) {
    buf_printf(out, "%-*s %s\n", LABEL_WIDTH, label, on ? "on" : "off");
}

void policy_add_summary(const struct policy *policy, struct buf *out) {
    buf_printf(out, "%s%s%s\n\n", policy->name, *policy->description ? ": " : "", policy->description);
    buf_printf(out, "%-*s %s\n", LABEL_WIDTH, "hash", policy->hash.text);
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        buf_printf(out, "%-*s %.10g\n", LABEL_WIDTH, limit_names[i], policy->limits.of[i]);
    buf_printf(out, "%-*s %.10g\n", LABEL_WIDTH, "scratch_mb", policy->scratch_mb);
    buf_printf(out, "%-*s %" PRId64 "\n", LABEL_WIDTH, "scratch_files", policy->scratch_files);
    buf_printf(out, "%-*s %" PRId64 "\n", LABEL_WIDTH, "threads", policy->threads);
    add_switch(out, "scan", policy->scan);
    add_switch(out, "whitelist", policy->whitelist);
    add_switch(out, "allow_unlisted", policy->allow_unlisted);
    add_switch(out, "classes", policy->classes);
    add_row(out, "imports", &policy->imports);
    add_row(out, "forbidden_imports", &policy->forbidden_imports);
    add_row(out, "builtins", &policy->builtins);
    add_row(out, "forbidden_calls", &policy->forbidden_calls);
    add_row(out, "forbidden_attributes", &policy->forbidden_attributes);
    add_row(out, "preload", &policy->preload);
    add_row(out, "preload_on_demand", &policy->preload_on_demand);
    add_row(out, "on_demand_words", &policy->on_demand_words);
    add_row(out, "python_path", &policy->python_path);
    add_row(out, "read_paths", &policy->read_paths);
}

static void add_point(struct buf *out, const char *lead, const struct names *names) {
    if (names->count == 0)
        return;
    buf_printf(out, "- %s: ", lead);
    names_join(names, out);
    buf_add_str(out, ".\n");
}

/* Names those that are there or those that are not, whichever are fewer. */
static void add_builtins(const struct policy *policy, struct buf *out) {
    CLEANUP(names_free) struct names missing = policy_python_builtins();
    for (size_t i = 0; i < policy->builtins.count; i++)
        names_remove(&missing, policy->builtins.items[i]);
    if (policy->allow_unlisted)
        add_point(out, "These builtins are not there", &policy->forbidden_calls);
    else if (missing.count < policy->builtins.count)
        add_point(out, "These builtins are not there", &missing);
    else if (policy->builtins.count > 0)
        add_point(out, "The only builtins are", &policy->builtins);
    else
        buf_add_str(out, "- There are no builtins.\n");
}

static void add_imports(const struct policy *policy, const struct names *installed, struct buf *out) {
    if (policy->allow_unlisted)
        add_point(out,
                  installed ? "You may import any installed module, such as"
                            : "You may import any module that is installed, which these may be",
                  installed ? installed : &policy->imports);
    else if (installed)
        add_point(out, "You may import only these, with their submodules", installed);
    else
        add_point(out, "You may import only these, if installed, with their submodules", &policy->imports);
    add_point(out, "Never import", &policy->forbidden_imports);
}

static void add_language_rules(const struct policy *policy, const struct names *installed, struct buf *out) {
    if ((installed ? installed : &policy->imports)->count == 0 && !policy->allow_unlisted)
        buf_add_str(out, "- Write no import statements, not even for pandas or numpy.\n");
    else
        add_imports(policy, installed, out);
    if (!policy->classes)
        buf_add_str(out, "- Define no classes.\n");
    add_builtins(policy, out);
    add_point(out, "Never use these attributes", &policy->forbidden_attributes);
}

void policy_add_prompt(const struct policy *policy, const struct names *installed, struct buf *out) {
    buf_add_str(out,
                "Your Python code runs once, as a script, in a sandbox. Nothing carries over between runs.\n"
                "- `pd` (pandas), `np` (NumPy) and the dict `params` are already bound. So is each frame of "
                "the job: a DataFrame or Series under its own variable name. Do not load data yourself.\n"
                "- Set `result`; otherwise the last expression is the value. It may hold numbers, strings, "
                "dates, lists, dicts, DataFrames, Series and arrays. What you print comes back too.\n"
                "- There is no network, no other process, and no file outside the working folder. Files "
                "written there, as by df.to_csv(\"name.csv\"), and matplotlib figures come back as "
                "artifacts.\n");
    if (policy->scan || policy->whitelist)
        add_language_rules(policy, installed, out);
    const double *limit = policy->limits.of;
    buf_printf(out,
               "- Limits: %.10g MB of memory, %.10g s of CPU, %.10g s in all, and %.10g MB of output (value, "
               "printing and artifacts together).\n",
               limit[LIMIT_MEMORY_MB], limit[LIMIT_CPU_S], limit[LIMIT_WALL_S], limit[LIMIT_OUTPUT_MB]);
}
