#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    REPLACEMENT = 0xFFFD,
    LONGEST_COMPARED = 64,
};

/* The length of the character at `pos`, or 0 where the bytes are not UTF-8. */
static size_t decode(struct span text, size_t pos, uint32_t *ret) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t lead = text.data[pos];
    if (lead < 0x80) {
        *ret = lead;
        return 1;
    }
    size_t len = lead >= 0xF8 ? 0 : lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : lead >= 0xC0 ? 2 : 0;
    if (len == 0 || len > text.len - pos)
        return 0;
    uint32_t point = lead & (0x7FU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((text.data[pos + i] & 0xC0) != 0x80)
            return 0;
        point = point << 6 | (text.data[pos + i] & 0x3F);
    }
    if (point < smallest[len] || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF))
        return 0;
    *ret = point;
    return len;
}

/* How many bytes from `start` on are valid. */
static size_t valid_run(struct span text, size_t start) {
    size_t pos = start;
    while (pos < text.len) {
        uint32_t point;
        size_t len = text.data[pos] < 0x80 ? 1 : decode(text, pos, &point);
        if (len == 0)
            break;
        pos += len;
    }
    return pos - start;
}

bool text_is_utf8(struct span text) {
    return valid_run(text, 0) == text.len;
}

struct span text_cut(struct span text, size_t limit) {
    if (text.len <= limit)
        return text;
    for (int back = 0; back < 3 && limit > 0 && (text.data[limit] & 0xC0) == 0x80; back++)
        limit--;
    return span_at(text.data, limit);
}

bool text_next_line(struct span *rest, struct span *line) {
    if (rest->len == 0)
        return false;
    size_t len = 0;
    while (len < rest->len && rest->data[len] != '\n' && rest->data[len] != '\r')
        len++;
    *line = span_at(rest->data, len);
    if (len + 1 < rest->len && rest->data[len] == '\r' && rest->data[len + 1] == '\n')
        len++;
    len += len < rest->len;
    *rest = span_at(rest->data + len, rest->len - len);
    return true;
}

struct span text_line(struct span text, int64_t number) {
    for (struct span line; text_next_line(&text, &line);)
        if (--number == 0)
            return line;
    return (struct span){0};
}

struct span text_unindent(struct span line) {
    while (line.len > 0 && (line.data[0] == ' ' || line.data[0] == '\t'))
        line = span_at(line.data + 1, line.len - 1);
    return line;
}

void text_add_utf8(struct buf *out, struct span text) {
    for (size_t pos = 0; pos < text.len; pos++) {
        size_t run = valid_run(text, pos);
        buf_add(out, text.data + pos, run);
        pos += run;
        if (pos < text.len)
            buf_add_str(out, "\xEF\xBF\xBD");
    }
}

static bool steers_terminal(uint32_t point) {
    return point < 0x20 || (point >= 0x7F && point < 0xA0) || (point >= 0x2028 && point <= 0x202E) ||
           (point >= 0x2066 && point <= 0x2069);
}

void text_add_printable(struct buf *out, struct span text, bool keep_lines) {
    for (size_t pos = 0; pos < text.len;) {
        uint32_t point = text.data[pos];
        size_t len = decode(text, pos, &point);
        bool layout = point == '\n' || point == '\t';
        if (len > 0 && (!steers_terminal(point) || (layout && keep_lines)))
            buf_add(out, text.data + pos, len);
        else if (layout)
            buf_add_str(out, point == '\n' ? "\\n" : "\\t");
        else
            buf_printf(out, point < 0x100 ? "\\x%02x" : "\\u%04x", point);
        pos += len ? len : 1;
    }
}

void text_add_json(struct buf *out, struct span text) {
    buf_add_str(out, "\"");
    for (size_t pos = 0; pos < text.len;) {
        uint32_t point = REPLACEMENT;
        size_t len = decode(text, pos, &point);
        if (point == '"' || point == '\\')
            buf_printf(out, "\\%c", (char)point);
        else if (point == '\n')
            buf_add_str(out, "\\n");
        else if (len == 0 || steers_terminal(point))
            buf_printf(out, "\\u%04x", point);
        else
            buf_add(out, text.data + pos, len);
        pos += len ? len : 1;
    }
    buf_add_str(out, "\"");
}

bool text_to_seconds(const char *text, double *ret) {
    static const char units[] = "smhd";
    static const double seconds[] = {1, 60, 3600, 86400};
    char *end;
    double amount = strtod(text, &end);
    const char *unit = *end ? strchr(units, *end) : units;
    if (end == text || !unit || (*end && end[1]))
        return false;
    *ret = amount * seconds[unit - units];
    return true;
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

size_t text_distance(struct span word, const char *name) {
    size_t row[LONGEST_COMPARED + 1];
    size_t len = least(word.len, LONGEST_COMPARED);
    for (size_t i = 0; i <= len; i++)
        row[i] = i;
    for (; *name; name++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= len; i++) {
            size_t swapped = diagonal + (tolower(word.data[i - 1]) != tolower((unsigned char)*name));
            diagonal = row[i];
            row[i] = least(swapped, least(row[i], row[i - 1]) + 1);
        }
    }
    return row[len];
}

const char *text_nearest(struct span word, const char *const *names, size_t count) {
    const char *best = NULL;
    size_t best_distance = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        size_t distance = text_distance(word, names[i]);
        if (distance < best_distance) {
            best = names[i];
            best_distance = distance;
        }
    }
    return best;
}
