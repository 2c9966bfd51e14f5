// Rewrites the timeline: see ht_timeline_thin and ht_timeline_renumber.
#include "capture/life_curves.h"
#include "capture/rss_scans.h"
#include "capture/tables.h"
#include "capture/timeline.h"

#define MOST_KEPT_MOMENTS ((size_t)8)

// A life of fewer buckets than this would lose its shape.
enum { LEAST_BUCKETS_IN_LIFE = 2 * HT_LIFE_PARTS };

struct buckets {
    int64_t length_ns;
    int64_t recent_ns, recent_length_ns; // Buckets after recent_ns have this length, unless it is 0.
    int64_t kept_ns[MOST_KEPT_MOMENTS];  // A bucket also ends at each of these.
    const uint32_t *fullest;             // For each image, its fullest RSS scan or 0.
};

static bool are_in_one_bucket(const struct buckets *buckets, int64_t earlier_ns, int64_t later_ns) {
    for (size_t i = 0; i < MOST_KEPT_MOMENTS; i++)
        if (buckets->kept_ns[i] && earlier_ns <= buckets->kept_ns[i] && later_ns > buckets->kept_ns[i])
            return false;
    if (buckets->recent_length_ns && later_ns > buckets->recent_ns)
        return earlier_ns > buckets->recent_ns && (earlier_ns - buckets->recent_ns) / buckets->recent_length_ns ==
                                                      (later_ns - buckets->recent_ns) / buckets->recent_length_ns;
    return earlier_ns / buckets->length_ns == later_ns / buckets->length_ns;
}

// `places` has, for each row, its index in `sums` plus 1.
static void add_changes(const struct ht_capture *capture, size_t tick, const uint32_t *row_ids, ht_changes *sums,
                        uint32_t *places) {
    for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);) {
        uint32_t row = row_ids ? row_ids[at.change.row] : at.change.row, *place = &places[row];
        if (!*place)
            *place = (uint32_t)ht_vector_push(sums, (struct ht_change){.row = row}) + 1;
        struct ht_change *sum = &sums->items[*place - 1];
        sum->live = ht_tally_plus(sum->live, at.change.live);
        sum->total = ht_tally_plus(sum->total, at.change.total);
    }
}

// Without `buckets` no ticks are merged, and without `row_ids` no rows.
static void rewrite_ticks(struct ht_capture *capture, const struct buckets *buckets, const uint32_t *row_ids) {
    ht_auto_free uint32_t *places = ht_new(uint32_t, capture->rows.count);
    ht_auto_vector ht_changes sums = {0};
    __typeof__(capture->ticks) ticks = {0}; // NOLINT(readability-redundant-parentheses): __typeof__ needs them.
    ht_buffer changes = {0};
    ht_vector_resize(&ticks, 1);
    ht_vector_resize(&changes, 0);
    struct ht_usage usage = {0};
    for (size_t tick = 1; tick < capture->ticks.count; tick++) {
        usage = ht_usage_merged(usage, capture->ticks.items[tick].usage);
        add_changes(capture, tick, row_ids, &sums, places);
        if (buckets && tick + 1 < capture->ticks.count &&
            are_in_one_bucket(buckets, usage.time_ns, capture->ticks.items[tick + 1].usage.time_ns))
            continue;
        ht_put_changes(&changes, &sums);
        ht_vector_push(&ticks, (struct ht_tick){usage, changes.count});
        ht_vector_each (sum, &sums)
            places[sum->row] = 0;
        sums.count = 0;
        usage = (struct ht_usage){0};
    }
    ht_vectors_free(&capture->ticks, &capture->changes);
    capture->ticks = ticks;
    capture->changes = changes;
}

// Drops each record that `gives_way` to the next one of its image that stays. Working backward keeps them in order.
static void thin_by_image(struct ht_capture *capture, enum ht_table table, const struct buckets *buckets,
                          bool gives_way(struct ht_capture *capture, const struct buckets *buckets, size_t earlier,
                                         size_t later)) {
    _Static_assert(!offsetof(struct ht_reading, image) && !offsetof(struct ht_rss_scan, image),
                   "the image comes first");
    ht_auto_free size_t *next_kept = ht_new(size_t, capture->images.count);
    struct ht_any_vector *records = ht_table_records(capture, table);
    size_t size = ht_tables[table].record_size, first_kept = records->count;
    for (size_t at = first_kept - 1; at; at--) {
        const uint32_t *record = ht_table_record(capture, table, at);
        size_t *later = &next_kept[*record];
        if (*later && gives_way(capture, buckets, at, *later))
            continue;
        *later = --first_kept;
        memmove(ht_table_record(capture, table, first_kept), record, size);
    }
    memmove(ht_table_record(capture, table, 1), ht_table_record(capture, table, first_kept),
            (records->count - first_kept) * size);
    records->count -= first_kept - 1;
}

// An image's last reading in a bucket takes in the earlier ones.
static bool merge_reading(struct ht_capture *capture, const struct buckets *buckets, size_t earlier, size_t later) {
    struct ht_reading *readings = capture->readings.items;
    if (!are_in_one_bucket(buckets, readings[earlier].usage.time_ns, readings[later].usage.time_ns))
        return false;
    readings[later].usage = ht_usage_merged(readings[earlier].usage, readings[later].usage);
    return true;
}

