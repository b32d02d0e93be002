/* CELL_CALL: a cell that runs functions in `paddock_cell.calls`, and no job code. */
#pragma once

#include "worker/sandbox/supervisor_socket.h"

_Noreturn void call_run(struct message *message);
