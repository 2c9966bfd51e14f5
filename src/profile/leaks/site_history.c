#include "profile/leaks/site_history.h"

enum { CLOSING_POINTS = HT_POINTS / 10 };

static const struct ht_axis_range *extent_of(const struct ht_row_histories *histories, uint32_t row) {
    return &histories->extents[ht_image_of_row(histories->capture, row)];
}

struct ht_sketch ht_sketch_of(const struct ht_row_histories *histories, struct ht_row_set set, uint32_t late_point) {
    struct ht_sketch sketch = {0};
    uint64_t rises[HT_POINTS / 64] = {0};
    for (const uint32_t *row = set.rows; row < set.rows + set.count; row++) {
        if (extent_of(histories, *row)->is_left_out)
            continue;
        double end_point = extent_of(histories, *row)->last_point + 1;
        sketch.last_blocks += (double)histories->blocks[*row] / (double)HT_ONE_BLOCK;
        for (uint32_t id = histories->last_moves[*row]; id; id = histories->moves.items[id].earlier) {
            const struct ht_move *move = &histories->moves.items[id];
            sketch.last_bytes += (double)move->live_bytes;
            sketch.allocated_bytes += (double)move->allocated_bytes;
            double late_share = ((double)move->point + 1 - late_point) / (move->extra_points + 1);
            sketch.late_bytes += (double)move->live_bytes * fmin(fmax(late_share, 0), 1);
            sketch.mean_bytes += (double)move->live_bytes * (end_point - move->point) / (double)HT_POINTS;
            for (unsigned point = move->point - move->extra_points; move->live_bytes > 0 && point <= move->point;
                 point++)
                rises[point / 64] |= UINT64_C(1) << point % 64;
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
    const struct ht_capture *capture = histories->capture;
    const struct ht_row *record = &capture->rows.items[row < capture->rows.count ? row : 0];
    double per_byte = variance_per_byte(capture, record), held = 0;
    uint32_t last_point = extent_of(histories, row)->last_point;
    for (uint32_t id = histories->last_moves[row]; id; id = histories->moves.items[id].earlier) {
        const struct ht_move *move = &histories->moves.items[id];
        double share = 1.0 / (move->extra_points + 1);
        for (uint32_t point = move->point - move->extra_points; point <= move->point; point++)
            add_change(history, ht_min(point, last_point), share * (double)move->live_bytes,
                       share * (double)move->allocated_bytes, per_byte);
        held += (double)move->live_bytes;
    }
    if (!leaves && record->total.bytes && capture->images.items[record->image].has_end &&
        ht_minus(histories->lives->items[record->image].closing_ns, 1) <= histories->lives->to_ns)
        history->returned_bytes += fmax(held - (double)record->end.bytes, 0);
    if (leaves && last_point < HT_LAST_POINT)
        add_change(history, last_point + 1, -held, 0, per_byte);
    else
        history->last_blocks = ht_plus(history->last_blocks, histories->blocks[row]);
}

void ht_site_history_of(const struct ht_row_histories *histories, struct ht_row_set set,
                        struct ht_site_history *history) {
    uint32_t first = set.count ? HT_LAST_POINT : 0, last = 0, last_start = 0;
    for (const uint32_t *row = set.rows; row < set.rows + set.count; row++) {
        const struct ht_axis_range *extent = extent_of(histories, *row);
        first = ht_min(first, extent->first_point);
        last = ht_max(last, extent->last_point);
        last_start = ht_max(last_start, extent->first_point);
    }
    // Processes that were there for a small part of the run, and left before its end, came and went like a batch.
    bool was_passing = last - first < HT_POINTS / 2 && last + CLOSING_POINTS < HT_LAST_POINT;
    if (was_passing)
        last = HT_LAST_POINT;
    *history = (struct ht_site_history){.first_point = first, .point_count = last - first + 1};
    for (const uint32_t *row = set.rows; row < set.rows + set.count; row++) {
        uint32_t end = extent_of(histories, *row)->last_point;
        if (!extent_of(histories, *row)->is_left_out)
            add_row(histories, *row, end < last && (end + CLOSING_POINTS < last || end <= last_start + 1), history);
    }
    for (size_t point = 1; point < HT_POINTS; point++) {
        history->bytes[point] += history->bytes[point - 1];
        history->variance[point] += history->variance[point - 1];
        history->moved_bytes[point] += history->moved_bytes[point - 1];
        history->moved_variance[point] += history->moved_variance[point - 1];
    }
}
