#include "recorder/tree/pace.h"

enum { REST_PER_TICK = 20 };
#define HEAD_START_NS (200 * HT_MILLISECOND)

struct ht_pace ht_pace_start(int64_t interval_ns, bool skips_memory) {
    return (struct ht_pace){interval_ns, skips_memory,
                            interval_ns ? ht_min(interval_ns, HT_FINEST_TICK_NS) : HT_FINEST_TICK_NS};
}

// Time alone has no peak to catch, and few samples in a short tick.
static int64_t aged_interval_ns(const struct ht_pace *pace, int64_t now_ns) {
    int64_t least_ns = pace->skips_memory ? ht_min(now_ns / 4, 5 * HT_FINEST_TICK_NS) : 0;
    return ht_max(ht_max(least_ns, HT_FINEST_TICK_NS), ht_min(now_ns / 500, HT_SECOND));
}

void ht_pace_note_tick(struct ht_pace *pace, int64_t now_ns, int64_t cost_ns) {
    int64_t interval_ns = pace->interval_ns ? pace->interval_ns : aged_interval_ns(pace, now_ns);
    pace->wanted_ns = now_ns + ht_max(interval_ns - cost_ns, cost_ns);
    pace->affordable_ns = now_ns + ht_min(REST_PER_TICK * cost_ns, ht_max(HT_SECOND, 4 * cost_ns));
    pace->spent_ns += cost_ns;
}

// One process's peak needs no tick, but a tree's is only as good as its ticks. So a tree may run ahead of the budget,
// as it must while its processes start and all their stacks are new.
int64_t ht_pace_due_ns(const struct ht_pace *pace, size_t image_count) {
    int64_t within_budget_ns = REST_PER_TICK * (pace->spent_ns - HEAD_START_NS);
    return ht_max(pace->wanted_ns,
                  image_count > 1 ? ht_min(pace->affordable_ns, within_budget_ns) : pace->affordable_ns);
}
