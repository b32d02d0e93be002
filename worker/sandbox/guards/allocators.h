/* Watches the C library's allocators for the memory limit, and pthread_create for the thread limit. */
#pragma once

/* Once, before any thread starts. */
void allocators_prepare(void);
