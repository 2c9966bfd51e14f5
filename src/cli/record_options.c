#include "cli/record_options.h"

#include "base/clock.h"
#include "cli/output.h"
#include "cli/snapshot_progress.h"
#include "profile/selection.h"
#include "push/push.h"

#define LEAST_CAPTURE_BYTES (4 * HT_KIB)
#define MOST_SAMPLING_BYTES (1024 * HT_GIB)

static bool read_level(const struct ht_arguments *arguments, struct ht_record_options *options,
                       struct ht_error *error) {
    const struct ht_given *given = &arguments->given[HT_SET_LEVEL];
    unsigned index = 0;
    if (!ht_argument_choice(arguments, HT_SET_LEVEL, &index, error))
        return false;
    options->level = options->logs_events ? HT_LEVEL_EXACT : HT_LEVEL_SAMPLE + index;
    bool is_overruled = given->is_variable && !arguments->given[HT_SET_EVENTS].is_variable;
    if (given->text && options->level != HT_LEVEL_SAMPLE + index && !is_overruled)
        return ht_fail(error, "events are logged only at the exact level, and not at %s", given->text);
    return true;
}

static bool read_objects(const struct ht_arguments *arguments, struct ht_record_options *options,
                         struct ht_error *error) {
    const struct ht_given *level = &arguments->given[HT_SET_LEVEL];
    options->takes_snapshots = ht_argument(arguments, HT_SET_OBJECTS);
    if (!options->takes_snapshots)
        return true;
    if (ht_argument(arguments, HT_SET_NO_MEMORY))
        return ht_fail(error, "--no-memory does not go with --objects");
    if (options->level != HT_LEVEL_SAMPLE)
        return true;
    options->level = HT_LEVEL_COUNT;
    bool is_overruled = level->is_variable && !arguments->given[HT_SET_OBJECTS].is_variable;
    return !level->text || is_overruled || ht_fail(error, "--objects needs the count or exact level, and not sample");
}

static void read_native(const struct ht_arguments *arguments, struct ht_record_options *options) {
    const char *given = ht_argument(arguments, HT_SET_NATIVE);
    options->wants_runtime_lines = given && strcmp(given, "always") == 0;
    if (given)
        options->native_frames = options->wants_runtime_lines ? HT_NATIVE_ALWAYS : HT_NATIVE_NEVER;
    else
        options->native_frames = options->level == HT_LEVEL_EXACT ? HT_NATIVE_WITHOUT_PYTHON : HT_NATIVE_ALWAYS;
}

static bool read_time(const struct ht_arguments *arguments, struct ht_record_options *options, struct ht_error *error) {
    options->samples_waits = ht_argument(arguments, HT_SET_WALL);
    options->skips_memory = ht_argument(arguments, HT_SET_NO_MEMORY);
    if (options->samples_waits || options->skips_memory || ht_argument(arguments, HT_SET_CPU))
        options->cpu_rate = HT_DEFAULT_CPU_RATE;
    if (options->skips_memory && options->level != HT_LEVEL_SAMPLE)
        return ht_fail(error, "--no-memory does not go with the %s level", ht_level_names[options->level]);
    return ht_argument_number(arguments, HT_SET_CPU_RATE, 1, HT_MAX_CPU_RATE, &options->cpu_rate, error);
}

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

// Warnings go to standard error, unless nobody reads that or it is under a full screen: then to the capture.
static bool read_push(const struct ht_arguments *arguments, struct ht_observer *observer, struct ht_error *error) {
    const char *url = ht_argument(arguments, HT_SET_PUSH);
    if (!url)
        return check_unused(&arguments->given[HT_SET_PUSH_EVERY], error) &&
               check_unused(&arguments->given[HT_SET_LABEL], error);
    struct ht_push_options options = {strcmp(url, "1") == 0 ? NULL : url, 10 * HT_SECOND,
                                      arguments->lists[HT_SET_LABEL], arguments->given[HT_SET_LABEL].is_variable};
    if (!ht_argument_duration(arguments, HT_SET_PUSH_EVERY, 100 * HT_MILLISECOND, &options.every_ns, error))
        return false;
    bool is_unread = ht_argument(arguments, HT_SET_LIVE) || ht_argument(arguments, HT_SET_FOR);
    *observer =
        (struct ht_observer){is_unread ? push_and_warn : push_and_tell, ht_push_create(&options, error), renumber};
    return observer->context;
}

struct ht_record_options ht_default_record_options(const struct ht_arguments *arguments) {
    return (struct ht_record_options){
        .output = {ht_argument(arguments, HT_SET_OUTPUT), .overwrite = ht_argument(arguments, HT_SET_FORCE),
                   .has_fields = true, .how_to_overwrite = "-f"},
        .level = HT_LEVEL_SAMPLE,
        .sample_bytes = 64 * HT_KIB,
        .track_above_bytes = 256 * HT_KIB,
        .depth = 512,
        .follow_children = !ht_argument(arguments, HT_SET_NO_CHILDREN),
        .wait_for_daemons = ht_argument(arguments, HT_SET_WAIT),
        .store_source = !ht_argument(arguments, HT_SET_NO_SOURCE),
        .logs_events = ht_argument(arguments, HT_SET_EVENTS),
        // A busy program logs several MiB a second.
        .max_capture_bytes = ht_argument(arguments, HT_SET_EVENTS) ? HT_GIB : 64 * HT_MIB,
        .max_ledger_bytes = 256 * HT_MIB,
        .on_snapshot_progress = ht_argument(arguments, HT_SET_QUIET) || ht_argument(arguments, HT_SET_LIVE)
                                    ? NULL
                                    : ht_show_snapshot_progress,
    };
}

bool ht_read_record_options(const struct ht_arguments *arguments, struct ht_record_options *options,
                            struct ht_error *error) {
    *options = ht_default_record_options(arguments);
    if (!ht_argument_number(arguments, HT_SET_SEED, 0, UINT64_MAX - 1, &options->seed, error))
        return false;
    // To the recorder 0 means a random seed, and to the user it is a seed like any other.
    options->seed += ht_argument(arguments, HT_SET_SEED) != NULL;
    if (!read_level(arguments, options, error) || !read_objects(arguments, options, error))
        return false;
    read_native(arguments, options);
    return read_time(arguments, options, error) &&
           ht_argument_size(arguments, HT_SET_SAMPLE_BYTES, 1, MOST_SAMPLING_BYTES, &options->sample_bytes, error) &&
           ht_argument_size(arguments, HT_SET_TRACK_ABOVE, 0, MOST_SAMPLING_BYTES, &options->track_above_bytes,
                            error) &&
           ht_argument_number(arguments, HT_SET_DEPTH, 1, HT_MAX_DEPTH, &options->depth, error) &&
           ht_argument_duration(arguments, HT_SET_INTERVAL, HT_MILLISECOND, &options->interval_ns, error) &&
           ht_argument_size(arguments, HT_SET_MAX_SIZE, LEAST_CAPTURE_BYTES, INT64_MAX, &options->max_capture_bytes,
                            error) &&
           ht_argument_size(arguments, HT_SET_MAX_LEDGER, HT_LEDGER_MIN_BYTES, HT_LEDGER_MAX_BYTES,
                            &options->max_ledger_bytes, error) &&
           read_push(arguments, &options->observer, error);
}
