/* The process that owns a private Redis, its worker and their folder.
 *
 * It sits in a session of its own, out of reach of Ctrl-C, and waits for its socket to the command to close.
 * That happens however the command ends, so there is one way of cleaning up, which works after SIGKILL too.
 */
#pragma once

#include "base/string_list.h"
#include "queue/redis/endpoint.h"

struct services_plan {
    const char *folder;
    const struct endpoint *endpoint; /* where Redis will listen */
    const char *queue;
    struct strings redis; /* command lines */
    struct strings worker;
    bool verbose; /* pass the worker's log on as it comes, and not only if it fails */
};

/* For a fresh child with all signals blocked. It sends one byte on `socket` once the worker is ready. Where
 * Redis or the worker ends by itself it says so on stderr, and exits with EXIT_UNAVAILABLE. */
_Noreturn void services_main(const struct services_plan *plan, int socket);
