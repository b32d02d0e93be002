/* The zygote: a warm interpreter that forks cells on request, and never sees a job. */
#pragma once

/* Serves the supervisor's socket until it closes. Returns the exit status. */
int zygote_main(void);
