#include "cli/render/json.h"

#include "base/text.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEPTH = 256,
    BASE64_STEP = 3 << 20,
};

void json_add_float(struct buf *out, double value) {
    char text[40];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    buf_add_str(out, isnan(value) ? "nan" : text);
    if (!strpbrk(text, ".en"))
        buf_add_str(out, ".0");
}

static void add_base64(struct buf *out, struct span bytes) {
    buf_add_str(out, "\"");
    for (size_t done = 0; done < bytes.len; done += BASE64_STEP) {
        size_t step = bytes.len - done < BASE64_STEP ? bytes.len - done : BASE64_STEP;
        uint8_t *room = buf_reserve(out, step / 3 * 4 + 5);
        out->len += (size_t)EVP_EncodeBlock(room, bytes.data + done, (int)step);
    }
    buf_add_str(out, "\"");
}

static bool add_value(struct buf *out, struct wire_item value, int depth);

static bool add_container(struct buf *out, struct wire_item container, int depth) {
    bool is_map = container.type == WIRE_MAP;
    struct wire_item member;
    struct span rest = container.body;
    buf_add_str(out, is_map ? "{" : "[");
    for (size_t i = 0; wire_next(&rest, &member); i++) {
        if (i > 0)
            buf_add_str(out, is_map && i % 2 ? ":" : ",");
        if ((is_map && i % 2 == 0 && member.type != WIRE_STR) || !add_value(out, member, depth + 1))
            return false;
    }
    buf_add_str(out, is_map ? "}" : "]");
    return true;
}

static bool add_value(struct buf *out, struct wire_item value, int depth) {
    switch (value.type) {
    case WIRE_NIL:
        buf_add_str(out, "null");
        return true;
    case WIRE_BOOL:
        buf_add_str(out, value.integer ? "true" : "false");
        return true;
    case WIRE_INT:
        buf_printf(out, "%" PRId64, value.integer);
        return true;
    case WIRE_BIG_UINT:
        buf_printf(out, "%" PRIu64, (uint64_t)value.integer);
        return true;
    case WIRE_FLOAT:
        if (isfinite(value.real))
            json_add_float(out, value.real);
        else
            buf_add_str(out, "null");
        return true;
    case WIRE_STR:
        text_add_json(out, value.body);
        return true;
    case WIRE_BIN:
        add_base64(out, value.body);
        return true;
    case WIRE_ARRAY:
    case WIRE_MAP:
        return depth < MAX_DEPTH && add_container(out, value, depth);
    default:
        return false;
    }
}

bool json_add_plain(struct buf *out, struct wire_item value) {
    return add_value(out, value, 0);
}

static void pack(struct buf *out, json_t *value) {
    size_t index;
    const char *key;
    json_t *member;
    if (json_is_object(value)) {
        wire_put_map(out, json_object_size(value));
        json_object_foreach(value, key, member) {
            wire_put_str(out, key);
            pack(out, member);
        }
    } else if (json_is_array(value)) {
        wire_put_array(out, json_array_size(value));
        json_array_foreach(value, index, member) {
            pack(out, member);
        }
    } else if (json_is_string(value)) {
        wire_put_text(out, span_at(json_string_value(value), json_string_length(value)));
    } else if (json_is_integer(value)) {
        wire_put_int(out, json_integer_value(value));
    } else if (json_is_real(value)) {
        wire_put_float(out, json_real_value(value));
    } else if (json_is_boolean(value)) {
        wire_put_bool(out, json_is_true(value));
    } else {
        wire_put_nil(out);
    }
}

/* Forms that JSON lacks and a Python user types. As text, "False" would be true and ".5" no number. */
static bool pack_python_literal(struct buf *out, const char *text) {
    char *end;
    double real = strtod(text, &end);
    if (strcmp(text, "True") == 0 || strcmp(text, "False") == 0)
        wire_put_bool(out, text[0] == 'T');
    else if (strcmp(text, "None") == 0)
        wire_put_nil(out);
    else if (end != text && !*end && text[strspn(text, "+-")] == '.')
        wire_put_float(out, real);
    else
        return false;
    return true;
}

void json_pack_typed(struct buf *out, const char *text) {
    json_auto_t *value = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (value)
        pack(out, value);
    else if (!pack_python_literal(out, text))
        wire_put_str(out, text);
}
