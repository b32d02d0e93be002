/* Packed values to JSON text and back, without Python. */
#pragma once

#include "schemas/wire.h"

/* Appends strict JSON: NaN and the infinities become null, and bytes become base64. False, with part of it
 * appended, where the value holds what only Python can write: an extension value or a key that is no
 * string. */
bool json_add_plain(struct buf *out, struct wire_item value);

/* Appends the shortest text that reads back as `value`, as Python writes it: "0.1", "2.0", "1e-07", "nan". */
void json_add_float(struct buf *out, double value);

/* Packs what a user typed: the JSON value that `text` is, or else the text itself. */
void json_pack_typed(struct buf *out, const char *text);
