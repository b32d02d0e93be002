#include "schemas/bound.h"

#include <time.h>

enum {
    DAY_S = 86400,
};

static bool skip(struct span *rest, char expected) {
    if (rest->len == 0 || rest->data[0] != (uint8_t)expected)
        return false;
    *rest = span_at(rest->data + 1, rest->len - 1);
    return true;
}

static bool at_digit(struct span rest) {
    return rest.len > 0 && rest.data[0] >= '0' && rest.data[0] <= '9';
}

static bool take_number(struct span *rest, int digits, int most, int *ret) {
    for (*ret = 0; digits > 0; digits--) {
        if (!at_digit(*rest))
            return false;
        *ret = *ret * 10 + (rest->data[0] - '0');
        *rest = span_at(rest->data + 1, rest->len - 1);
    }
    return *ret <= most;
}

/* 2024-01-31 or 20240131. */
static bool take_date(struct span *rest, int64_t *ret) {
    int year, month, day;
    if (!take_number(rest, 4, 9999, &year) || year == 0)
        return false;
    bool dashes = skip(rest, '-');
    if (!take_number(rest, 2, 12, &month) || skip(rest, '-') != dashes || !take_number(rest, 2, 31, &day))
        return false;
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *ret = timegm(&date);
    return date.tm_mon == month - 1 && date.tm_mday == day; /* timegm carries 30 February into March */
}

/* 2024 or 2024-01. */
static bool parse_period(struct span text, struct bound *ret) {
    int year, month = 0;
    if (!take_number(&text, 4, 9999, &year) || year == 0)
        return false;
    if (text.len > 0 &&
        !(skip(&text, '-') && take_number(&text, 2, 12, &month) && month > 0 && text.len == 0))
        return false;
    struct tm first = {.tm_year = year - 1900, .tm_mon = month ? month - 1 : 0, .tm_mday = 1};
    struct tm next = {.tm_year = year - 1900, .tm_mon = month ? month : 12, .tm_mday = 1};
    *ret = (struct bound){timegm(&first), timegm(&next) - 1, false};
    return true;
}

/* Hours and then up to `parts` - 1 finer parts, with or without colons. Gives how many there were, or 0. */
static int take_clock(struct span *rest, int parts, int64_t *ret) {
    int number, taken = 1;
    if (!take_number(rest, 2, 23, &number))
        return 0;
    *ret = number * 3600;
    bool colons = rest->len > 0 && rest->data[0] == ':';
    for (; taken < parts && (colons ? skip(rest, ':') : at_digit(*rest)); taken++) {
        if (!take_number(rest, 2, 59, &number))
            return 0;
        *ret += taken == 1 ? number * 60 : number;
    }
    return taken;
}

static bool take_time(struct span *rest, int64_t *ret) {
    int parts = take_clock(rest, 3, ret), digits = 0, digit;
    if (parts < 3 || !skip(rest, '.'))
        return parts > 0;
    while (take_number(rest, 1, 9, &digit))
        digits++;
    return digits >= 1 && digits <= 9;
}

bool bound_parse(struct span text, struct bound *ret) {
    int64_t date, time_of_day, offset = 0;
    if (parse_period(text, ret))
        return true;
    if (!take_date(&text, &date))
        return false;
    if (text.len == 0) {
        *ret = (struct bound){date, date + DAY_S - 1, false};
        return true;
    }
    if (!(skip(&text, 'T') || skip(&text, ' ')) || !take_time(&text, &time_of_day))
        return false;
    bool zoned = text.len > 0;
    int sign = skip(&text, '+') ? 1 : skip(&text, '-') ? -1 : 0;
    if (sign ? !take_clock(&text, 2, &offset) : zoned && !skip(&text, 'Z'))
        return false;
    if (text.len > 0)
        return false;
    int64_t moment = date + time_of_day - sign * offset;
    *ret = (struct bound){moment, moment, zoned};
    return true;
}
