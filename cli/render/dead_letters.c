#include "cli/render/dead_letters.h"

#include "base/text.h"
#include "cli/render/json.h"
#include "cli/render/output.h"
#include "schemas/job.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LISTED_REASON_BYTES = 72,
    SHOWN_MESSAGE_BYTES = 512,
    SHOWN_FIELD_BYTES = 400,
};

static void add_text(struct table *table, struct wire_item map, const char *key) {
    struct span text = wire_get_str(map, key);
    table_add(table, "%.*s", SPAN_ARGS(text.data ? text : span_of("-")));
}

static void add_number(struct table *table, struct wire_item map, const char *key) {
    struct wire_item value = wire_get(map, key);
    if (value.type == WIRE_INT)
        table_add(table, "%" PRId64, value.integer);
    else
        table_add(table, "-");
}

static void add_shortened(struct table *table, struct span text, size_t limit) {
    table_add(table, "%.*s%s", SPAN_ARGS(text_cut(text, limit)), text.len > limit ? "…" : "");
}

int dead_print_page(const struct dead_page *page, bool json, struct error *err) {
    CLEANUP(table_free) struct table table = {.columns = 7};
    table_add_all(&table,
                  (const char *const[]){"ENTRY", "ID", "RUN", "ITERATION", "STATUS", "DIED", "REASON"});
    struct wire_item letter;
    for (struct span rest = buf_span(&page->letters); wire_next(&rest, &letter);) {
        if (json) {
            int result = print_json(letter.raw, err);
            if (result < 0)
                return result;
            continue;
        }
        table_add(&table, "@%" PRId64, wire_get(letter, "entry").integer);
        add_text(&table, letter, "id");
        add_text(&table, letter, "run");
        add_number(&table, letter, "iteration");
        add_text(&table, letter, "status");
        table_add(&table, "%s", phrase_time(wire_get(letter, "died_ms").integer).text);
        add_shortened(&table, wire_get_str(letter, "reason"), LISTED_REASON_BYTES);
    }
    if (!json && page->count > 0)
        table_print(&table);
    else if (!json)
        puts(page->total > 0 ? "No dead letter matches." : "There are no dead letters.");
    return output_flush(err);
}

/* The message as a map, or nil. */
static struct wire_item readable(struct span message) {
    if (!message.data || wire_check_scalar_keys(message, JOB_MAX_DEPTH, &(struct error){0}) < 0)
        return (struct wire_item){0};
    struct wire_item job = wire_read(message);
    return job.type == WIRE_MAP ? job : (struct wire_item){0};
}

static bool fits_json(struct wire_item value) {
    CLEANUP(buf_free) struct buf json = {0};
    return json_add_plain(&json, value);
}

static int print_letter_json(struct wire_item letter, struct span message, struct error *err) {
    CLEANUP(buf_free) struct buf packed = {0};
    wire_put_map(&packed, letter.count + 2);
    buf_add_span(&packed, letter.body);
    wire_put_str(&packed, "job");
    struct wire_item job = readable(message);
    wire_put_packed(&packed, fits_json(job) ? job.raw : (struct span){0});
    wire_put_str(&packed, "message");
    if (message.data)
        wire_put_bin(&packed, message);
    else
        wire_put_nil(&packed);
    return print_json(buf_span(&packed), err);
}

static void add_row(struct table *table, struct span name, struct wire_item value) {
    if (value.type == WIRE_NIL || (value.type == WIRE_ARRAY && value.count == 0))
        return;
    CLEANUP(buf_free) struct buf json = {0};
    if (!json_add_plain(&json, value)) {
        json.len = 0;
        buf_add_str(&json, "(not plain JSON; --export FILE writes the message out)");
    }
    add_shortened(table, name, SHOWN_FIELD_BYTES);
    add_shortened(table, value.type == WIRE_STR ? value.body : buf_span(&json), SHOWN_FIELD_BYTES);
}

static void print_facts(struct wire_item letter) {
    static const char *const fields[] = {"id",     "run",  "iteration", "status",
                                         "reason", "seed", "frames",    "limits"};
    CLEANUP(table_free) struct table table = {.columns = 2};
    table_add(&table, "entry");
    table_add(&table, "@%" PRId64, wire_get(letter, "entry").integer);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        add_row(&table, span_of(fields[i]), wire_get(letter, fields[i]));
    add_row(&table, span_of("hint"), wire_get(wire_get(wire_get(letter, "reply"), "error"), "hint"));
    table_add(&table, "died");
    table_add(&table, "%s", phrase_time(wire_get(letter, "died_ms").integer).text);
    table_print(&table);
}

static void print_history(struct wire_item history) {
    if (history.count == 0)
        return;
    CLEANUP(table_free) struct table table = {.columns = 5};
    table_add_all(&table, (const char *const[]){"ATTEMPT", "WORKER", "STARTED", "HELD FOR", "ENDING"});
    for (struct wire_item attempt; wire_next(&history.body, &attempt);) {
        int64_t started_ms = wire_get(attempt, "started_ms").integer;
        add_number(&table, attempt, "attempt");
        add_text(&table, attempt, "worker");
        table_add(&table, "%s", phrase_time(started_ms).text);
        table_add(&table, "%s", phrase_duration(wire_get(attempt, "ended_ms").integer - started_ms).text);
        add_text(&table, attempt, "ending");
    }
    putchar('\n');
    table_print(&table);
}

static void print_section(const char *heading, struct span text) {
    if (text.len == 0)
        return;
    CLEANUP(buf_free) struct buf printable = {0};
    text_add_printable(&printable, text, true);
    printf("\n--- %s\n%s%s", heading, buf_str(&printable), text.data[text.len - 1] == '\n' ? "" : "\n");
}

static void print_job(struct wire_item job) {
    CLEANUP(table_free) struct table table = {.columns = 2};
    struct wire_item key, value;
    for (struct span rest = job.body; wire_next_pair(&rest, &key, &value);)
        if (!span_is(key.body, "code") || value.type != WIRE_STR)
            add_row(&table, key.body, value);
    puts("\n--- message");
    table_print(&table);
    print_section("code", wire_get_str(job, "code"));
}

static void print_bytes(struct span message, uint64_t size) {
    printf("\n--- message: %s; --export FILE writes it out\n", phrase_bytes(size).text);
    for (size_t i = 0; i < message.len && i < SHOWN_MESSAGE_BYTES; i++) {
        uint8_t byte = message.data[i];
        printf(byte >= ' ' && byte <= '~' && byte != '\\' ? "%c" : "\\x%02x", byte);
    }
    if (message.len > 0)
        puts(message.len > SHOWN_MESSAGE_BYTES ? "…" : "");
}

int dead_print_letter(struct wire_item letter, struct span message, bool json, struct error *err) {
    if (json)
        return print_letter_json(letter, message, err);
    struct wire_item job = readable(message), reply = wire_get(letter, "reply");
    print_facts(letter);
    print_history(wire_get(letter, "history"));
    if (job.type == WIRE_MAP)
        print_job(job);
    else
        print_bytes(message, (uint64_t)wire_get(letter, "size").integer);
    print_section("stdout", wire_get_str(reply, "stdout"));
    print_section("stderr", wire_get_str(reply, "stderr"));
    print_section("traceback", wire_get_str(wire_get(reply, "error"), "traceback"));
    return output_flush(err);
}
