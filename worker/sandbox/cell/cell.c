#include "worker/sandbox/interpreter.h"

#include "worker/sandbox/cell/cell.h"

#include "worker/confine/confine.h"
#include "worker/sandbox/cell/call.h"
#include "worker/sandbox/cell/job.h"
#include "worker/sandbox/guards/reach.h"
#include "worker/sandbox/supervisor_socket.h"
#include "worker/sandbox/tuning/heap.h"
#include "worker/sandbox/tuning/warm.h"

void cell_take_streams(const int fds[static 3]) {
    /* The socket goes first: until then, that number leads to its parent's. */
    if (dup2(fds[0], CELL_SOCKET_FD) < 0 || dup2(fds[1], STDOUT_FILENO) < 0 ||
        dup2(fds[2], STDERR_FILENO) < 0)
        _exit(1);
}

void cell_main(const char *scratch, const int fds[static 3]) {
    cell_take_streams(fds);
    struct error err;
    if (confine_cell(scratch, &err) < 0)
        supervisor_socket_give_up(err.text);
    reach_prepare();
    int32_t pid = getpid();
    supervisor_socket_send(CELL_HELLO, span_at(&pid, sizeof pid));

    for (struct message message = {0};;) {
        supervisor_socket_receive(&message);
        if (message.kind == CELL_JOB) {
            if (message.fd_count == 0) /* It has no frames. */
                heap_expect_little();
            struct job_run run = {0};
            job_run(&message, &run);
            ending_send(&run.ending);
        }
        if (message.kind == CELL_CALL)
            call_run(&message);
        if (message.kind != CELL_WARM)
            supervisor_socket_give_up("a cell was sent a message that it does not know");
        if (warm_spare(buf_span(&message.payload)))
            supervisor_socket_send(CELL_WARMED, (struct span){0});
    }
}
