#include "worker/sandbox/runtime.h"

#include "worker/sandbox/guards/audit.h"

#include "base/text.h"
#include "worker/sandbox/cell/events.h"
#include "worker/sandbox/guards/reach.h"
#include "worker/sandbox/source.h"
#include "worker/sandbox/stack.h"

#include <fcntl.h>

/* paddock_cell/denials.py looks for this attribute. */
#define RULE_MARK "_paddock_denial_rule"

enum attempt {
    OPENS,    /* (path, mode, flags) */
    LISTS,    /* a folder */
    CHANGES,  /* a path: makes it, removes it or moves it */
    QUERIES,  /* a database, in a file */
    FETCHES,  /* a URL */
    CONNECTS, /* to a host or an address */
    STARTS,   /* a command */
};

static const struct audited {
    const char *name;
    enum attempt attempt;
    int subject; /* which of the event's arguments */
} audited_events[] = {
    {"open", OPENS, 0},
    {"os.listdir", LISTS, 0},
    {"os.scandir", LISTS, 0},
    {"os.mkdir", CHANGES, 0},
    {"os.remove", CHANGES, 0},
    {"os.rmdir", CHANGES, 0},
    {"os.truncate", CHANGES, 0},
    {"os.rename", CHANGES, 0},
    {"os.rename", CHANGES, 1},
    {"os.link", CHANGES, 0},
    {"os.link", CHANGES, 1},
    {"os.symlink", CHANGES, 1},
    {"sqlite3.connect", QUERIES, 0},
    {"urllib.Request", FETCHES, 0},
    {"socket.getaddrinfo", CONNECTS, 0},
    {"socket.gethostbyname", CONNECTS, 0},
    {"socket.gethostbyaddr", CONNECTS, 0},
    {"subprocess.Popen", STARTS, 1},
    {"os.system", STARTS, 0},
    {"os.exec", STARTS, 0},
    {"os.posix_spawn", STARTS, 0},
};

/* Code that looks around on its own account, and does without what it is refused. */
static const char *const probing_files[] = {
    "<frozen importlib", "/importlib/",      "/linecache.py",    "/platform.py",  "/ctypes/util.py",
    "/mimetypes.py",     "/uuid.py",         "/zoneinfo/",       "/dateutil/tz/", "/psutil/",
    "/threadpoolctl.py", "/font_manager.py", "/externals/loky/", "/sysconfig",
};

/* Where libraries read about the host. A job that means one of these files spells its path out. */
static const char *const probed_folders[] = {"/proc/", "/sys/", "/etc/", "/usr/", "/nonexistent/."};

static bool watching;

static const char *message_for(struct span rule) {
    if (span_is(rule, "file"))
        return "files outside the job's own folder are out of reach";
    if (span_is(rule, "network"))
        return "the network is out of reach";
    return span_is(rule, "process") ? "a job cannot start a process" : "the kernel refused this system call";
}

static void record(struct span rule, struct span subject, int64_t line) {
    events_record(&(struct event){LAYER_KERNEL, rule, subject, line, span_of(message_for(rule))});
}

static bool is_library_probing(void) {
    return stack_passes_through(probing_files, COUNT_OF(probing_files));
}

static bool is_host_lookup(const char *path) {
    for (size_t i = 0; i < COUNT_OF(probed_folders); i++)
        if (strncmp(path, probed_folders[i], strlen(probed_folders[i])) == 0)
            return !source_mentions(path);
    return false;
}

static bool is_refused(enum attempt attempt, const char *path, PyObject *args) {
    if (attempt == CHANGES)
        return !reach_is_inside(path);
    long flags = attempt == OPENS ? PyLong_AsLong(PyTuple_GetItem(args, 2)) : O_RDONLY;
    bool writes = (flags & O_ACCMODE) != O_RDONLY;
    return (writes || !is_host_lookup(path)) && reach_refuses_open(path, writes);
}

/* These are ended here, not left to the kernel: a name lookup would first retry every server, urllib and
 * SQLite would not say what was refused, and os.system would only return a number. */
static int refuse(const char *rule, PyObject *subject) {
    OWNED PyObject *text =
        PyBytes_Check(subject) ? str_of_span(span_of_bytes(subject)) : PyObject_Str(subject);
    PyErr_Clear();
    struct span shown = text_cut(span_of_str(text), 512);
    record(span_of(rule), shown, stack_job_line());
    CLEANUP(free_pointer) char *message = xasprintf("%s: %.*s", message_for(span_of(rule)), SPAN_ARGS(shown));
    OWNED PyObject *exception = PyObject_CallFunction(PyExc_PermissionError, "is", EPERM, message);
    OWNED PyObject *name = PyUnicode_FromString(rule);
    if (exception && name && PyObject_SetAttrString(exception, RULE_MARK, name) == 0)
        PyErr_SetObject(PyExc_PermissionError, exception);
    return -1;
}

static int note_file(enum attempt attempt, PyObject *subject, PyObject *args) {
    OWNED PyObject *path = NULL;
    bool refused = runtime.landlocked && !PyLong_Check(subject) && PyUnicode_FSConverter(subject, &path) &&
                   is_refused(attempt, PyBytes_AS_STRING(path), args);
    PyErr_Clear(); /* the call itself complains of a bad argument */
    if (refused && attempt == QUERIES)
        return refuse("file", path);
    if (refused)
        record(span_of("file"), span_of_bytes(path), stack_job_line());
    return 0;
}

static bool is_local_url(PyObject *url) {
    const char *text = (const char *)span_of_str(url).data;
    return text && (strncasecmp(text, "file:", 5) == 0 || strncasecmp(text, "data:", 5) == 0);
}

static int note(const struct audited *event, PyObject *args) {
    if (PyTuple_GET_SIZE(args) <= event->subject || is_library_probing())
        return 0;
    PyObject *subject = PyTuple_GET_ITEM(args, event->subject);
    switch (event->attempt) {
    case FETCHES:
        return is_local_url(subject) ? 0 : refuse("network", subject);
    case CONNECTS:
        return refuse("network", subject);
    case STARTS:
        return refuse("process", subject);
    default:
        return note_file(event->attempt, subject, args);
    }
}

static int on_audit_event(const char *name, PyObject *args, void *unused) {
    for (size_t i = 0; watching && i < COUNT_OF(audited_events); i++) {
        const struct audited *event = &audited_events[i];
        if (name[0] == event->name[0] && name[1] == event->name[1] && strcmp(name, event->name) == 0 &&
            note(event, args) < 0)
            return -1;
    }
    return 0;
}

int audit_prepare(struct error *err) {
    return PySys_AddAuditHook(on_audit_event, NULL) < 0 ? fail_python(err, "cannot add the audit hook") : 0;
}

void audit_start(void) {
    watching = true;
}

void audit_stop(void) {
    watching = false;
}

void audit_native_denial(const char *rule, const char *call) {
    if (watching && !is_library_probing())
        record(span_of(rule), span_of(call), stack_job_line());
}

void audit_late_denial(struct span rule, struct span subject, int64_t line) {
    if (!events_cover(line))
        record(rule, subject, line);
}
