#include "report/leaks/limit.h"

#include "report/short_names.h"

static bool parse_period(char *text, int64_t *ns, struct ht_error *error) {
    static const char *const words[][2] = {
        {"second", "s"}, {"minute", "min"}, {"hour", "h"}, {"hr", "h"}, {"day", "d"}};
    const char *period = ht_trimmed(text);
    for (size_t i = 0; i < HT_COUNT(words); i++)
        period = strcasecmp(period, words[i][0]) == 0 ? words[i][1] : period;
    ht_auto_free char *one = ht_format("%s%s", strchr("0123456789.", *period) ? "" : "1", period);
    return ht_parse_duration(one, ns, error) && *ns > 0;
}

bool ht_leak_limit_parse(struct ht_leak_limit *limit, const char *text, struct ht_error *error) {
    *limit = (struct ht_leak_limit){text};
    if (!text)
        return true;
    ht_auto_free char *copy = ht_copy_text(text);
    char *period = copy, *size = ht_trimmed(strsep(&period, "/"));
    if (ht_parse_size(size, &limit->bytes, error) && (!period || parse_period(period, &limit->per_ns, error)))
        return true;
    return ht_fail(error, "--fail-above: '%s' is neither a rate, such as 1MiB/min, nor a size, such as 64KiB", text);
}

static bool check_rate(const struct ht_leak_limit *limit, const struct ht_leak_report *report, struct ht_error *error) {
    const struct ht_leaks *leaks = &report->leaks;
    if (leaks->bytes_per_second * ht_seconds(limit->per_ns) <= (double)limit->bytes)
        return true;
    ht_auto_free char *name = ht_site_name(report, leaks->sites.items);
    return ht_fail(error, "the leaks grow by %s, which is above %s; the fastest is %s",
                   ht_rate_label(leaks->bytes_per_second).text, limit->text, name);
}

static bool check_size(const struct ht_leak_limit *limit, const struct ht_leak_report *report, struct ht_error *error) {
    int64_t bytes = report->unfreed.profile.total.tally.bytes;
    if (bytes <= (int64_t)limit->bytes || !report->unfreed_count)
        return true;
    ht_auto_free char *name =
        ht_group_name(&report->stacks.places, report->query->by, report->unfreed_groups.items[0].member);
    return ht_fail(error, "%s was not freed, which is above %s; the most is at %s", ht_size_label(bytes).text,
                   limit->text, name);
}

bool ht_leak_limit_check(const struct ht_leak_limit *limit, const struct ht_leak_report *report,
                         struct ht_error *error) {
    return limit->per_ns ? check_rate(limit, report, error) : check_size(limit, report, error);
}

const char *ht_leak_limit_caveat(const struct ht_leak_limit *limit, const struct ht_leak_report *report) {
    const struct ht_run *run = ht_capture_run(report->query->capture);
    if (limit->per_ns)
        return report->leaks.is_judged ? NULL : "checked nothing, since the time is too short to judge";
    bool is_too_fine = run->level == HT_LEVEL_SAMPLE && (int64_t)limit->bytes / 4 < run->sample_bytes;
    return is_too_fine ? "is too fine for a sampled capture; record with --exact" : NULL;
}