// An image keeps its fullest RSS scan, and its last in each bucket.
static bool is_rss_scan_outdated(struct ht_capture *capture, const struct buckets *buckets, size_t earlier,
                                 size_t later) {
    const struct ht_rss_scan *scans = capture->scans.items;
    return earlier != buckets->fullest[scans[earlier].image] &&
           are_in_one_bucket(buckets, scans[earlier].time_ns, scans[later].time_ns);
}

// Moves each step to the tick that has taken in its own.
static void thin_steps(struct ht_capture *capture) {
    struct ht_step *steps = capture->steps.items;
    size_t kept = 1, next = 1;
    for (size_t tick = 1; tick < capture->ticks.count; tick++) {
        int64_t time_ns = capture->ticks.items[tick].usage.time_ns;
        size_t first = next;
        while (next < capture->steps.count && (steps[next].time_ns <= time_ns || tick + 1 == capture->ticks.count))
            next++;
        kept += ht_sum_steps(steps + first, next - first, time_ns, steps + kept);
    }
    capture->steps.count = kept;
}

// The caller frees the result.
static uint32_t *fullest_rss_scans(const struct ht_capture *capture) {
    const struct ht_rss_scan *scans = capture->scans.items;
    uint32_t *fullest = ht_new(uint32_t, capture->images.count);
    for (uint32_t id = 1; id < capture->scans.count; id++)
        if (ht_rss_scan_fullness(&scans[id]) >= ht_rss_scan_fullness(&scans[fullest[scans[id].image]]))
            fullest[scans[id].image] = id;
    return fullest;
}

static void keep_fullest_moments(const struct ht_capture *capture, struct buckets *buckets) {
    int64_t bytes[MOST_KEPT_MOMENTS] = {INT64_MAX};
    buckets->kept_ns[0] = ht_fullest_rss_scan_ns(capture, NULL, 0, INT64_MAX);
    for (size_t image = 1; image < capture->images.count; image++) {
        const struct ht_rss_scan *scan = &capture->scans.items[buckets->fullest[image]];
        size_t least = 0;
        for (size_t i = 1; i < MOST_KEPT_MOMENTS; i++)
            least = bytes[i] < bytes[least] ? i : least;
        if (ht_rss_scan_fullness(scan) > bytes[least]) {
            bytes[least] = ht_rss_scan_fullness(scan);
            buckets->kept_ns[least] = scan->time_ns;
        }
    }
}

// Where short lives follow one another, a running process is likely to have one too. Returns the buckets that it took.
static size_t spare_young_processes(const struct ht_capture *capture, int64_t end_ns, size_t count,
                                    struct buckets *buckets) {
    bool has_short_lives = false;
    buckets->recent_ns = end_ns;
    ht_vector_each (image, &capture->images) {
        has_short_lives |= image->life_count != 0;
        if (image->process && !image->left_early && image->start_ns > 0 && image->start_ns < buckets->recent_ns &&
            (end_ns - image->start_ns) / LEAST_BUCKETS_IN_LIFE < buckets->length_ns)
            buckets->recent_ns = image->start_ns;
    }
    if (!has_short_lives || buckets->recent_ns == end_ns)
        return 0;
    buckets->recent_length_ns = (end_ns - buckets->recent_ns) / (int64_t)(count / 4) + 1;
    return count / 4;
}

static int64_t bucket_length_ns(int64_t end_ns, size_t count, bool is_on_grid) {
    int64_t length_ns = ht_max(end_ns, 0) / (int64_t)ht_max(count, 1) + 1, rounded_ns = 1;
    while (rounded_ns < length_ns && rounded_ns <= INT64_MAX / 2)
        rounded_ns *= 2;
    return is_on_grid ? ht_max(rounded_ns, length_ns) : length_ns;
}

void ht_timeline_thin(struct ht_capture *capture, size_t count, bool is_on_grid) {
    int64_t end_ns = ht_last_usage(capture).time_ns;
    ht_auto_free uint32_t *fullest = fullest_rss_scans(capture);
    struct buckets buckets = {bucket_length_ns(end_ns, count, is_on_grid), .fullest = fullest};
    ht_add_life_curves(capture, ht_min(buckets.length_ns, INT64_MAX / LEAST_BUCKETS_IN_LIFE) * LEAST_BUCKETS_IN_LIFE);
    // The fullest moments take their room from the others', and give way when next to nothing may be kept.
    if (count > 2 * MOST_KEPT_MOMENTS) {
        count -= spare_young_processes(capture, end_ns, count, &buckets);
        buckets.length_ns = bucket_length_ns(end_ns, count - MOST_KEPT_MOMENTS, is_on_grid);
        keep_fullest_moments(capture, &buckets);
    }
    rewrite_ticks(capture, &buckets, NULL);
    thin_by_image(capture, HT_TABLE_READINGS, &buckets, merge_reading);
    thin_steps(capture);
    thin_by_image(capture, HT_TABLE_RSS_SCANS, &buckets, is_rss_scan_outdated);
}

void ht_timeline_renumber(struct ht_capture *capture, const uint32_t *row_ids) {
    rewrite_ticks(capture, NULL, row_ids);
    thin_steps(capture);
}

static int by_time(const void *a, const void *b) {
    return ht_order(((const struct ht_step *)a)->time_ns, ((const struct ht_step *)b)->time_ns);
}

void ht_timeline_insert_steps(struct ht_capture *capture, const struct ht_step *steps, size_t count) {
    for (size_t i = 0; i < count; i++)
        ht_vector_push(&capture->steps, steps[i]);
    if (count)
        qsort(capture->steps.items + 1, capture->steps.count - 1, sizeof *steps, by_time);
}
