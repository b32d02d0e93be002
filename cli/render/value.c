#include "cli/render/value.h"

#include "base/text.h"
#include "cli/render/json.h"
#include "cli/render/output.h"

#include <stdio.h>

enum {
    MAX_ITEMS = 200,
    MAX_DEPTH = 64,
};

static bool is_container(struct wire_item value) {
    return value.type == WIRE_ARRAY || value.type == WIRE_MAP;
}

static bool is_plain(struct wire_item value, int depth) {
    struct wire_item member;
    for (struct span rest = value.body; is_container(value) && wire_next(&rest, &member);)
        if (depth == MAX_DEPTH || !is_plain(member, depth + 1))
            return false;
    return value.type != WIRE_EXT;
}

/* A map, and a list that holds containers, take a line for each member. */
static bool takes_lines(struct wire_item value) {
    struct wire_item member;
    for (struct span rest = value.body; value.type == WIRE_ARRAY && wire_next(&rest, &member);)
        if (is_container(member))
            return true;
    return value.type == WIRE_MAP && value.count > 0;
}

static void add_remainder(struct buf *out, struct wire_item container) {
    buf_printf(out, "… %u more (--json gives all)", container.count - MAX_ITEMS);
}

static void add_inline(struct buf *out, struct wire_item value) {
    struct wire_item member;
    switch (value.type) {
    case WIRE_NIL:
        buf_add_str(out, "None");
        break;
    case WIRE_BOOL:
        buf_add_str(out, value.integer ? "True" : "False");
        break;
    case WIRE_FLOAT:
        json_add_float(out, value.real);
        break;
    case WIRE_STR:
        buf_add_str(out, "'");
        text_add_printable(out, value.body, false);
        buf_add_str(out, "'");
        break;
    case WIRE_BIN:
        buf_printf(out, "<%zu bytes>", value.body.len);
        break;
    case WIRE_ARRAY:
        buf_add_str(out, "[");
        for (size_t i = 0; i <= MAX_ITEMS && wire_next(&value.body, &member); i++) {
            buf_add_str(out, i ? ", " : "");
            (i < MAX_ITEMS ? add_inline : add_remainder)(out, i < MAX_ITEMS ? member : value);
        }
        buf_add_str(out, "]");
        break;
    default:
        json_add_plain(out, value);
    }
}

static void add_lines(struct buf *out, struct wire_item container, int indent) {
    struct wire_item key, member;
    struct span rest = container.body;
    for (size_t i = 0;
         i < MAX_ITEMS && (container.type != WIRE_MAP || wire_next(&rest, &key)) && wire_next(&rest, &member);
         i++) {
        buf_printf(out, "%*s", indent, "");
        if (container.type == WIRE_MAP)
            text_add_printable(out, key.body, false);
        buf_add_str(out, container.type == WIRE_MAP ? ":" : "-");
        if (takes_lines(member)) {
            buf_add_str(out, "\n");
            add_lines(out, member, indent + 2);
        } else {
            buf_add_str(out, " ");
            add_inline(out, member);
            buf_add_str(out, "\n");
        }
    }
    if (container.count > MAX_ITEMS) {
        buf_printf(out, "%*s", indent, "");
        add_remainder(out, container);
        buf_add_str(out, "\n");
    }
}

int value_show(struct wire_item value, struct error *err) {
    if (!is_plain(value, 0))
        return print_through_pandas("show", value.raw, err);
    CLEANUP(buf_free) struct buf out = {0};
    if (value.type == WIRE_STR)
        text_add_printable(&out, value.body, true);
    else if (takes_lines(value))
        add_lines(&out, value, 0);
    else
        add_inline(&out, value);
    if (out.len == 0 || out.data[out.len - 1] != '\n')
        buf_add_str(&out, "\n");
    fputs(buf_str(&out), stdout);
    return 0;
}
