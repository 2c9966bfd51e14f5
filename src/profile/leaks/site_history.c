#include "profile/leaks/site_history.h"

#include "base/hash.h"
#include "capture/timeline.h"

enum { LAST_POINT = HT_POINTS - 1, CLOSING_POINTS = HT_POINTS / 10 };

// A process may spend this much of its life on freeing what it held before it reaches its recorded end.
#define CLOSING_SHARE 0.1

// The state of a search, backward through an image's readings, for the top of the fall with which it ended.
struct fall {
    double end_bytes, top_bytes;
    int64_t top_ns, later_ns;
    bool is_over;
};

// Python's finalization frees what the end still counts, and `main` frees its locals just before that.
static void follow_fall(struct fall *fall, const struct ht_image *image, struct ht_usage usage, struct ht_life *life) {
    double bytes = (double)usage.heap_bytes, tolerance = 0.01 * fall->top_bytes;
    double late_ns = (double)image->end_ns - CLOSING_SHARE * ((double)image->end_ns - (double)image->start_ns);
    bool is_closing = fall->top_bytes < fall->end_bytes || (double)fall->later_ns >= late_ns;
    if (fall->top_ns && (!is_closing || bytes < fall->top_bytes - tolerance)) {
        fall->is_over = true;
    } else if (!fall->top_ns || bytes > fall->top_bytes + tolerance) {
        life->closing_ns = fall->top_ns ? fall->later_ns : INT64_MAX;
        fall->top_bytes = bytes;
        fall->top_ns = usage.time_ns;
    }
    fall->later_ns = usage.time_ns;
}

static void find_closings(const struct ht_capture *capture, struct ht_life *lives) {
    ht_auto_free struct fall *falls = ht_new(struct fall, capture->images.count);
    ht_vector_each (row, &capture->rows)
        falls[row->image].end_bytes += (double)row->end.bytes;
    for (size_t image = 0; image < capture->images.count; image++)
        lives[image].closing_ns = INT64_MAX;
    for (size_t id = capture->readings.count - 1; id; id--) {
        const struct ht_reading *reading = &capture->readings.items[id];
        const struct ht_image *image = &capture->images.items[reading->image];
        if (image->end_ns && !falls[reading->image].is_over)
            follow_fall(&falls[reading->image], image, reading->usage, &lives[reading->image]);
    }
}

// The end of an image's life. The image's last tick may come after the time at which it exited.
static int64_t last_moment(const struct ht_image *image, const struct ht_life *life) {
    if (life->closing_ns != INT64_MAX)
        return ht_minus(life->closing_ns, 1);
    return image->end_ns && image->left_early ? image->end_ns : INT64_MAX;
}

static void choose_window(struct ht_row_histories *histories, const struct ht_selection *selection) {
    const struct ht_capture *capture = histories->capture;
    int64_t from_ns = INT64_MAX, to_ns = 0;
    for (uint32_t id = 1; id < capture->images.count; id++) {
        if (ht_selection_has_image(selection, capture, id)) {
            from_ns = ht_min(from_ns, capture->images.items[id].start_ns);
            to_ns = ht_max(to_ns, last_moment(&capture->images.items[id], &histories->lives[id]));
        }
    }
    to_ns = ht_min(to_ns, ht_tick_ns(capture, capture->ticks.count - 1));
    struct ht_time_window window = ht_selection_window(selection);
    from_ns = ht_max(from_ns, window.from_ns);
    to_ns = ht_min(to_ns, window.to_ns);
    if (ht_selection_is_moment(selection))
        to_ns = ht_min(to_ns, selection->at_ns);
    histories->to_ns = ht_max(to_ns, 0);
    histories->from_ns = ht_min(from_ns, histories->to_ns);
}

