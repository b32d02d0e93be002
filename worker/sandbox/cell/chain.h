/* A chain cell: it runs steps one after another in one namespace, and between steps forks when it is asked.
 */
#pragma once

#include "worker/sandbox/supervisor_socket.h"

/* The first cell of a family. `request` is its ZYGOTE_FORK_CHAIN. */
_Noreturn void chain_main(const struct message *request);
