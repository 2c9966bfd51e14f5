// Judges each process's resident memory, less what the sites account for.
#include "profile/leaks/suspects.h"

// Resident memory creeps up by less than this while a healthy process warms up.
#define LEAST_BYTES (4.0 * HT_MIB)
#define LEAST_BYTES_IN_LIFE (2.0 * HT_MIB)

// A block takes more than was asked for: a header, and rounding.
#define ROUNDING 1.125
#define HEADER_BYTES 24

static bool has_risen(const struct ht_row_histories *by_work, uint32_t image) {
    uint32_t row = ht_resident_row(by_work->capture, image);
    const struct ht_life *life = &by_work->lives->items[image];
    return life->count && life->work_s > 0 &&
           ht_sketch_of(by_work, (struct ht_row_set){&row, 1}, HT_POINTS / 8).late_bytes >=
               LEAST_BYTES_IN_LIFE * (double)life->count;
}

// Of the lives in which resident memory rose, takes the longer ones into `rows`, and leaves all other lives out.
static struct ht_chosen_lives choose_lives(struct ht_row_histories *by_work, ht_ids *rows) {
    const struct ht_life *lives = by_work->lives->items;
    struct ht_chosen_lives chosen = {0};
    for (uint32_t image = 1; image < by_work->capture->images.count; image++)
        if (has_risen(by_work, image) && lives[image].work_s > lives[chosen.leader].work_s)
            chosen.leader = image;
    for (uint32_t image = 1; image < by_work->capture->images.count; image++) {
        bool is_chosen = has_risen(by_work, image) && lives[image].work_s >= 0.6 * lives[chosen.leader].work_s;
        by_work->extents[image].is_left_out = !is_chosen;
        if (is_chosen) {
            ht_vector_push(rows, ht_resident_row(by_work->capture, image));
            chosen.count += lives[image].count;
            chosen.work_s += (double)lives[image].count * lives[image].work_s;
        }
    }
    return chosen;
}

static void mark(bool *is_marked, struct ht_row_set set, bool value) {
    for (size_t i = 0; i < set.count; i++)
        is_marked[set.rows[i]] = value;
}

// A site explains its part whatever its verdict, unless that part is one of very many. The caller frees the vector.
static ht_ids explaining_rows(const struct ht_inquiry *inquiry, const ht_row_sets *groups, struct ht_row_set suppressed,
                              const ht_suspect_sites *suspects, uint32_t since_point, double rise) {
    const struct ht_capture *capture = inquiry->lives.capture;
    ht_auto_free bool *explains = ht_new(bool, capture->rows.count);
    mark(explains, suppressed, true);
    ht_vector_each (group, groups)
        mark(explains, *group,
             fabs(ht_sketch_of(&inquiry->histories[HT_AXIS_WORK], *group, since_point + 1).late_bytes) >= rise / 20);
    // Rows beside the heap move only at RSS scans, which may be too few to show that they grow.
    ht_vector_each (group, groups)
        for (size_t i = 0; i < group->count; i++)
            explains[group->rows[i]] &= capture->rows.items[group->rows[i]].total.bytes != 0;
    ht_vector_each (suspect, suspects)
        if (suspect->verdict != HT_UNSURE || suspect->is_replacement || suspect->is_echo)
            mark(explains, suspect->set, !suspect->is_replacement);
    ht_ids rows = {0};
    for (uint32_t row = 1; row < capture->rows.count; row++)
        if ((explains[row] || ht_is_import(inquiry, row)) && !ht_row_is_copy(capture, &capture->rows.items[row]))
            ht_vector_push(&rows, row);
    return rows;
}

static void take_away(const struct ht_row_histories *by_work, struct ht_site_history *resident, ht_ids *rows,
                      uint32_t since_point) {
    struct ht_row_set set = {rows->items, rows->count};
    struct ht_site_history heap;
    ht_site_history_of(by_work, set, &heap);
    // The blocks that were added are taken to be as large as those of the rows that rose.
    struct ht_sketch risen = ht_sketch_of(
        by_work,
        ht_row_set_where(row, set, ht_sketch_of(by_work, (struct ht_row_set){&row, 1}, since_point + 1).late_bytes > 0),
        0);
    double factor =
        ROUNDING + fmin(HEADER_BYTES * fmax(risen.last_blocks, 0) / fmax(risen.last_bytes, 1), HEADER_BYTES);
    for (size_t point = 0; point < HT_POINTS; point++) {
        resident->bytes[point] -= factor * heap.bytes[point];
        resident->variance[point] = heap.variance[point];
        resident->moved_variance[point] = heap.moved_variance[point];
    }
}