// The first point at or after a time. Points are a little out of step, so that no periodic program can keep time with
// them and seem to drift.
static uint32_t point_at(const struct ht_row_histories *histories, int64_t time_ns) {
    if (time_ns <= histories->from_ns)
        return 0;
    if (time_ns >= histories->to_ns)
        return LAST_POINT;
    double place = (double)LAST_POINT * ht_share(time_ns - histories->from_ns, histories->to_ns - histories->from_ns);
    uint32_t nearest = (uint32_t)lround(place);
    double offset = (double)(ht_hash_mix(nearest) >> 11) * 0x1p-53 - 0.5;
    return ht_max(ht_min(nearest + (place > nearest + offset), LAST_POINT), 1);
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

// At the count level the samples alone are a fair estimate, so the balancing rows are left out.
static bool counts_at(const struct ht_row_histories *histories, const bool *is_selected, uint32_t id, int64_t time_ns) {
    const struct ht_row *row = &histories->capture->rows.items[id];
    return time_ns <= histories->to_ns && time_ns < histories->lives[row->image].closing_ns && is_selected[id] &&
           !ht_row_is_balancing(row);
}

static void read_moves(struct ht_row_histories *histories, const struct ht_selection *selection) {
    const struct ht_capture *capture = histories->capture;
    ht_auto_free bool *is_selected = ht_selection_rows(selection, capture);
    for (size_t tick = 1; tick < capture->ticks.count; tick++) {
        int64_t time_ns = ht_tick_ns(capture, tick);
        uint32_t point = point_at(histories, time_ns);
        histories->tick_count += time_ns > histories->from_ns && time_ns <= histories->to_ns;
        for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);) {
            uint32_t row = at.change.row;
            if (!counts_at(histories, is_selected, row, time_ns))
                continue;
            add_move(histories, row, (struct ht_move){0, point, at.change.live.bytes, at.change.total.bytes});
            histories->blocks[row] = ht_plus(histories->blocks[row], at.change.live.blocks);
        }
    }
    if (selection->view != HT_VIEW_RESIDENT)
        return;
    ht_vector_each (step, &capture->steps)
        if (step->series == HT_SERIES_UNTOUCHED && counts_at(histories, is_selected, step->row, step->time_ns))
            add_move(histories, step->row,
                     (struct ht_move){0, point_at(histories, step->time_ns), ht_minus(0, step->change.bytes)});
}

void ht_row_histories_init(struct ht_row_histories *histories, const struct ht_capture *capture,
                           const struct ht_selection *selection) {
    *histories = (struct ht_row_histories){.capture = capture,
                                           .last_moves = ht_new(uint32_t, capture->rows.count),
                                           .blocks = ht_new(int64_t, capture->rows.count),
                                           .lives = ht_new(struct ht_life, capture->images.count)};
    ht_vector_resize(&histories->moves, 1);
    find_closings(capture, histories->lives);
    choose_window(histories, selection);
    for (size_t id = 0; id < capture->images.count; id++) {
        struct ht_life *life = &histories->lives[id];
        life->first_point = point_at(histories, capture->images.items[id].start_ns);
        life->last_point = point_at(histories, last_moment(&capture->images.items[id], life));
        life->last_point = ht_max(life->last_point, life->first_point);
    }
    read_moves(histories, selection);
}

void ht_row_histories_deinit(struct ht_row_histories *histories) {
    ht_vector_free(&histories->moves);
    free(histories->last_moves);
    free(histories->blocks);
    free(histories->lives);
}

static const struct ht_life *life_of(const struct ht_row_histories *histories, uint32_t row) {
    return &histories->lives[histories->capture->rows.items[row].image];
}

struct ht_sketch ht_sketch_of(const struct ht_row_histories *histories, struct ht_row_set set, uint32_t late_point) {
    struct ht_sketch sketch = {0};
    uint64_t rises[HT_POINTS / 64] = {0};
    for (const uint32_t *row = set.rows; row < set.rows + set.count; row++) {
        double end_point = life_of(histories, *row)->last_point + 1;
        for (uint32_t id = histories->last_moves[*row]; id; id = histories->moves.items[id].earlier) {
            const struct ht_move *move = &histories->moves.items[id];
            sketch.last_bytes += (double)move->live_bytes;
            sketch.late_bytes += move->point >= late_point ? (double)move->live_bytes : 0;
            sketch.mean_bytes += (double)move->live_bytes * (end_point - move->point) / (double)HT_POINTS;
            rises[move->point / 64] |= (uint64_t)(move->live_bytes > 0) << move->point % 64;
        }
    }
    for (size_t word = 0; word < HT_COUNT(rises); word++)
        sketch.rise_count += (unsigned)__builtin_popcountll(rises[word]);
    return sketch;
}

