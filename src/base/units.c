#include "base/units.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"

#define MINUTE (60 * HT_SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

struct unit {
    const char *name; // NULL ends a list.
    int64_t scale;
    double shown_below; // A figure that would reach this moves on to the next unit.
};

// Unlike strtod, takes no sign, exponent or "inf", and the same decimal point in every locale.
static bool scan_decimal(const char **text, long double *number) {
    long double digits = 0, divisor = 1;
    bool has_digit = false, has_point = false;
    for (*text += strspn(*text, " ");; ++*text) {
        if (**text == '.' && !has_point) {
            has_point = true;
        } else if (**text >= '0' && **text <= '9') {
            has_digit = true;
            digits = digits * 10 + (**text - '0');
            divisor *= has_point ? 10 : 1;
        } else {
            break;
        }
    }
    *text += strspn(*text, " ");
    *number = digits / divisor;
    return has_digit;
}

static int64_t size_scale(const char *unit) {
    static const char prefixes[] = "kmgtp";
    if (!*unit || strcasecmp(unit, "b") == 0)
        return 1;
    const char *prefix = strchr(prefixes, *unit | 0x20), *rest = unit + 1;
    rest += *rest == 'i' || *rest == 'I';
    rest += *rest == 'b' || *rest == 'B';
    return prefix && !*rest ? (int64_t)HT_KIB << 10 * (prefix - prefixes) : 0;
}

static int64_t duration_scale(const char *name) {
    static const struct unit units[] = {{"", HT_SECOND},
                                        {"ns", 1},
                                        {"us", HT_MICROSECOND},
                                        {"µs", HT_MICROSECOND},
                                        {"ms", HT_MILLISECOND},
                                        {"s", HT_SECOND},
                                        {"sec", HT_SECOND},
                                        {"m", MINUTE},
                                        {"min", MINUTE},
                                        {"h", HOUR},
                                        {"d", DAY},
                                        {NULL}};
    const struct unit *unit = units;
    while (unit->name && strcasecmp(unit->name, name) != 0)
        unit++;
    return unit->scale;
}

static bool parse_quantity(const char *text, int64_t scale_of(const char *unit), const char *wanted, int64_t *result,
                           struct ht_error *error) {
    const char *unit = text;
    long double number;
    int64_t scale = scan_decimal(&unit, &number) ? scale_of(unit) : 0;
    if (!scale)
        return ht_fail(error, "'%s' is not %s", text, wanted);
    number = number * (long double)scale + 0.5L;
    if (!isless(number, 0x1p63L))
        return ht_fail(error, "'%s' is too large", text);
    *result = (int64_t)number;
    return true;
}

bool ht_parse_size(const char *text, uint64_t *bytes, struct ht_error *error) {
    return parse_quantity(text, size_scale, "a size, such as 4096, 64KiB or 1.5GB", (int64_t *)bytes, error);
}

bool ht_parse_duration(const char *text, int64_t *ns, struct ht_error *error) {
    return parse_quantity(text, duration_scale, "a duration, such as 10ms, 12s, 1min or 1.5h", ns, error);
}

bool ht_parse_whole_number(const char *text, uint64_t *number, struct ht_error *error) {
    if (!*text || text[strspn(text, "0123456789")])
        return ht_fail(error, "'%s' is not a whole number", text);
    uint64_t value = 0;
    for (const char *digit = text; *digit; digit++)
        if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, *digit - '0', &value))
            return ht_fail(error, "'%s' is too large", text);
    *number = value;
    return true;
}

static struct ht_label label_in(const struct unit *unit, int64_t quantity) {
    while (unit[1].name && fabs((double)quantity) / (double)unit->scale >= unit->shown_below - 0.5)
        unit++;
    double number = (double)quantity / (double)unit->scale;
    int decimals = unit->scale == 1 ? 0 : (fabs(number) < 9.995) + (fabs(number) < 99.95);
    struct ht_label label;
    snprintf(label.text, sizeof label.text, "%.*f %s", decimals, number, unit->name);
    return label;
}

struct ht_label ht_size_label(int64_t bytes) {
    static const struct unit units[] = {{"B", 1, 1000},
                                        {"KiB", HT_KIB, 1000},
                                        {"MiB", HT_MIB, 1000},
                                        {"GiB", HT_GIB, 1000},
                                        {"TiB", HT_GIB << 10, 1000},
                                        {"PiB", HT_GIB << 20, 1000},
                                        {"EiB", HT_GIB << 30},
                                        {NULL}};
    return label_in(units, bytes);
}

struct ht_label ht_duration_label(int64_t ns) {
    static const struct unit units[] = {
        {"ms", HT_MILLISECOND, 1000}, {"s", HT_SECOND, 120}, {"min", MINUTE, 120}, {"h", HOUR, 48}, {"d", DAY}, {NULL}};
    return ns ? label_in(units, ns) : (struct ht_label){"0 s"};
}

struct ht_label ht_count_label(int64_t count) {
    static const struct unit units[] = {
        {"million", 1000000, 1000}, {"billion", 1000000000, 1000}, {"trillion", 1000000000000}, {NULL}};
    if (count < 0 || count >= units[0].scale)
        return label_in(units, count);
    struct ht_label label;
    if (count < 1000)
        snprintf(label.text, sizeof label.text, "%d", (int)count);
    else
        snprintf(label.text, sizeof label.text, "%d,%03d", (int)count / 1000, (int)count % 1000);
    return label;
}

struct ht_label ht_percent_label(double share) {
    struct ht_label label = {"<0.1%"};
    if (share >= 0.0005)
        snprintf(label.text, sizeof label.text, "%.*f%%", share < 0.0095, 100 * fmin(share, 9.99));
    return label;
}

struct ht_label ht_round_label(struct ht_label label) {
    char *point = strchr(label.text, '.'), *unit = strchr(label.text, ' '), *end = unit;
    if (!point || !unit)
        return label;
    while (end[-1] == '0')
        end--;
    memmove(end - (end == point + 1), unit, strlen(unit) + 1);
    return label;
}
