#include "profile/activity.h"

#include "base/clock.h"
#include "capture/timeline.h"

enum { DESCRIBED_GROUPS = 256 };

static int64_t period_end_ns(const struct ht_capture *capture, const struct ht_selection *selection) {
    if (ht_selection_is_moment(selection))
        return selection->at_ns;
    int64_t process_end_ns = selection->pid ? ht_selection_process(selection, capture)->end_ns : 0;
    return ht_min(ht_selection_window(selection).to_ns, process_end_ns ? process_end_ns : INT64_MAX);
}

// The slope of a least-squares line is linear in the changes: one of 1 at the fraction x of a period of length T adds
// 6x(1 - x)/T. A tick's changes are taken as spread evenly since the tick before, so this is the mean of that.
static double slope_weight(double start, double end, double length_s) {
    return (3 * (start + end) - 2 * (start * start + start * end + end * end)) / length_s;
}

static void take_growth(struct ht_activity *activity, const struct ht_selection *selection, size_t first, size_t last) {
    const struct ht_capture *capture = activity->profile.capture;
    double length_ns = (double)ht_minus(activity->to_ns, activity->from_ns), start = 0;
    for (size_t tick = first + 1; tick <= last; tick++) {
        double end = (double)ht_minus(ht_tick_ns(capture, tick), activity->from_ns) / length_ns;
        double weight = slope_weight(start, end, length_ns / (double)HT_SECOND);
        enum ht_gauge half = start + end < 1 ? HT_GAUGE_EARLY : HT_GAUGE_LATE;
        for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);) {
            activity->rows[at.change.row].of[HT_GAUGE_GROWTH] += weight * (double)at.change.live.bytes;
            activity->rows[at.change.row].of[half] += (double)at.change.live.bytes;
        }
        start = end;
    }
    ht_auto_free bool *is_selected = ht_selection_rows(selection, capture);
    for (size_t id = 1; id < capture->rows.count; id++) {
        // The samples estimate the growth by themselves.
        if (!is_selected[id] || ht_row_is_balancing(&capture->rows.items[id]))
            activity->rows[id] = (struct ht_gauges){0};
    }
}

static void take_rate(struct ht_activity *activity, struct ht_selection selection, enum ht_view view,
                      enum ht_gauge gauge, int64_t unit_ns) {
    const struct ht_capture *capture = activity->profile.capture;
    if (ht_view_lack(capture, view))
        return;
    selection.has_window = true;
    selection.from_ns = activity->from_ns;
    selection.to_ns = activity->to_ns;
    HT_AUTO_PROFILE struct ht_profile profile;
    ht_profile_init(&profile, capture, &selection, view);
    double scale = (double)unit_ns / (double)ht_minus(activity->to_ns, activity->from_ns);
    for (size_t row = 1; row < capture->rows.count; row++)
        activity->rows[row].of[gauge] = scale * (double)profile.values[row].value;
}

void ht_activity_init(struct ht_activity *activity, const struct ht_capture *capture,
                      const struct ht_selection *selection, int64_t period_ns) {
    size_t last = ht_tick_until(capture, period_end_ns(capture, selection));
    int64_t earliest_ns = selection->pid ? ht_selection_process(selection, capture)->start_ns : 0;
    earliest_ns = ht_max(earliest_ns, ht_selection_window(selection).from_ns);
    int64_t wanted_ns = period_ns ? ht_max(ht_minus(ht_tick_ns(capture, last), period_ns), earliest_ns) : earliest_ns;
    size_t wanted = ht_tick_until(capture, wanted_ns), first = last ? ht_min(wanted, last - 1) : 0;
    *activity = (struct ht_activity){.rows = ht_new(struct ht_gauges, capture->rows.count),
                                     .from_ns = ht_tick_ns(capture, first),
                                     .to_ns = ht_tick_ns(capture, last)};
    ht_profile_init(&activity->profile, capture, selection, selection->view);
    if (ht_minus(activity->to_ns, activity->from_ns) > 0) {
        take_growth(activity, selection, first, last);
        take_rate(activity, *selection, HT_VIEW_ALLOCATED, HT_GAUGE_ALLOCATION, HT_SECOND);
        take_rate(activity, *selection, HT_VIEW_CPU, HT_GAUGE_CPU, 1);
    }
    for (size_t row = 1; row < capture->rows.count; row++) {
        activity->rows[row].of[HT_GAUGE_VALUE] = (double)activity->profile.values[row].value;
        activity->rows[row].of[HT_GAUGE_BLOCKS] = (double)activity->profile.values[row].count / HT_ONE_BLOCK;
        ht_gauges_add(&activity->total, &activity->rows[row]);
    }
}

void ht_activity_deinit(struct ht_activity *activity) {
    ht_profile_deinit(&activity->profile);
    free(activity->rows);
}

ht_active_groups ht_active_groups_of(const struct ht_activity *activity, const struct ht_stacks *stacks,
                                     enum ht_grouping by) {
    HT_AUTO_GROUPER struct ht_grouper grouper;
    ht_grouper_init(&grouper, stacks, by);
    ht_active_groups groups = {0};
    ht_vector_resize(&groups, 0);
    for (size_t row = 1; row < activity->profile.capture->rows.count; row++) {
        if (ht_gauges_are_zero(&activity->rows[row]))
            continue;
        uint32_t leader = ht_leader_of_row(&grouper, row);
        if (!grouper.groups[leader])
            grouper.groups[leader] = (uint32_t)ht_vector_push(&groups, (struct ht_active_group){leader}) + 1;
        ht_gauges_add(&groups.items[grouper.groups[leader] - 1].gauges, &activity->rows[row]);
    }
    ht_auto_vector ht_groups largest = ht_groups_of(&activity->profile, stacks, by, DESCRIBED_GROUPS);
    for (size_t i = 0; i < ht_min(largest.count, (size_t)DESCRIBED_GROUPS) && largest.items[i].amount.tally.value;
         i++) {
        uint32_t number = grouper.groups[ht_leader_of_member(&grouper, largest.items[i].member)];
        groups.items[number - 1].main_place = largest.items[i].main_place;
    }
    return groups;
}
