#include "cli/render/output.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/pandas.h"
#include "cli/render/json.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

enum {
    BAR_WIDTH = 24,
    REDRAW_MS = 80,
};

int output_flush(struct error *err) {
    static int failure; /* stdio remembers that a write failed, but not why */
    if (fflush(stdout) == EOF)
        failure = errno;
    else if (ferror(stdout) && !failure)
        failure = errno == ENOSPC || errno == EFBIG ? errno : EPIPE;
    if (!failure)
        return 0;
    return fail(err, failure == EPIPE ? EPIPE : EIO, "cannot write the output: %s", strerror(failure));
}

int print_through_pandas(const char *command, struct span packed, struct error *err) {
    struct pandas_process pandas;
    int result = pandas_start(&pandas, (const char *const[]){command, NULL}, PANDAS_PIPE_INPUT, err);
    if (result < 0)
        return result;
    int status = pandas_finish(&pandas, packed, NULL);
    return status == 0 ? 0
                       : fail(err, status == 128 + SIGPIPE ? EPIPE : EIO, "the value could not be printed");
}

int print_json(struct span packed, struct error *err) {
    CLEANUP(buf_free) struct buf text = {0};
    struct wire_item value;
    for (struct span rest = packed; wire_next(&rest, &value); buf_add_str(&text, "\n"))
        if (!json_add_plain(&text, value))
            return print_through_pandas("json", packed, err);
    fputs(buf_str(&text), stdout);
    return output_flush(err);
}

void table_add(struct table *table, const char *format, ...) {
    CLEANUP(free_pointer) char *text = NULL;
    va_list args;
    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        abort();
    va_end(args);
    CLEANUP(buf_free) struct buf printable = {0};
    text_add_printable(&printable, span_of(text), false);
    if ((table->count & (table->count - 1)) == 0)
        table->cells = xrealloc(table->cells, (table->count * 2 + 1) * sizeof *table->cells);
    table->cells[table->count++] = xstrdup(buf_str(&printable));
}

void table_add_all(struct table *table, const char *const *cells) {
    for (size_t i = 0; i < table->columns; i++)
        table_add(table, "%s", cells[i]);
}

static size_t width_of(const char *text) {
    size_t width = 0;
    mbstate_t state = {0};
    for (size_t left = strlen(text), len; left > 0; left -= len, text += len) {
        wchar_t letter;
        len = mbrtowc(&letter, text, left, &state);
        if (len > left)
            return width + left;
        int columns = wcwidth(letter);
        width += columns < 0 ? 1 : (size_t)columns;
    }
    return width;
}

struct column {
    size_t width;
    bool has_text; /* else it holds numbers, which line up on the right */
};

static bool is_number_or_blank(const char *text) {
    char *end;
    (void)strtod(text, &end);
    return !*end || strcmp(text, "-") == 0;
}

void table_print(const struct table *table) {
    CLEANUP(free_pointer) struct column *columns = xcalloc(table->columns, sizeof *columns);
    for (size_t i = 0; i < table->count; i++) {
        struct column *column = &columns[i % table->columns];
        size_t width = width_of(table->cells[i]);
        column->width = width > column->width ? width : column->width;
        column->has_text |= i >= table->columns && !is_number_or_blank(table->cells[i]);
    }
    size_t owed = 0; /* spaces, printed only where something follows them */
    for (size_t i = 0; i < table->count; i++) {
        const struct column *column = &columns[i % table->columns];
        size_t padding = column->width - width_of(table->cells[i]);
        owed += column->has_text ? 0 : padding;
        if (table->cells[i][0]) {
            printf("%*s%s", (int)owed, "", table->cells[i]);
            owed = 0;
        }
        owed += 2 + (column->has_text ? padding : 0);
        if ((i + 1) % table->columns == 0 || i + 1 == table->count) {
            putchar('\n');
            owed = 0;
        }
    }
}

void table_free(struct table *table) {
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i]);
    free(table->cells);
    *table = (struct table){.columns = table->columns};
}

struct phrase phrase_bytes(uint64_t bytes) {
    static const char *const units[] = {"B", "KB", "MB", "GB", "TB"};
    struct phrase phrase;
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1024;
    snprintf(phrase.text, sizeof phrase.text, "%.*f %s", unit > 0 && amount < 99.95, amount, units[unit]);
    return phrase;
}

struct phrase phrase_duration(int64_t ms) {
    /* Each unit serves from `from` on. */
    static const struct {
        int64_t from, size;
        const char *name;
    } units[] = {
        {172800000, 86400000, "days"}, {7200000, 3600000, "h"}, {120000, 60000, "min"}, {1000, 1000, "s"}};
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%" PRId64 " ms", ms > 0 ? ms : 0);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (ms < units[i].from)
            continue;
        snprintf(phrase.text, sizeof phrase.text, "%.*f %s", ms < 10000, (double)ms / (double)units[i].size,
                 units[i].name);
        break;
    }
    return phrase;
}

struct phrase phrase_time(int64_t unix_ms) {
    struct phrase phrase = {"?"};
    struct tm parts;
    if (localtime_r(&(time_t){unix_ms / 1000}, &parts))
        strftime(phrase.text, sizeof phrase.text, "%Y-%m-%d %H:%M:%S", &parts);
    return phrase;
}

void progress_show(const char *what, uint64_t done, uint64_t total) {
    static int64_t drawn_ms; /* 0 while no bar is showing */
    if (done >= total && drawn_ms)
        fputs("\r\x1b[K", stderr);
    if (done >= total)
        drawn_ms = 0;
    if (done >= total || now_ms() - drawn_ms < REDRAW_MS || !isatty(STDERR_FILENO))
        return;
    drawn_ms = now_ms();
    double share = (double)done / (double)total;
    CLEANUP(buf_free) struct buf line = {0};
    text_add_printable(&line, text_cut(span_of(what), 44), false);
    buf_add_str(&line, " [");
    for (int i = 0; i < BAR_WIDTH; i++)
        buf_add_str(&line, i < share * BAR_WIDTH ? "#" : "-");
    fprintf(stderr, "\r%s] %3d%%\x1b[K", buf_str(&line), (int)(share * 100));
}
