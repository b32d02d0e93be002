#include "worker/supervisor/checks/verdict.h"

/* What a verdict holds besides `verdict` and `reason`. */
static const struct {
    const char *count;
    const char *findings[3];
    size_t finding_count;
} shapes[CHECK_COUNT] = {
    [CHECK_LOOKAHEAD] = {"cuts", {"first", "column"}, 2},
    [CHECK_PLACEBO] = {"runs", {"score", "noise", "p_value"}, 3},
};

void verdict_set(struct outcome *outcome, enum check check, struct span verdict, int64_t suspect_line) {
    buf_add_span(&outcome->verdicts[check], verdict);
    struct wire_item fields = wire_read(verdict);
    if (!span_is(wire_get_str(fields, "verdict"), "leak"))
        return;
    outcome_add_event(outcome, &(struct event){
                                   .layer = LAYER_LOOKAHEAD,
                                   .rule = span_of(check == CHECK_PLACEBO ? "placebo" : "leak"),
                                   .subject = wire_get_str(fields, "column"),
                                   .line = suspect_line,
                                   .message = wire_get_str(fields, "reason"),
                               });
}

void verdict_set_unchecked(struct outcome *outcome, enum check check, const char *reason) {
    struct buf *out = &outcome->verdicts[check];
    wire_put_map(out, 3 + shapes[check].finding_count);
    wire_put_str(out, "verdict");
    wire_put_str(out, "unchecked");
    for (size_t i = 0; i < shapes[check].finding_count; i++) {
        wire_put_str(out, shapes[check].findings[i]);
        wire_put_nil(out);
    }
    wire_put_str(out, shapes[check].count);
    wire_put_int(out, 0);
    wire_put_str(out, "reason");
    wire_put_str(out, reason);
}

void verdicts_set_unchecked(struct outcome *outcome, const struct job *job, const char *reason) {
    for (enum check check = 0; check < CHECK_COUNT; check++)
        if (job->checks[check] && outcome->verdicts[check].len == 0)
            verdict_set_unchecked(outcome, check, reason);
}
