#include "cli/push_options.h"

#include "base/clock.h"
#include "cli/command.h"
#include "push/push.h"

static const char *push_and_warn(void *context, const struct ht_capture *capture, bool awaits_names, bool is_last) {
    static struct ht_error warning;
    return ht_push_tick(context, capture, awaits_names, is_last, &warning) ? warning.message : NULL;
}

static const char *push_and_tell(void *context, const struct ht_capture *capture, bool awaits_names, bool is_last) {
    const char *warning = push_and_warn(context, capture, awaits_names, is_last);
    if (warning)
        ht_tell("%s", warning);
    return NULL;
}

static void renumber(void *context, const uint32_t *row_ids) {
    ht_push_renumber(context, row_ids);
}

static bool check_unused(const struct ht_given *given, struct ht_error *error) {
    return !given->text || given->is_variable || ht_fail(error, "--%s needs --push", given->option->name);
}

bool ht_read_push_options(const struct ht_arguments *arguments, struct ht_observer *observer, struct ht_error *error) {
    const char *url = ht_argument(arguments, HT_SET_PUSH);
    if (!url)
        return check_unused(&arguments->given[HT_SET_PUSH_EVERY], error) &&
               check_unused(&arguments->given[HT_SET_LABEL], error);
    struct ht_push_options options = {strcmp(url, "1") == 0 ? NULL : url, 10 * HT_SECOND,
                                      arguments->lists[HT_SET_LABEL], arguments->given[HT_SET_LABEL].is_variable};
    if (!ht_argument_duration(arguments, HT_SET_PUSH_EVERY, 100 * HT_MILLISECOND, &options.every_ns, error))
        return false;
    *observer = (struct ht_observer){push_and_tell, ht_push_create(&options, error), renumber};
    if (ht_argument(arguments, HT_SET_LIVE))
        ht_keep_push_warnings_in_capture(observer);
    return observer->context;
}

void ht_keep_push_warnings_in_capture(struct ht_observer *observer) {
    if (observer->see == push_and_tell)
        observer->see = push_and_warn;
}
