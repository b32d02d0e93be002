/* The end of a job that the scan refused. */
#pragma once

#include "worker/sandbox/scan/scan.h"

_Noreturn void rejection_end(const struct scan_report *report);
