/* Which paths lie within a cell's reach. */
#pragma once

#include <stdbool.h>

/* In a new cell, whose working directory is its scratch folder. */
void reach_prepare(void);

const char *reach_scratch(void);

/* Whether `path`, which need not exist, is the scratch folder or lies in it. */
bool reach_is_inside(const char *path);

/* Whether the kernel refuses to open `path`, or would if it existed. */
bool reach_refuses_open(const char *path, bool for_writing);
