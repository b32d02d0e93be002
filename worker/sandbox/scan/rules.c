#include "worker/sandbox/scan/rules.h"

#include "base/text.h"

enum {
    MAX_SUBJECT_BYTES = 200,
    MAX_HINT_BYTES = 4096,
};

struct kept_rules {
    struct rules rules;
    struct kept_rules *next;
};

static struct kept_rules *kept;
static PyObject *own_modules;

/* The builtins module has these names too, but a job gets them from its own module or the compiler. */
static const char *const module_names[] = {"__name__", "__doc__", "__package__", "__debug__"};

/* A cell has these, though the builtins module of `paddock scan` does not. */
static const char *const added_names[] = {"__builtins__", "display"};

static int apply_to_each(int (*apply)(PyObject *set, PyObject *item), PyObject *set, const char *const *names,
                         size_t count) {
    for (size_t i = 0; i < count; i++) {
        OWNED PyObject *name = PyUnicode_InternFromString(names[i]);
        if (!name || apply(set, name) < 0)
            return -1;
    }
    return 0;
}

static int add_all(PyObject *set, const struct names *names) {
    return apply_to_each(PySet_Add, set, (const char *const *)names->items, names->count);
}

static PyObject *set_of(const struct names *names) {
    OWNED PyObject *set = PySet_New(NULL);
    return set && add_all(set, names) == 0 ? Py_NewRef(set) : NULL;
}

static PyObject *withheld_builtins(const struct policy *policy) {
    if (policy->allow_unlisted)
        return set_of(&policy->forbidden_calls);
    OWNED PyObject *builtins = PyImport_ImportModule("builtins");
    OWNED PyObject *set = builtins ? PySet_New(PyModule_GetDict(builtins)) : NULL;
    if (!set || apply_to_each(PySet_Add, set, added_names, COUNT_OF(added_names)) < 0 ||
        apply_to_each(PySet_Discard, set, module_names, COUNT_OF(module_names)) < 0 ||
        apply_to_each(PySet_Discard, set, (const char *const *)policy->builtins.items,
                      policy->builtins.count) < 0)
        return NULL;
    return Py_NewRef(set);
}

const struct rules *rules_of(const struct policy *policy) {
    for (const struct kept_rules *entry = kept; entry; entry = entry->next)
        if (entry->rules.policy == policy)
            return &entry->rules;
    OWNED PyObject *withheld = withheld_builtins(policy);
    OWNED PyObject *attributes = withheld ? set_of(&policy->forbidden_attributes) : NULL;
    if (!attributes)
        return NULL;
    struct kept_rules *entry = xmalloc(sizeof *entry);
    *entry = (struct kept_rules){{policy, Py_NewRef(withheld), Py_NewRef(attributes)}, kept};
    kept = entry;
    return &entry->rules;
}

void rules_set_own_modules(PyObject *names) {
    Py_XSETREF(own_modules, names);
}

bool rules_allow_import(const struct rules *rules, PyObject *module, PyObject *member) {
    if (own_modules && module && PyUnicode_CheckExact(module) && PySet_Contains(own_modules, module) > 0)
        return true;
    const char *advice;
    return policy_judge_import(rules->policy, span_of_str(module), span_of_str(member), &advice) ==
           IMPORT_ALLOWED;
}

static const char *advice_in(const struct names *list, PyObject *name) {
    ssize_t at = names_find(list, span_of_str(name));
    return at < 0 ? NULL : list->advice[at];
}

static void describe_import(const struct rules *rules, PyObject *module, PyObject *member,
                            struct refusal *refusal) {
    enum import_verdict verdict =
        policy_judge_import(rules->policy, span_of_str(module), span_of_str(member), &refusal->advice);
    refusal->rule = "import";
    refusal->lists_choices = verdict == IMPORT_UNLISTED && rules->policy->imports.count > 0;
    if (member && rules_allow_import(rules, module, NULL))
        buf_printf(&refusal->subject, ".%.*s", SPAN_ARGS(text_cut(span_of_str(member), MAX_SUBJECT_BYTES)));
    buf_printf(&refusal->message, "importing %s", buf_str(&refusal->subject));
}

static void describe_builtin(const struct rules *rules, PyObject *name, struct refusal *refusal) {
    const char *advice = advice_in(&rules->policy->forbidden_calls, name);
    refusal->rule = advice ? "call" : "builtin";
    refusal->advice = advice ? advice : "Write it with the builtins that the policy allows.";
    refusal->lists_choices = !advice;
    buf_printf(&refusal->message, advice ? "%s()" : "the builtin %s", buf_str(&refusal->subject));
}

struct refusal rules_refuse(const struct rules *rules, enum offence offence, PyObject *name,
                            PyObject *member) {
    struct refusal refusal = {0};
    buf_add_span(&refusal.subject, text_cut(span_of_str(name), MAX_SUBJECT_BYTES));
    buf_printf(&refusal.message, "The %s policy does not allow ", rules->policy->name);
    switch (offence) {
    case OFFENCE_IMPORT:
        describe_import(rules, name, member, &refusal);
        break;
    case OFFENCE_BUILTIN:
        describe_builtin(rules, name, &refusal);
        break;
    case OFFENCE_ATTRIBUTE:
        refusal.rule = "attribute";
        refusal.advice = advice_in(&rules->policy->forbidden_attributes, name);
        buf_printf(&refusal.message, "the attribute %s", buf_str(&refusal.subject));
        break;
    case OFFENCE_CLASS:
        refusal.rule = "class";
        refusal.advice = "Use functions and dicts.";
        buf_add_str(&refusal.message, "class statements");
        break;
    }
    if (!refusal.advice || !*refusal.advice)
        refusal.advice = "Write the code without it.";
    buf_printf(&refusal.message, ". %s", refusal.advice);
    return refusal;
}

void rules_advise(const struct rules *rules, const struct refusal *refusal, struct buf *hint) {
    if (hint->len > MAX_HINT_BYTES || strstr(buf_str(hint), refusal->advice))
        return;
    buf_printf(hint, "%s%s", hint->len ? "\n" : "", refusal->advice);
    if (!refusal->lists_choices)
        return;
    buf_add_str(hint, strcmp(refusal->rule, "import") == 0 ? " They are, where installed: " : " They are: ");
    names_join(strcmp(refusal->rule, "import") == 0 ? &rules->policy->imports : &rules->policy->builtins,
               hint);
    buf_add_str(hint, ".");
}

void refusal_free(struct refusal *refusal) {
    buf_free(&refusal->subject);
    buf_free(&refusal->message);
}
