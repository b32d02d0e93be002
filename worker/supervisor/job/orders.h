/* The former names of job/cell_runner.h, until cli/doctor/trial.c has moved. */
#pragma once

#include "worker/supervisor/job/cell_runner.h"

#define orders cell_runner
#define orders_run_job cell_runner_run_job
#define orders_free cell_runner_free
