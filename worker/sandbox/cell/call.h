/* CELL_CALL: a cell that runs one of the functions in `paddock_cell.calls`, and no job code. */
#pragma once

#include "worker/sandbox/supervisor_socket.h"

_Noreturn void call_run(const struct message *message);
