/* A job's value as text for a person. */
#pragma once

#include "schemas/wire.h"

/* Prints it on stdout. Only a value that holds extension types waits for Python, which lays it out alike. */
int value_show(struct wire_item value, struct error *err);
