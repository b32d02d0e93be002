/* A file in memory, to pass between cells; a negative errno where there is none to be had. Seal it once it is
 * written, so that no cell can change it. */
#pragma once

#include "base/buf.h"

int memory_file_new(void);
int memory_file_seal(int fd);
int memory_file_of(struct span bytes);
