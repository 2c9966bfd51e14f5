#include "profile/leaks/suspects.h"

#include "profile/leaks/finder.h"

#define LONGEST_IMPORT_S 60

void ht_inquiry_begin(struct ht_inquiry *inquiry, const struct ht_selection *selection) {
    for (enum ht_axis axis = HT_AXIS_TIME; axis < HT_AXIS_COUNT; axis++)
        ht_row_histories_init(&inquiry->histories[axis], &inquiry->lives, selection, axis);
    inquiry->paths = ht_call_paths_of(inquiry->stacks);
    inquiry->is_marked = ht_new(bool, inquiry->lives.capture->rows.count);
    inquiry->is_echo = ht_new(bool, inquiry->lives.capture->rows.count);
}

void ht_inquiry_end(struct ht_inquiry *inquiry) {
    for (enum ht_axis axis = HT_AXIS_TIME; axis < HT_AXIS_COUNT; axis++)
        ht_row_histories_deinit(&inquiry->histories[axis]);
    free(inquiry->paths);
    free(inquiry->is_marked);
    free(inquiry->is_echo);
}

bool ht_is_import(const struct ht_inquiry *inquiry, uint32_t row) {
    const struct ht_row *record = &inquiry->lives.capture->rows.items[row];
    const struct ht_life *life = &inquiry->lives.items[record->image];
    return inquiry->paths[record->node].is_importing && (!life->count || life->work_s < LONGEST_IMPORT_S);
}

// Looks for growing rows in a set. With `is_whole`, it asks instead whether the set as a whole is unsure.
static struct ht_suspect_site judge_on(const struct ht_inquiry *inquiry, enum ht_axis axis, struct ht_row_set set,
                                       struct ht_chosen_lives chosen, bool is_whole) {
    const struct ht_row_histories *histories = &inquiry->histories[axis];
    if (!is_whole)
        set = ht_may_be_growing(ht_sketch_of(histories, set, 0))
                  ? ht_growing_rows(&(struct ht_leak_finder){histories, inquiry->paths, inquiry->is_marked}, set)
                  : (struct ht_row_set){0};
    if (!set.count)
        return (struct ht_suspect_site){0};
    struct ht_site_history history;
    ht_site_history_of(histories, set, &history);
    struct ht_trend trend = ht_trend_of(&history);
    if (trend.verdict != (is_whole ? HT_UNSURE : HT_GROWING))
        return (struct ht_suspect_site){0};
    // On the axis of work these are for one life, until ht_suspect_in scales them to the tree.
    double points_per_second =
        axis == HT_AXIS_TIME ? ht_per_second(&inquiry->lives, 1) : (double)HT_LAST_POINT / chosen.work_s;
    return (struct ht_suspect_site){set,
                                    axis,
                                    trend.verdict,
                                    chosen.leader,
                                    chosen.count,
                                    trend.since_point,
                                    fmin(trend.bytes_per_point * points_per_second, 0x1p56),
                                    fmin(trend.error_per_point * points_per_second, 0x1p56)};
}

// Each process may hold a steady amount, and still there are ever more of them.
static bool is_gaining_processes(const struct ht_row_histories *by_time, struct ht_row_set set) {
    ht_auto_map struct ht_map seen = {0};
    int64_t gained = 0;
    for (size_t i = 0; i < set.count; i++) {
        uint32_t image = by_time->capture->rows.items[set.rows[i]].image;
        struct ht_axis_range extent = by_time->extents[image];
        if (!(*ht_map_insert(&seen, image))++)
            gained += (extent.last_point >= HT_POINTS * 7 / 8) -
                      (extent.first_point <= HT_POINTS / 2 && extent.last_point >= HT_POINTS / 2);
    }
    return gained > 1;
}

struct ht_suspect_site ht_suspect_in(struct ht_inquiry *inquiry, struct ht_row_set group) {
    const struct ht_lives *lives = &inquiry->lives;
    struct ht_row_histories *by_work = &inquiry->histories[HT_AXIS_WORK], *by_time = &inquiry->histories[HT_AXIS_TIME];
    struct ht_row_set set = ht_row_set_where(row, group, !ht_is_import(inquiry, row));
    if (ht_sketch_of(by_work, set, 0).last_bytes < 1 && ht_sketch_of(by_time, set, 0).last_bytes < 1)
        return (struct ht_suspect_site){0};
    struct ht_chosen_lives chosen = ht_choose_lives(by_work, set);
    // For one process that worked all the time, the two axes are the same.
    bool uses_work =
        chosen.work_s >= ht_seconds(HT_LEAST_JUDGED_NS) &&
        (chosen.count > 1 || chosen.has_left_out || chosen.work_s < 0.94 * ht_seconds(lives->to_ns - lives->from_ns));
    struct ht_suspect_site suspect = {0};
    if (uses_work)
        suspect = judge_on(inquiry, HT_AXIS_WORK, set, chosen, false);
    // Light traffic may have passed for idleness beside something heavier.
    if (!suspect.set.count && (!uses_work || !chosen.has_left_out || is_gaining_processes(by_time, set)))
        suspect = judge_on(inquiry, HT_AXIS_TIME, set, chosen, false);
    if (!suspect.set.count && set.count == group.count)
        suspect = judge_on(inquiry, uses_work ? HT_AXIS_WORK : HT_AXIS_TIME, set, chosen, true);
    double chosen_rate = 0;
    if (suspect.axis == HT_AXIS_WORK)
        chosen_rate = ht_sketch_of(by_work, suspect.set, suspect.since_point + 1).late_bytes / chosen.work_s *
                      (double)HT_LAST_POINT / (HT_LAST_POINT - suspect.since_point);
    ht_restore_lives(by_work, set);
    if (chosen_rate > 0) {
        double factor = fmax(ht_tree_bytes_per_second(by_work, suspect.set, suspect.since_point) / chosen_rate, 0.5);
        suspect.bytes_per_second = fmin(suspect.bytes_per_second * factor, 0x1p56);
        suspect.bytes_per_second_error = fmin(suspect.bytes_per_second_error * factor, 0x1p56);
    }
    if (suspect.set.count && suspect.set.count < set.count) {
        chosen = ht_choose_lives(by_work, suspect.set);
        ht_restore_lives(by_work, suspect.set);
        suspect.leader = chosen.leader;
        suspect.life_count = chosen.count;
    }
    // Single steps, at another age in each life, add up to a slope too.
    if (suspect.axis == HT_AXIS_WORK && suspect.verdict == HT_GROWING && chosen.count > 1 &&
        !ht_count_workers(by_work, suspect.set).growing_count)
        suspect.verdict = HT_UNSURE;
    return suspect;
}