static struct ht_suspect_site judge(struct ht_inquiry *inquiry, const ht_row_sets *groups, struct ht_row_set suppressed,
                                    const ht_suspect_sites *suspects, ht_ids *rows) {
    struct ht_row_histories *by_work = &inquiry->histories[HT_AXIS_WORK];
    struct ht_chosen_lives chosen = choose_lives(by_work, rows);
    if (chosen.work_s < ht_seconds(HT_LEAST_JUDGED_NS))
        return (struct ht_suspect_site){0};
    struct ht_row_set set = {rows->items, rows->count};
    struct ht_site_history history;
    ht_site_history_of(by_work, set, &history);
    struct ht_trend whole = ht_trend_of(&history);
    if (whole.verdict != HT_GROWING)
        return (struct ht_suspect_site){0};
    double level = history.bytes[HT_LAST_POINT], rise = level - history.bytes[whole.since_point];
    ht_auto_vector ht_ids explaining = explaining_rows(inquiry, groups, suppressed, suspects, whole.since_point, rise);
    take_away(by_work, &history, &explaining, whole.since_point);
    struct ht_trend rest = ht_trend_of(&history);
    double rate = fmin(rest.bytes_per_point, whole.bytes_per_point), points = HT_LAST_POINT - rest.since_point;
    if (rest.verdict != HT_GROWING || rate < fmax(whole.bytes_per_point / 4, 3 * rest.error_per_point) || rise <= 0 ||
        rate * points < fmax(fmax(LEAST_BYTES, level / 100), LEAST_BYTES_IN_LIFE * (double)chosen.count))
        return (struct ht_suspect_site){0};
    double factor =
        ht_tree_bytes_per_second(by_work, set, whole.since_point) * (HT_LAST_POINT - whole.since_point) / rise;
    return (struct ht_suspect_site){set,
                                    HT_AXIS_WORK,
                                    HT_GROWING,
                                    chosen.leader,
                                    chosen.count,
                                    rest.since_point,
                                    fmin(rate * factor, 0x1p56),
                                    fmin(rest.error_per_point * factor, 0x1p56)};
}

struct ht_suspect_site ht_unexplained_growth(struct ht_inquiry *inquiry, const ht_row_sets *groups,
                                             struct ht_row_set suppressed, const ht_suspect_sites *suspects,
                                             ht_ids *rows) {
    struct ht_suspect_site suspect = judge(inquiry, groups, suppressed, suspects, rows);
    for (size_t image = 0; image < inquiry->lives.capture->images.count; image++)
        inquiry->histories[HT_AXIS_WORK].extents[image].is_left_out = false;
    ht_clear_loads(inquiry, &(ht_suspect_sites){&suspect, 1});
    return suspect.verdict == HT_GROWING ? suspect : (struct ht_suspect_site){0};
}

enum ht_part ht_growing_part(const struct ht_inquiry *inquiry, const struct ht_suspect_site *suspect, bool has_sites) {
    const struct ht_capture *capture = inquiry->lives.capture;
    int64_t since_ns = ht_time_of_point(&inquiry->histories[HT_AXIS_WORK], suspect->leader, suspect->since_point);
    const struct ht_rss_scan *first = NULL, *last = NULL;
    ht_vector_each (scan, &capture->scans) {
        if (scan->image == suspect->leader && scan->time_ns <= inquiry->lives.items[suspect->leader].to_ns) {
            first = !first || scan->time_ns <= since_ns ? scan : first;
            last = scan;
        }
    }
    enum ht_part most = HT_PART_REST;
    double most_bytes = 0;
    for (enum ht_part part = has_sites ? HT_PART_HEAP + 1 : HT_PART_HEAP; first && part < HT_PART_COUNT; part++) {
        double bytes = (double)last->parts[part] - (double)first->parts[part];
        if (part != HT_PART_FILES && part != HT_PART_PROFILER && bytes > most_bytes) {
            most = part;
            most_bytes = bytes;
        }
    }
    return most;
}
