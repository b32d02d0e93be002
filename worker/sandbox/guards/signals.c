#include "worker/sandbox/guards/signals.h"

#include "worker/sandbox/guards/exhaustion.h"
#include "worker/sandbox/stack.h"
#include "worker/sandbox/supervisor_socket.h"

#include <signal.h>

static const int fatal_signals[] = {SIGXCPU, SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};

static void on_fatal_signal(int number) {
    struct stack_frame frame;
    if (exhaustion_is_armed() && stack_last_frames(&frame, 1)) {
        int32_t line = frame.line;
        supervisor_socket_send(CELL_LINE, span_at(&line, sizeof line));
    }
    raise(number); /* SA_RESETHAND has brought back the default action */
}

static void on_large_file(int number) {
    if (exhaustion_is_armed())
        exhaustion_end_large_file();
}

int signals_prepare(struct error *err) {
    /* A stack that has overflowed has no room for a handler. */
    static char spare_stack[128 << 10];
    if (sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL) < 0)
        return fail_errno(err, "cannot set a stack for signals");
    struct sigaction fatal = {.sa_handler = on_fatal_signal,
                              .sa_flags = SA_ONSTACK | SA_RESETHAND | SA_NODEFER};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &fatal, NULL);
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = on_large_file, .sa_flags = SA_ONSTACK}, NULL);
    signal(SIGPIPE, SIG_IGN);

    sigset_t none; /* the supervisor's blocked signals outlive its exec */
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return 0;
}
