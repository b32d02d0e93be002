#include "worker/sandbox/runtime.h"

#include "worker/sandbox/zygote/zygote.h"

#include "worker/confine/confine.h"
#include "worker/sandbox/cell/cell.h"
#include "worker/sandbox/cell/chain.h"
#include "worker/sandbox/guards/audit.h"
#include "worker/sandbox/guards/signals.h"
#include "worker/sandbox/supervisor_socket.h"
#include "worker/sandbox/tuning/measures.h"
#include "worker/sandbox/tuning/warm.h"
#include "worker/sandbox/zygote/fork.h"

enum {
    /* The warm-up pauses for each request, so under a backlog it would never end. After this many forks,
     * requests wait for it. */
    MOST_COLD_FORKS = 16,
};

static int prepare_confinement(struct wire_item configuration, struct error *err) {
    size_t count = (size_t)PyList_GET_SIZE(runtime.read_paths);
    CLEANUP(free_pointer) const char **paths = xcalloc(count, sizeof *paths);
    for (size_t i = 0; i < count; i++)
        paths[i] = PyBytes_AsString(PyList_GET_ITEM(runtime.read_paths, i));
    struct wire_item hidden = wire_get(configuration, "private_paths"), path;
    CLEANUP(free_pointer) const char **private_paths = xcalloc(hidden.count, sizeof *private_paths);
    for (size_t i = 0; wire_next(&hidden.body, &path); i++)
        private_paths[i] = span_dup(path.body);
    struct confine_options options = {
        .landlock_abi = (int)wire_get(configuration, "landlock_abi").integer,
        .read_paths = paths,
        .read_path_count = count,
        .private_paths = private_paths,
        .private_path_count = hidden.count,
        .on_denial = audit_native_denial,
    };
    return confine_prepare(&options, err);
}

static int start(struct wire_item configuration, struct error *err) {
    measures_choose(configuration);
    int r = runtime_start(configuration, err);
    if (r == 0)
        r = audit_prepare(err);
    if (r == 0)
        r = signals_prepare(err);
    if (r == 0)
        r = fork_prepare(err);
    return r < 0 ? r : prepare_confinement(configuration, err);
}

static void send_ready(void) {
    CLEANUP(buf_free) struct buf description = {0};
    wire_put_map(&description, 3);
    wire_put_str(&description, "loadable");
    wire_put_packed(&description, span_of_bytes(runtime.loadable));
    wire_put_str(&description, "versions");
    wire_put_packed(&description, span_of_bytes(runtime.versions));
    wire_put_str(&description, "libpython");
    wire_put_str(&description, PADDOCK_LIBPYTHON);
    supervisor_socket_send(ZYGOTE_READY, buf_span(&description));
}

static void fork_cell(struct message *request) {
    pid_t pid = request->fd_count == 3 ? fork_sibling() : -EINVAL;
    if (pid == 0 && request->kind == ZYGOTE_FORK_CHAIN)
        chain_main(request);
    if (pid == 0)
        cell_main(buf_str(&request->payload), request->fds);
    if (pid < 0) /* The supervisor sees the new socket close, and asks again. */
        fprintf(stderr, "cannot fork a cell: %s\n", strerror(-pid));
    for (size_t i = 0; i < request->fd_count; i++)
        close(request->fds[i]);
}

int zygote_main(void) {
    struct message message = {0};
    struct stat socket;
    if (fstat(CELL_SOCKET_FD, &socket) < 0 || !S_ISSOCK(socket.st_mode)) {
        fputs("paddock-zygote is started by `paddock worker`, not by hand\n", stderr);
        return 2;
    }
    supervisor_socket_receive(&message);
    if (message.kind != ZYGOTE_CONFIGURE)
        supervisor_socket_give_up("the zygote's first message was not its configuration");
    struct error err;
    if (start(wire_read(buf_span(&message.payload)), &err) < 0)
        supervisor_socket_give_up(err.text);
    send_ready();

    for (uint64_t forks = 0;; forks++) {
        warm_zygote(forks >= MOST_COLD_FORKS);
        supervisor_socket_receive(&message);
        if (message.kind != ZYGOTE_FORK && message.kind != ZYGOTE_FORK_CHAIN)
            supervisor_socket_give_up("the zygote was sent a message that it does not know");
        if (message.kind == ZYGOTE_FORK_CHAIN) /* Every later step of a cold cell's chain would be slow. */
            warm_zygote(true);
        fork_cell(&message);
    }
}
