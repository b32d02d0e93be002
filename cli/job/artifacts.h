/* The files that a reply carries. Their names come from the job, and are trusted with nothing. */
#pragma once

#include "schemas/wire.h"

/* Makes `folder`, with its parents, where it is missing. */
int artifacts_prepare(const char *folder, struct error *err);

/* Writes each into `folder` itself, under a harmless name that no file there has, and lists them on stderr.
 */
int artifacts_save(struct wire_item artifacts, const char *folder, struct error *err);

/* Only lists them. */
void artifacts_list(struct wire_item artifacts);
