// The history of the rows: each tick has a list of changes, kept in the file's encoding because there are many.
#pragma once

#include "base/search.h"
#include "capture/capture.h"

static inline int64_t ht_tick_ns(const struct ht_capture *capture, size_t tick) {
    return capture->ticks.items[tick].usage.time_ns;
}

// The last tick at or before a time. Tick 0 is the start of the run.
static inline size_t ht_tick_until(const struct ht_capture *capture, int64_t time_ns) {
    return ht_first_where(tick, 1, capture->ticks.count, ht_tick_ns(capture, tick) > time_ns) - 1;
}

static inline struct ht_usage ht_last_usage(const struct ht_capture *capture) {
    return capture->ticks.items[capture->ticks.count - 1].usage;
}

// The later usage, with the highs of both.
static inline struct ht_usage ht_usage_merged(struct ht_usage earlier, struct ht_usage later) {
    later.heap_high_bytes = ht_max(earlier.heap_high_bytes, later.heap_high_bytes);
    later.resident_high_bytes = ht_max(earlier.resident_high_bytes, later.resident_high_bytes);
    return later;
}

// The images that left early, the last to leave first. The caller frees the vector.
ht_ids ht_early_leavers(const struct ht_capture *capture);

// How much a row's tallies moved since the tick before.
struct ht_change {
    uint32_t row;
    struct ht_tally live, total;
};

typedef HT_VECTOR(struct ht_change) ht_changes;

// Appends a tick, and adds the changes to the rows' `live` and `total`. Sorts `changes`; a row occurs at most once.
void ht_timeline_add_tick(struct ht_capture *capture, struct ht_usage usage, ht_changes *changes);

// Appends these as steps of the last tick, whatever their own times. Sorts them, and sums those of one series and row.
void ht_timeline_add_steps(struct ht_capture *capture, struct ht_step *steps, size_t count);

struct ht_change_cursor {
    struct ht_cursor bytes;
    struct ht_change change;
};

// for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);) use(at.change);
struct ht_change_cursor ht_timeline_changes(const struct ht_capture *capture, size_t tick);
bool ht_timeline_next(struct ht_change_cursor *cursor);

// Merges ticks, and all that goes with them, until there is at most one in each of `count` equal buckets of time. Sums
// and highs are kept, and so are the few moments at which most was resident. Processes whose history
// that would blur get life curves first, and while such processes come and go the running ones keep finer ticks.
// `is_on_grid` is for a timeline that will grow and be thinned again. The buckets are then rounded up to a power of
// two, so that later ones hold whole earlier ones, and early ticks do not drift ever further apart.
void ht_timeline_thin(struct ht_capture *capture, size_t count, bool is_on_grid);

// Gives each change the new id of its row. Sums the changes, and the steps, that then have the same row and tick.
void ht_timeline_renumber(struct ht_capture *capture, const uint32_t *row_ids);

// Adds steps of any times. ht_timeline_renumber must follow, which moves each to the tick at or after its time.
void ht_timeline_insert_steps(struct ht_capture *capture, const struct ht_step *steps, size_t count);

// About as many ticks as a chart has room for, and half as many again for each tenfold of the run's length.
size_t ht_ticks_worth_keeping(const struct ht_capture *capture);

// Initialises `copy` as the capture with its timeline summed in one tick, and with no readings or RSS scans.
void ht_timeline_copy_summed(struct ht_capture *copy, const struct ht_capture *capture);

// The memory that the timeline takes.
size_t ht_timeline_bytes(const struct ht_capture *capture);

// Appends a tick whose changes are encoded already, as in a file. Returns false if they are malformed.
bool ht_timeline_restore_tick(struct ht_capture *capture, struct ht_usage usage, struct ht_cursor changes);

// The parts of adding a tick that thinning needs too. `sums` may be `steps`, or lie before it, and ht_sum_steps returns
// how many there are.
void ht_put_changes(ht_buffer *out, ht_changes *changes);
size_t ht_sum_steps(struct ht_step *steps, size_t count, int64_t time_ns, struct ht_step *sums);
