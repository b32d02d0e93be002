/* A job's value as text for a person. */
#pragma once

#include "schemas/wire.h"

/* Prints it on stdout. Python is started only for a value that has extension types, such as a table. */
int value_show(struct wire_item value, struct error *err);
