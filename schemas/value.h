/* The msgpack extension types that a reply's value may hold, at any depth. values.md describes their bodies.
 */
#pragma once

enum value_extension {
    VALUE_TABLE = 1,       /* a DataFrame or Series */
    VALUE_ARRAY = 2,       /* an ndarray */
    VALUE_PAIRS = 3,       /* a dict with keys other than strings */
    VALUE_BIG_INTEGER = 4, /* past 64 bits, as decimal text */
    VALUE_ARROW = 5,       /* any of the first two, as an Arrow IPC stream */

    VALUE_FIRST_EXTENSION = VALUE_TABLE,
    VALUE_LAST_EXTENSION = VALUE_ARROW,
};
