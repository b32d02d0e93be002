#include "schemas/reply_verdicts.h"

void reply_put_verdicts(struct buf *out, struct span reply) {
    CLEANUP(buf_free) struct buf pairs = {0};
    size_t count = 0;
    struct wire_item name, field;
    for (struct span rest = wire_open_map(reply); wire_next_pair(&rest, &name, &field);) {
        if (field.type == WIRE_MAP && (span_is(name.body, "lookahead") || span_is(name.body, "placebo"))) {
            wire_put_packed(&pairs, name.raw);
            wire_put_packed(&pairs, wire_get(field, "verdict").raw);
            count++;
        }
    }
    wire_put_map(out, count);
    buf_add_span(out, buf_span(&pairs));
}
