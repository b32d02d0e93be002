/* Watches the C library's allocators for the memory limit. */
#pragma once

/* Once, before any thread starts. */
void allocators_prepare(void);
