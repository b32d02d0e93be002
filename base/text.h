/* Text that came from outside: checking it, and showing it so that it stays text. */
#pragma once

#include "base/buf.h"

/* `text`, unless it is NULL or empty. */
static inline const char *nonempty_or(const char *text, const char *otherwise) {
    return text && *text ? text : otherwise;
}

bool text_is_utf8(struct span text);

/* At most `limit` bytes of `text`, ending on a character boundary. */
struct span text_cut(struct span text, size_t limit);

/* Takes a line off the front of `rest`. Lines end where Python's tokenizer ends them: at \n, \r\n or \r. */
bool text_next_line(struct span *rest, struct span *line);

/* Counted from 1; absent where there is no such line. */
struct span text_line(struct span text, int64_t number);
struct span text_unindent(struct span line);

/* Appends `text` with each invalid byte replaced by U+FFFD. */
void text_add_utf8(struct buf *out, struct span text);

/* Appends `text` for a terminal or a log: control characters and direction overrides become escapes such as
 * \x1b. Newlines and tabs pass only if `keep_lines`. */
void text_add_printable(struct buf *out, struct span text, bool keep_lines);

/* Appends `text` as a quoted JSON string. */
void text_add_json(struct buf *out, struct span text);

/* Reads a number of seconds, or a number and one of s, m, h and d. The caller checks the range. */
bool text_to_seconds(const char *text, double *ret);

/* How many letters must be added, dropped or changed to turn `word` into `name`. Case does not count. */
size_t text_distance(struct span word, const char *name);

/* The name with the least edit distance from `word`, for "did you mean". NULL only if `count` is 0. */
const char *text_nearest(struct span word, const char *const *names, size_t count);
