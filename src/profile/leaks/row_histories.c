// Reads the timeline, the life curves and the resident memory onto an axis.
#include "base/hash.h"
#include "capture/timeline.h"
#include "profile/leaks/site_history.h"

// The first point at or after a share of the axis. Points are a little out of step, so that no periodic program can
// keep time with them and seem to drift.
static uint16_t point_at_share(double share) {
    if (share <= 0 || share >= 1)
        return share <= 0 ? 0 : HT_LAST_POINT;
    double place = (double)HT_LAST_POINT * share;
    uint32_t nearest = (uint32_t)lround(place);
    double offset = (double)(ht_hash_mix(nearest) >> 11) * 0x1p-53 - 0.5;
    return (uint16_t)ht_max(ht_min(nearest + (place > nearest + offset), HT_LAST_POINT), 1);
}

static uint16_t point_at(const struct ht_row_histories *histories, uint32_t image, int64_t time_ns) {
    const struct ht_lives *lives = histories->lives;
    return point_at_share(histories->axis == HT_AXIS_WORK
                              ? ht_work_done_by(lives, &lives->items[image], time_ns)
                              : ht_share(ht_minus(time_ns, lives->from_ns), lives->to_ns - lives->from_ns));
}

int64_t ht_time_of_point(const struct ht_row_histories *histories, uint32_t image, double point) {
    const struct ht_lives *lives = histories->lives;
    double share = point / (double)HT_LAST_POINT;
    return histories->axis == HT_AXIS_WORK
               ? ht_time_of_work(lives, &lives->items[image], share)
               : ht_plus(lives->from_ns, ht_whole(share * (double)(lives->to_ns - lives->from_ns)));
}

static void add_move(struct ht_row_histories *histories, uint32_t row, struct ht_move move) {
    uint32_t *last = &histories->last_moves[row];
    struct ht_move *same = &histories->moves.items[*last];
    if (*last && same->point == move.point) {
        same->live_bytes = ht_plus(same->live_bytes, move.live_bytes);
        same->allocated_bytes = ht_plus(same->allocated_bytes, move.allocated_bytes);
    } else {
        move.earlier = *last;
        *last = (uint32_t)ht_vector_push(&histories->moves, move);
    }
}

static bool reads_ticks_at(const struct ht_row_histories *histories, uint32_t image, int64_t time_ns) {
    const struct ht_life *life = &histories->lives->items[image];
    return time_ns <= histories->lives->to_ns && time_ns < life->closing_ns &&
           (histories->axis == HT_AXIS_TIME || (life->count && !life->curve_points));
}

static void read_ticks(struct ht_row_histories *histories, const bool *is_selected) {
    const struct ht_capture *capture = histories->capture;
    for (size_t tick = 1; tick < capture->ticks.count; tick++) {
        int64_t time_ns = ht_tick_ns(capture, tick);
        uint32_t placed_image = 0;
        uint16_t point = 0;
        for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);) {
            uint32_t row = at.change.row, image = capture->rows.items[row].image;
            if (!is_selected[row] || !reads_ticks_at(histories, image, time_ns))
                continue;
            point = image == placed_image ? point : point_at(histories, image, time_ns);
            placed_image = image;
            add_move(histories, row, (struct ht_move){0, point, 0, at.change.live.bytes, at.change.total.bytes});
            histories->blocks[row] = ht_plus(histories->blocks[row], at.change.live.blocks);
        }
    }
}

static void read_steps(struct ht_row_histories *histories, const bool *is_selected, bool takes_untouched_away) {
    ht_vector_each (step, &histories->capture->steps) {
        uint32_t image = histories->capture->rows.items[step->row].image;
        bool is_beside_heap = step->series == HT_SERIES_BESIDE_HEAP;
        if (!(is_beside_heap || (step->series == HT_SERIES_UNTOUCHED && takes_untouched_away)) ||
            !is_selected[step->row] || !reads_ticks_at(histories, image, step->time_ns) ||
            step->time_ns > histories->lives->items[image].to_ns)
            continue;
        struct ht_tally change =
            is_beside_heap ? step->change : (struct ht_tally){.bytes = ht_minus(0, step->change.bytes)};
        add_move(histories, step->row,
                 (struct ht_move){0, point_at(histories, image, step->time_ns), 0, change.bytes,
                                  is_beside_heap ? ht_max(change.bytes, 0) : 0});
        histories->blocks[step->row] = ht_plus(histories->blocks[step->row], change.blocks);
    }
}

