#include "profile/time_split.h"

static struct ht_time_split split(int64_t wall_ns, int64_t cpu_ns, int64_t native_ns) {
    return (struct ht_time_split){ht_minus(cpu_ns, native_ns), native_ns, ht_minus(wall_ns, cpu_ns)};
}

struct ht_time_split ht_time_split_of(const struct ht_capture *capture, const struct ht_selection *selection) {
    if (ht_view_lack(capture, HT_VIEW_CPU))
        return (struct ht_time_split){0};
    return split(ht_view_total(capture, selection, HT_VIEW_WALL).tally.ns,
                 ht_view_total(capture, selection, HT_VIEW_CPU).tally.ns,
                 ht_view_total(capture, selection, HT_VIEW_NATIVE_CPU).tally.ns);
}

struct ht_group_time *ht_group_times(const struct ht_group *groups, size_t count, const struct ht_selection *selection,
                                     const struct ht_stacks *stacks, enum ht_grouping by) {
    ht_auto_free struct ht_amount *cpu = ht_groups_in_view(groups, count, selection, HT_VIEW_CPU, stacks, by);
    ht_auto_free struct ht_amount *native = ht_groups_in_view(groups, count, selection, HT_VIEW_NATIVE_CPU, stacks, by);
    ht_auto_free struct ht_amount *peak = ht_groups_in_view(groups, count, selection, HT_VIEW_PEAK, stacks, by);
    struct ht_group_time *times = ht_new(struct ht_group_time, count);
    for (size_t i = 0; i < count; i++)
        times[i] = (struct ht_group_time){split(groups[i].amount.tally.ns, cpu[i].tally.ns, native[i].tally.ns),
                                          peak[i].tally.bytes};
    return times;
}
