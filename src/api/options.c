#include "api/options.h"

#include <fcntl.h>
#include <inttypes.h>

#include "agent/session.h"
#include "base/clock.h"

_Static_assert((unsigned)HEAPTIDE_LEVEL_SAMPLE == (unsigned)HT_LEVEL_SAMPLE &&
                   (unsigned)HEAPTIDE_LEVEL_EXACT == (unsigned)HT_LEVEL_EXACT &&
                   (unsigned)HEAPTIDE_LEVEL_COUNT == (unsigned)HT_LEVEL_COUNT,
               "levels are converted by casting");

enum { DEFAULT_CPU_RATE = 100 };

static enum heaptide_code check_ranges(const struct heaptide_options *options, struct heaptide_error *error) {
    const struct {
        const char *name;
        uint64_t value, least, most;
    } ranges[] = {
#define RANGE(name, least, most) {#name, (uint64_t)options->name, least, most}
        RANGE(level, 1, HEAPTIDE_LEVEL_COUNT),
        RANGE(children, 1, HEAPTIDE_OFF),
        RANGE(stacks, 1, HEAPTIDE_OFF),
        RANGE(native, 1, HEAPTIDE_OFF),
        RANGE(depth, 1, HT_MAX_DEPTH),
        RANGE(sample_bytes, 1, 1024 * HT_GIB),
        RANGE(track_above_bytes, 1, 1024 * HT_GIB),
        RANGE(reservoir, 1, 1 << 20),
        RANGE(interval_ns, HT_MILLISECOND, 3600 * HT_SECOND),
        RANGE(max_capture_bytes, 4 * HT_KIB, 1024 * HT_GIB),
        RANGE(max_ledger_bytes, HT_LEDGER_MIN_BYTES, HT_LEDGER_MAX_BYTES),
        RANGE(cpu_rate, 1, HT_MAX_CPU_RATE),
    };
    for (size_t i = 0; i < HT_COUNT(ranges); i++)
        if (ranges[i].value && (ranges[i].value < ranges[i].least || ranges[i].value > ranges[i].most))
            return ht_api_fail(error, HEAPTIDE_BAD_ARGUMENT, 0,
                               "%s is %" PRIu64 ", and must be from %" PRIu64 " to %" PRIu64 ", or 0 for the default",
                               ranges[i].name, ranges[i].value, ranges[i].least, ranges[i].most);
    return HEAPTIDE_OK;
}

static bool wants_time(const struct heaptide_options *options) {
    return options->cpu || options->cpu_rate || options->wall || options->no_memory;
}

static const char *conflict_in(const struct heaptide_options *options, uint64_t level) {
    if (options->path && (!*options->path || options->fd > 0))
        return *options->path ? "give a path or a descriptor, not both" : "the path is empty";
    if (options->events && (!ht_options_have_output(options) || level != HT_LEVEL_EXACT))
        return "events need an output and the exact level";
    if (options->reservoir && level == HT_LEVEL_SAMPLE)
        return "a reservoir needs the count or exact level";
    if (options->objects && (!ht_options_have_output(options) || level == HT_LEVEL_SAMPLE))
        return "objects need an output, and the count or exact level";
    if (wants_time(options) && !ht_options_have_output(options))
        return "sampling time needs an output, since only a capture holds it";
    if (options->no_memory && level != HT_LEVEL_SAMPLE)
        return "recording no memory does not go with a level, events or a reservoir";
    int flags = options->fd > 0 ? fcntl(options->fd, F_GETFL) : O_WRONLY;
    return flags < 0 || (flags & O_ACCMODE) == O_RDONLY ? "the descriptor is not open for writing" : NULL;
}

static uint64_t or_else(uint64_t value, uint64_t otherwise) {
    return value ? value : otherwise;
}

static enum ht_level default_level(const struct heaptide_options *options) {
    if (options->events)
        return HT_LEVEL_EXACT;
    return ht_options_have_output(options) && !options->reservoir && !options->objects ? HT_LEVEL_SAMPLE
                                                                                       : HT_LEVEL_COUNT;
}

enum heaptide_code ht_options_check(const struct heaptide_options *options, struct ht_settings *settings,
                                    struct heaptide_error *error) {
    enum heaptide_code code = check_ranges(options, error);
    if (code)
        return code;
    *settings = ht_default_settings;
    settings->level = or_else(options->level, default_level(options));
    const char *conflict = conflict_in(options, settings->level);
    if (conflict)
        return ht_api_fail(error, HEAPTIDE_BAD_ARGUMENT, 0, "%s", conflict);
    settings->sample_bytes = or_else(options->sample_bytes, settings->sample_bytes);
    settings->track_above_bytes = or_else(options->track_above_bytes, settings->track_above_bytes);
    settings->depth = or_else(options->depth, settings->depth);
    settings->max_ledger_bytes = or_else(options->max_ledger_bytes, settings->max_ledger_bytes);
    settings->seed = options->seed;
    settings->takes_snapshots = options->objects;
    settings->logs_events = options->events;
    settings->cpu_rate = wants_time(options) ? or_else(options->cpu_rate, DEFAULT_CPU_RATE) : 0;
    settings->samples_waits = options->wall;
    settings->skips_memory = options->no_memory;
    settings->only_pid = options->children == HEAPTIDE_OFF ? (uint64_t)ht_agent.pid : 0;
    if (options->native == HEAPTIDE_OFF)
        settings->native_frames = HT_NATIVE_NEVER;
    else if (!options->native && settings->level == HT_LEVEL_EXACT)
        settings->native_frames = HT_NATIVE_WITHOUT_PYTHON;
    return HEAPTIDE_OK;
}
