// Decides when the next tick is due. Ticks grow apart as a run goes on, and further while they find no change or have
// used up their share of the processor.
#pragma once

#include "base/clock.h"

#define HT_FINEST_TICK_NS (10 * HT_MILLISECOND)

struct ht_pace {
    int64_t interval_ns; // The user's, or 0.
    bool skips_memory;
    int64_t wanted_ns, affordable_ns; // When the next tick is due by the run's age, and by the cost of the last.
    int64_t latest_ns;                // When it is due whatever has been spent.
    int64_t spent_ns;
    bool is_still;
};

// What the tick that has just ended took of the processor.
struct ht_tick_cost {
    int64_t all_ns, scans_ns; // RSS scans have a budget of their own.
    bool found_change;
};

struct ht_pace ht_pace_start(int64_t interval_ns, bool skips_memory);
void ht_pace_note_tick(struct ht_pace *pace, int64_t now_ns, struct ht_tick_cost cost);
int64_t ht_pace_due_ns(const struct ht_pace *pace, size_t image_count);
