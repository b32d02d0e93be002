#include "worker/sandbox/interpreter.h"

#include "worker/sandbox/cell/chain.h"

#include "base/io.h"
#include "schemas/wire.h"
#include "worker/confine/chain.h"
#include "worker/sandbox/cell/cell.h"
#include "worker/sandbox/cell/open_files.h"
#include "worker/sandbox/cell/step.h"
#include "worker/sandbox/guards/reach.h"
#include "worker/sandbox/guards/shared_mappings.h"
#include "worker/sandbox/zygote/fork.h"

static void become_first(const struct message *request) {
    struct wire_item fields = wire_read(buf_span(&request->payload));
    CLEANUP(free_pointer) char *folder = span_dup(wire_get_str(fields, "folder"));
    struct error err;
    int listener = -1;
    cell_take_streams(request->fds);
    if (confine_chain_cell(folder, wire_get(fields, "may_fork").integer, &listener, &err) < 0)
        supervisor_socket_give_up(err.text);
    shared_mappings_reset();
    int32_t pid = getpid();
    supervisor_socket_send_descriptor(CELL_HELLO, span_at(&pid, sizeof pid), listener);
    close_fd(&listener); /* With it, job code could grant its own forks. */
}

/* Returns in both processes. Where the fork fails, the supervisor sees the new socket close. */
static void fork_self(const struct message *request) {
    int64_t ticket;
    if (request->fd_count != 3 || request->payload.len != sizeof ticket)
        supervisor_socket_give_up("a request to fork lacks its descriptors or its ticket");
    memcpy(&ticket, request->payload.data, sizeof ticket);
    pid_t pid = fork_sibling();
    if (pid == 0)
        cell_take_streams(request->fds);
    for (size_t i = 0; i < request->fd_count; i++)
        close(request->fds[i]);
    struct error err;
    if (pid == 0 && confine_announce(ticket, &err) < 0)
        supervisor_socket_give_up(err.text);
}

static void enter_folder(struct message *request) {
    struct error err;
    if (confine_enter_folder(buf_str(&request->payload), request->fd_count ? request->fds[0] : -1, &err) < 0)
        supervisor_socket_give_up(err.text);
    reach_prepare();
    open_files_restore();
}

void chain_main(const struct message *request) {
    become_first(request);
    for (struct message message = {0};;) {
        supervisor_socket_receive(&message);
        supervisor_socket_unlock(); /* A step keeps the lock, so that a thread cannot write after its result.
                                     */
        if (message.kind == CELL_JOB)
            step_run(&message);
        else if (message.kind == CELL_FORK)
            fork_self(&message);
        else if (message.kind == CELL_ENTER)
            enter_folder(&message);
        else
            supervisor_socket_give_up("a chain cell was sent a message that it does not know");
    }
}