// What a sampled byte of the row adds to a variance. See docs/sampling.md.
static double variance_per_byte(const struct ht_capture *capture, const struct ht_row *row) {
    double sample_bytes = (double)ht_capture_run(capture)->sample_bytes;
    if (!ht_row_is_sampled(row) || sample_bytes <= 0 || row->total.bytes <= 0 || row->total.blocks <= 0)
        return 0;
    double block_bytes = HT_ONE_BLOCK * ht_share(row->total.bytes, row->total.blocks);
    return block_bytes / expm1(block_bytes / sample_bytes);
}

static void add_change(struct ht_site_history *history, size_t point, double live, double allocated, double per_byte) {
    double moved = fmax(2 * allocated - live, 0);
    history->bytes[point] += live;
    history->variance[point] += per_byte * live;
    history->moved_bytes[point] += moved;
    history->moved_variance[point] += per_byte * moved;
}

// Adds a row's changes, which ht_site_history_of then sums up.
static void add_row(const struct ht_row_histories *histories, uint32_t row, bool leaves,
                    struct ht_site_history *history) {
    double per_byte = variance_per_byte(histories->capture, &histories->capture->rows.items[row]), held = 0;
    uint32_t last_point = life_of(histories, row)->last_point;
    for (uint32_t id = histories->last_moves[row]; id; id = histories->moves.items[id].earlier) {
        const struct ht_move *move = &histories->moves.items[id];
        add_change(history, ht_min(move->point, last_point), (double)move->live_bytes, (double)move->allocated_bytes,
                   per_byte);
        held += (double)move->live_bytes;
    }
    const struct ht_row *record = &histories->capture->rows.items[row];
    if (!leaves && histories->capture->images.items[record->image].has_end &&
        ht_minus(life_of(histories, row)->closing_ns, 1) <= histories->to_ns)
        history->returned_bytes += fmax(held - (double)record->end.bytes, 0);
    if (leaves && last_point < LAST_POINT)
        add_change(history, last_point + 1, -held, 0, per_byte);
    else
        history->last_blocks = ht_plus(history->last_blocks, histories->blocks[row]);
}

void ht_site_history_of(const struct ht_row_histories *histories, struct ht_row_set set,
                        struct ht_site_history *history) {
    uint32_t first = set.count ? LAST_POINT : 0, last = 0, last_start = 0;
    for (const uint32_t *row = set.rows; row < set.rows + set.count; row++) {
        const struct ht_life *life = life_of(histories, *row);
        first = ht_min(first, life->first_point);
        last = ht_max(last, life->last_point);
        last_start = ht_max(last_start, life->first_point);
    }
    // Processes that were there for a small part of the run, and left before its end, came and went like a batch.
    bool was_passing = last - first < HT_POINTS / 2 && last + CLOSING_POINTS < LAST_POINT;
    if (was_passing)
        last = LAST_POINT;
    *history = (struct ht_site_history){.first_point = first, .point_count = last - first + 1};
    for (const uint32_t *row = set.rows; row < set.rows + set.count; row++) {
        uint32_t end = life_of(histories, *row)->last_point;
        add_row(histories, *row, end < last && (end + CLOSING_POINTS < last || end <= last_start + 1), history);
    }
    for (size_t point = 1; point < HT_POINTS; point++) {
        history->bytes[point] += history->bytes[point - 1];
        history->variance[point] += history->variance[point - 1];
        history->moved_bytes[point] += history->moved_bytes[point - 1];
        history->moved_variance[point] += history->moved_variance[point - 1];
    }
}
