#include "cli/job/grid.h"

#include "cli/render/json.h"

#include <stdlib.h>
#include <string.h>

static const char *take_integer(const char *text, long long *ret) {
    char *end;
    *ret = strtoll(text, &end, 10);
    return end == text || *ret < INT32_MIN || *ret > INT32_MAX ? NULL : end;
}

/* FIRST..LAST or FIRST..LAST:STEP, in integers. */
static bool parse_range(const char *text, long long *first, long long *last, long long *step) {
    *step = 1;
    if (!(text = take_integer(text, first)) || strncmp(text, "..", 2) != 0 ||
        !(text = take_integer(text + 2, last)))
        return false;
    return !*text || (*text == ':' && (text = take_integer(text + 1, step)) && !*text);
}

static int add_values(struct strings *values, const char *text, struct error *err) {
    long long first, last, step;
    if (!parse_range(text, &first, &last, &step)) {
        if (text[0] && strspn(text, "+-.:0123456789") == strlen(text) && strstr(text, ".."))
            return fail(err, EINVAL, "a range is FIRST..LAST or FIRST..LAST:STEP in integers, not %s", text);
        strings_add(values, text);
        return text[0] ? 0 : fail(err, EINVAL, "a value is empty; write \"\" for empty text");
    }
    if (step <= 0 || first > last)
        return fail(err, EINVAL, "the range %s must rise, by a step above 0", text);
    for (; first <= last && values->count <= GRID_MAX_POINTS; first += step)
        strings_take(values, xasprintf("%lld", first));
    return 0;
}

static int add_axis(struct grid *grid, const char *text, struct error *err) {
    struct span key = span_at(text, strcspn(text, "="));
    if (key.len == 0 || !text[key.len])
        return fail(err, EINVAL, "--grid needs KEY=V1,V2,..., not \"%s\"", text);
    if (strings_find(&grid->keys, key) < grid->keys.count)
        return fail(err, EINVAL, "--grid gives %.*s twice", SPAN_ARGS(key));
    struct strings *values = &grid->values[grid->keys.count];
    strings_take(&grid->keys, span_dup(key));

    CLEANUP(strings_free) struct strings parts = {0};
    strings_add_split(&parts, text + key.len + 1);
    for (size_t i = 0; i < parts.count; i++)
        if (add_values(values, parts.items[i] + strspn(parts.items[i], " "), err) < 0)
            return fail(err, EINVAL, "--grid %.*s: %s", SPAN_ARGS(key), err->text);
    grid->points *= values->count;
    return grid->points > GRID_MAX_POINTS
               ? fail(err, EINVAL, "the grid has more than %d points", GRID_MAX_POINTS)
               : 0;
}

int grid_read(struct grid *grid, const struct args *args, struct error *err) {
    size_t count;
    const char *const *axes = args_all(args, "grid", &count);
    if (count == 0)
        return fail(err, EINVAL, "a sweep needs a grid, as in --grid fast=10,20 --grid slow=50,100");
    grid->values = xcalloc(count, sizeof *grid->values);
    grid->points = 1;
    for (size_t i = 0; i < count; i++)
        if (add_axis(grid, axes[i], err) < 0)
            return -EINVAL;
    return 0;
}

void grid_put_value(struct buf *out, const struct grid *grid, size_t point, size_t axis) {
    for (size_t later = axis + 1; later < grid->keys.count; later++)
        point /= grid->values[later].count;
    json_pack_typed(out, grid->values[axis].items[point % grid->values[axis].count]);
}

void grid_free(struct grid *grid) {
    for (size_t i = 0; i < grid->keys.count; i++)
        strings_free(&grid->values[i]);
    free_pointer(&grid->values);
    strings_free(&grid->keys);
}
