// What each row holds in one view, and what it has been doing lately: the columns of a live table.
#pragma once

#include "profile/groups.h"

enum ht_gauge {
    HT_GAUGE_VALUE,      // In the view's unit.
    HT_GAUGE_GROWTH,     // Bytes a second: the least-squares slope of what was live.
    HT_GAUGE_ALLOCATION, // Bytes a second.
    HT_GAUGE_CPU,        // Processors kept busy.
    HT_GAUGE_BLOCKS,     // Of the value; in a view of time, its samples.
    HT_GAUGE_EARLY,      // These two are how much the live bytes changed in each half of the period.
    HT_GAUGE_LATE,
    HT_GAUGE_COUNT
};

// All of them add up over rows.
struct ht_gauges {
    double of[HT_GAUGE_COUNT];
};

static inline void ht_gauges_add(struct ht_gauges *sum, const struct ht_gauges *gauges) {
    for (size_t i = 0; i < HT_GAUGE_COUNT; i++)
        sum->of[i] += gauges->of[i];
}

static inline bool ht_gauges_are_zero(const struct ht_gauges *gauges) {
    bool are_zero = true;
    for (size_t i = 0; i < HT_GAUGE_COUNT; i++)
        are_zero &= gauges->of[i] == 0;
    return are_zero;
}

// The bytes gained, or lost, in both halves of the period alike. A single step comes to nothing, whatever its slope.
static inline double ht_steady_change(const struct ht_gauges *gauges) {
    double early = gauges->of[HT_GAUGE_EARLY], late = gauges->of[HT_GAUGE_LATE];
    return 2 * (fmax(fmin(early, late), 0) + fmin(fmax(early, late), 0));
}

struct ht_activity {
    struct ht_profile profile;
    struct ht_gauges *rows;
    struct ht_gauges total;
    int64_t from_ns, to_ns; // The rates are over this period, which runs from one tick to another.
};

// The period ends at the selection's moment or end, and lasts about `period_ns`; with 0, all of the selection's time.
void ht_activity_init(struct ht_activity *activity, const struct ht_capture *capture,
                      const struct ht_selection *selection, int64_t period_ns);
void ht_activity_deinit(struct ht_activity *activity);

struct ht_active_group {
    uint32_t member, main_place; // As in `struct ht_group`. Only the largest have their `main_place`.
    struct ht_gauges gauges;
};

typedef HT_VECTOR(struct ht_active_group) ht_active_groups;

// In no order. The caller frees it.
ht_active_groups ht_active_groups_of(const struct ht_activity *activity, const struct ht_stacks *stacks,
                                     enum ht_grouping by);