// The kernel can drop the pages of files, and heaptide's own are not the program's. Untouched heap is added where the
// rows have it too, so that the two can be compared.
static int64_t correction_of(const struct ht_rss_scan *scan, bool adds_untouched) {
    return ht_minus(adds_untouched ? scan->untouched_bytes : 0,
                    ht_plus(scan->parts[HT_PART_FILES], scan->parts[HT_PART_PROFILER]));
}

static void read_resident(struct ht_row_histories *histories, const struct ht_selection *selection) {
    const struct ht_capture *capture = histories->capture;
    ht_auto_free struct {
        size_t scan;
        int64_t bytes;
    } *known = ht_allocate_zeroed(capture->images.count, sizeof *known);
    for (size_t id = capture->scans.count - 1; id; id--)
        known[capture->scans.items[id].image].scan = id;
    size_t next_scan = 1;
    ht_vector_each (reading, &capture->readings) {
        uint32_t image = reading->image;
        int64_t time_ns = reading->usage.time_ns;
        for (; next_scan < capture->scans.count && capture->scans.items[next_scan].time_ns <= time_ns; next_scan++)
            known[capture->scans.items[next_scan].image].scan = next_scan;
        if (reading->usage.resident_bytes <= 0 || !ht_selection_has_image(selection, capture, image) ||
            !reads_ticks_at(histories, image, time_ns))
            continue;
        int64_t correction =
            correction_of(&capture->scans.items[known[image].scan], selection->view != HT_VIEW_RESIDENT);
        int64_t bytes = ht_max(ht_plus(reading->usage.resident_bytes, correction), 0);
        add_move(histories, ht_resident_row(capture, image),
                 (struct ht_move){0, point_at(histories, image, time_ns), 0, bytes - known[image].bytes});
        known[image].bytes = bytes;
    }
}

static void read_curve(struct ht_row_histories *histories, const struct ht_life_curve *curve) {
    const struct ht_capture *capture = histories->capture;
    const struct ht_row *record = &capture->rows.items[curve->row];
    uint32_t row = curve->row ? curve->row : ht_resident_row(capture, curve->image);
    uint32_t count = histories->lives->items[curve->image].curve_points, before = 0;
    for (uint32_t at = 0; at < count; at++) {
        uint32_t point = (2 * at + 1) * HT_LAST_POINT / (2 * count - 1);
        int64_t bytes = ht_minus(curve->bytes[at], at ? curve->bytes[at - 1] : 0);
        // A process has its first part for starting, so what it holds by then came at once.
        add_move(histories, row,
                 (struct ht_move){0, (uint16_t)(at ? point : 1), (uint16_t)(at ? point - before - 1 : 0), bytes,
                                  ht_max(bytes, record->total.bytes / HT_LIFE_PARTS)});
        before = point;
    }
    histories->blocks[row] =
        ht_whole((double)record->total.blocks * ht_share(curve->bytes[count - 1], record->total.bytes));
}

void ht_row_histories_init(struct ht_row_histories *histories, const struct ht_lives *lives,
                           const struct ht_selection *selection, enum ht_axis axis) {
    const struct ht_capture *capture = lives->capture;
    size_t row_count = capture->rows.count + capture->images.count;
    *histories = (struct ht_row_histories){capture,
                                           lives,
                                           axis,
                                           .last_moves = ht_new(uint32_t, row_count),
                                           .blocks = ht_new(int64_t, row_count),
                                           .extents = ht_new(struct ht_axis_range, capture->images.count)};
    ht_vector_resize(&histories->moves, 1);
    for (uint32_t id = 0; id < capture->images.count; id++)
        histories->extents[id] = axis == HT_AXIS_WORK
                                     ? (struct ht_axis_range){0, HT_LAST_POINT}
                                     : (struct ht_axis_range){point_at(histories, id, lives->items[id].from_ns),
                                                              point_at(histories, id, lives->items[id].to_ns)};
    // At the count level the samples alone are a fair estimate, so the balancing rows are left out.
    ht_auto_free bool *is_selected = ht_selection_rows(selection, capture);
    for (size_t row = 0; row < capture->rows.count; row++)
        is_selected[row] &= !ht_row_is_balancing(&capture->rows.items[row]);
    read_ticks(histories, is_selected);
    read_steps(histories, is_selected, selection->view == HT_VIEW_RESIDENT);
    if (!ht_selection_is_partial(selection))
        read_resident(histories, selection);
    ht_vector_each (curve, &capture->life_curves)
        if (axis == HT_AXIS_WORK && lives->items[curve->image].curve_points &&
            (curve->row ? is_selected[curve->row] : !ht_selection_is_partial(selection)))
            read_curve(histories, curve);
}

void ht_row_histories_deinit(struct ht_row_histories *histories) {
    ht_vector_free(&histories->moves);
    free(histories->last_moves);
    free(histories->blocks);
    free(histories->extents);
}
