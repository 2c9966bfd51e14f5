#include "recorder/tree/pace.h"

// A tick takes a twentieth of the time at most. Over a run, ticks aim at the other two shares.
enum { REST_PER_TICK = 20, REST_FOR_A_PROCESS = 300, REST_FOR_A_TREE = 100 };
#define PROCESS_HEAD_START_NS (5 * HT_MILLISECOND)
#define TREE_HEAD_START_NS (200 * HT_MILLISECOND)

// A tick is wanted after the first of these parts of the run so far, and due after the second.
enum { FINE_PARTS = 500, COARSE_PARTS = 30 };
#define COARSEST_TICK_NS (250 * HT_MILLISECOND)

struct ht_pace ht_pace_start(int64_t interval_ns, bool skips_memory) {
    return (struct ht_pace){interval_ns, skips_memory,
                            interval_ns ? ht_min(interval_ns, HT_FINEST_TICK_NS) : HT_FINEST_TICK_NS};
}

// Time alone has no peak to catch, and few samples in a short tick.
static int64_t aged_interval_ns(const struct ht_pace *pace, int64_t now_ns) {
    int64_t least_ns = pace->skips_memory ? ht_min(now_ns / 4, 5 * HT_FINEST_TICK_NS) : 0;
    return ht_max(ht_max(least_ns, HT_FINEST_TICK_NS), ht_min(now_ns / FINE_PARTS, HT_SECOND));
}

void ht_pace_note_tick(struct ht_pace *pace, int64_t now_ns, struct ht_tick_cost cost) {
    int64_t interval_ns = pace->interval_ns ? pace->interval_ns : aged_interval_ns(pace, now_ns);
    int64_t coarse_ns = pace->interval_ns ? 0 : ht_min(now_ns / COARSE_PARTS, COARSEST_TICK_NS);
    pace->wanted_ns = now_ns + ht_max(interval_ns - cost.all_ns, cost.all_ns);
    pace->affordable_ns = now_ns + ht_min(REST_PER_TICK * cost.all_ns, ht_max(HT_SECOND, 4 * cost.all_ns));
    pace->latest_ns = ht_max(pace->affordable_ns, now_ns + coarse_ns);
    pace->spent_ns += cost.all_ns - cost.scans_ns;
    pace->is_still = !cost.found_change;
}

// One process's peak needs no tick, but a tree's is only as good as its ticks. So a tree may run ahead of the budget,
// as it must while its processes start and all their stacks are new, and does not slow down while it is still.
int64_t ht_pace_due_ns(const struct ht_pace *pace, size_t image_count) {
    int64_t paid_ns = REST_FOR_A_TREE * (pace->spent_ns - TREE_HEAD_START_NS);
    if (image_count <= 1)
        paid_ns = pace->is_still
                      ? INT64_MAX
                      : ht_max(REST_FOR_A_PROCESS * (pace->spent_ns - PROCESS_HEAD_START_NS), pace->affordable_ns);
    return ht_max(pace->wanted_ns, ht_min(paid_ns, pace->latest_ns));
}
