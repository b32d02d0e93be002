/* The file that holds a job's code. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* For messages: `path`, or "<stdin>" for "-". */
const char *code_file_name(const char *path);

/* Reads it into the empty `code`, without the byte-order mark that some editors write. */
int code_file_read(const char *path, struct buf *code, struct error *err);
