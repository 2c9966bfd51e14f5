// Tells the stretches in which a process worked from those in which it was idle, by its CPU time and its allocations.
#include "capture/timeline.h"
#include "profile/leaks/lives.h"

enum { MOST_BINS = 256 };

// A bin is long enough to hold several beats of an idle event loop.
#define LEAST_BIN_S 0.25

// An idle process uses less than this share of the CPU time, and of the temporary bytes, that it uses at work.
#define IDLE_SHARE 0.2

static struct ht_effort *bins_of(const struct ht_lives *lives, const struct ht_life *life) {
    return lives->bins.items + life->first_bin;
}

static double bin_seconds(const struct ht_life *life) {
    return ht_life_seconds(life) / (double)life->bin_count;
}

// From 0 to `bin_count`.
static double position_of(const struct ht_life *life, int64_t time_ns) {
    return (double)life->bin_count *
           fmin(fmax(ht_share(ht_minus(time_ns, life->from_ns), life->to_ns - life->from_ns), 0), 1);
}

// Until ht_measure_work sums them up, entry `bin + 1` has what was done within the bin.
static void spread(struct ht_lives *lives, uint32_t image, size_t tick, struct ht_effort effort) {
    const struct ht_life *life = &lives->items[image];
    int64_t from_ns = ht_max(ht_tick_ns(lives->capture, tick - 1), lives->capture->images.items[image].start_ns);
    int64_t to_ns = ht_tick_ns(lives->capture, tick);
    double from = position_of(life, from_ns), to = position_of(life, to_ns);
    if (to <= from)
        return;
    double share_per_bin = bin_seconds(life) / ht_seconds(ht_minus(to_ns, from_ns));
    struct ht_effort *bins = bins_of(lives, life) + 1;
    for (size_t bin = (size_t)from; (double)bin < to; bin++)
        bins[bin] =
            ht_effort_plus(bins[bin], effort, share_per_bin * (fmin(to, (double)bin + 1) - fmax(from, (double)bin)));
}

static void read_cpu(struct ht_lives *lives) {
    const struct ht_capture *capture = lives->capture;
    ht_auto_free int64_t *used_ns = ht_new(int64_t, capture->processes.count);
    double best_share = 0;
    ht_vector_each (reading, &capture->readings) {
        int64_t *known_ns = &used_ns[capture->images.items[reading->image].process];
        size_t tick = ht_tick_until(capture, ht_minus(reading->usage.time_ns, 1)) + 1;
        if (reading->usage.cpu_ns <= *known_ns || tick >= capture->ticks.count)
            continue;
        int64_t cpu_ns = reading->usage.cpu_ns - *known_ns;
        *known_ns = reading->usage.cpu_ns;
        spread(lives, reading->image, tick, (struct ht_effort){.cpu_s = ht_seconds(cpu_ns)});
        int64_t span_ns = ht_minus(ht_tick_ns(capture, tick), ht_tick_ns(capture, tick - 1));
        best_share = fmax(best_share, ht_share(cpu_ns, ht_max(span_ns, HT_SECOND / 20)));
    }
    lives->flat_out_share = fmin(fmax(0.6 * best_share, 0.15), 0.6);
}

static void read_allocations(struct ht_lives *lives) {
    const struct ht_capture *capture = lives->capture;
    for (size_t tick = 1; tick < capture->ticks.count; tick++) {
        struct ht_effort sum = {0};
        uint32_t image = 0;
        for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);) {
            const struct ht_row *row = &capture->rows.items[at.change.row];
            if (row->image != image) {
                spread(lives, image, tick, sum);
                sum = (struct ht_effort){0};
                image = row->image;
            }
            if (ht_row_is_balancing(row) || ht_tick_ns(capture, tick) >= lives->items[image].closing_ns)
                continue;
            sum.allocated_bytes += (double)at.change.total.bytes;
            sum.kept_bytes += (double)at.change.live.bytes;
            sum.allocated_blocks += (double)at.change.total.blocks;
            sum.kept_blocks += (double)at.change.live.blocks;
        }
        spread(lives, image, tick, sum);
    }
}

// Some bins of one life.
struct stretch {
    struct ht_effort *bins;
    size_t count;
};

static struct ht_effort sum_of(struct stretch stretch) {
    struct ht_effort sum = {0};
    for (size_t at = 0; at < stretch.count; at++)
        sum = ht_effort_plus(sum, stretch.bins[at], 1);
    return sum;
}

static int busiest_first(const void *a, const void *b) {
    return ht_order(((const struct ht_effort *)b)->cpu_s, ((const struct ht_effort *)a)->cpu_s);
}

// What a second of work looks like: the level that the busiest bins keep up for long enough to be judged.
static struct ht_effort working_level(struct stretch stretch) {
    size_t count = ht_max(stretch.count / 32, 2);
    while (count < stretch.count && (double)count * stretch.bins->seconds < ht_seconds(HT_LEAST_JUDGED_NS))
        count++;
    if (count > stretch.count)
        return (struct ht_effort){0};
    struct ht_effort sorted[MOST_BINS];
    memcpy(sorted, stretch.bins, stretch.count * sizeof *sorted);
    qsort(sorted, stretch.count, sizeof *sorted, busiest_first);
    struct ht_effort usual = sum_of((struct stretch){sorted + count / 2, count - count / 2});
    return ht_effort_plus((struct ht_effort){0}, usual, 1 / usual.seconds);
}

// A cache's hits may cost little CPU time beside its misses, but the requests that they serve still allocate.
static bool allocates_as_at_work(struct stretch stretch, struct ht_effort level, double sample_bytes) {
    struct ht_effort sum = sum_of(stretch);
    return ht_temporary_bytes(sum) > fmax(2 * IDLE_SHARE * ht_temporary_bytes(level) * sum.seconds, 4 * sample_bytes);
}

// Pauses between requests are part of the work, or a slow trickle would seem to be a flood.
static void drop_idle(struct stretch life, struct ht_effort level, double sample_bytes) {
    double most_cpu_s = life.bins->seconds * fmin(IDLE_SHARE * level.cpu_s, fmax(0.03, level.cpu_s / 16));
    size_t first = 0, end = life.count;
    while (first < end && life.bins[first].cpu_s <= most_cpu_s)
        first++;
    while (end > first && life.bins[end - 1].cpu_s <= most_cpu_s)
        end--;
    for (size_t from = 0, to; from < life.count; from = to + 1) {
        for (to = from; to < life.count && life.bins[to].cpu_s <= most_cpu_s;)
            to++;
        struct stretch idle = {life.bins + from, to - from};
        double seconds = sum_of(idle).seconds, rest_s = (double)(life.count - to) * life.bins->seconds;
        // A moment of work after the last idle stretch is the shutdown.
        bool is_last = to == life.count || rest_s <= fmin(fmax(1, life.bins->seconds), seconds / 2);
        bool is_long = seconds >= 1 && idle.count >= (end - first) / 6;
        if (!(is_long || is_last || !from) || allocates_as_at_work(idle, level, sample_bytes))
            continue;
        for (to = is_last ? life.count : to; from < to; from++)
            life.bins[from].work_s = life.bins[from].work_cpu_s = 0;
    }
}

// Python's finalization collects garbage, and allocates next to nothing, for a moment before the heap falls.
static void drop_finalization(struct stretch life, struct ht_effort level) {
    size_t most = (size_t)(1 / life.bins->seconds);
    for (size_t at = life.count; at > life.count / 2 && most--; at--) {
        if (life.bins[at - 1].allocated_bytes > level.allocated_bytes * life.bins->seconds / 10)
            return;
        life.bins[at - 1].work_s = 0;
    }
}

static void weigh_bins(const struct ht_lives *lives, uint32_t image) {
    const struct ht_run *run = ht_capture_run(lives->capture);
    struct ht_life *life = &lives->items[image];
    struct stretch all = {bins_of(lives, life) + 1, life->bin_count}, start_up = {all.bins};
    for (size_t at = 0; at < all.count; at++) {
        all.bins[at].seconds = all.bins[at].work_s = bin_seconds(life);
        all.bins[at].work_cpu_s = all.bins[at].cpu_s;
    }
    const struct ht_image *record = &lives->capture->images.items[image];
    while (!record->earlier_bytes && life->from_ns == record->start_ns && start_up.count < all.count &&
           all.bins[start_up.count].cpu_s > lives->flat_out_share / 2 * bin_seconds(life))
        start_up.count++;
    life->start_up_ns =
        ht_plus(life->from_ns, ht_whole((double)start_up.count * bin_seconds(life) * (double)HT_SECOND));
    struct stretch later = {all.bins + start_up.count, all.count - start_up.count};
    struct ht_effort level = working_level(later), first = sum_of(start_up);
    // A long first stretch that next to nothing follows was the work itself.
    bool is_start_up = first.cpu_s < HT_LONGEST_START_UP_S || level.cpu_s > 0.01;
    level = is_start_up ? level : working_level(start_up);
    if (level.cpu_s <= 0)
        return;
    drop_idle(all, level, (double)run->sample_bytes);
    if (life->is_python && life->closing_ns != INT64_MAX)
        drop_finalization(all, level);
    double later_s = sum_of(later).work_s;
    for (size_t at = 0; is_start_up && later_s >= ht_seconds(HT_LEAST_JUDGED_NS) && at < start_up.count; at++)
        all.bins[at].work_s *= fmin(later_s / 8 / first.seconds, 1);
}

void ht_measure_work(struct ht_lives *lives) {
    size_t image_count = lives->capture->images.count, count = 0;
    for (struct ht_life *life = lives->items; life < lives->items + image_count; life++) {
        size_t most = (size_t)fmin(ht_life_seconds(life) / LEAST_BIN_S, MOST_BINS);
        life->bin_count = ht_max(ht_min(life->bin_count, most), 1);
        life->first_bin = count;
        count += life->bin_count + 1;
    }
    ht_vector_resize(&lives->bins, count);
    read_cpu(lives);
    read_allocations(lives);
    for (uint32_t image = 1; image < image_count; image++) {
        struct ht_life *life = &lives->items[image];
        weigh_bins(lives, image);
        struct ht_effort *bins = bins_of(lives, life);
        for (size_t at = 1; at <= life->bin_count; at++)
            bins[at] = ht_effort_plus(bins[at], bins[at - 1], 1);
        life->work_s = bins[life->bin_count].work_s;
    }
}

static struct ht_effort effort_until(const struct ht_lives *lives, const struct ht_life *life, int64_t time_ns) {
    double position = position_of(life, time_ns);
    size_t bin = ht_min((size_t)position, life->bin_count - 1);
    const struct ht_effort *edges = bins_of(lives, life) + bin;
    return ht_effort_plus(edges[0], ht_effort_plus(edges[1], edges[0], -1), position - (double)bin);
}

struct ht_effort ht_effort_between(const struct ht_lives *lives, const struct ht_life *life, int64_t from_ns,
                                   int64_t to_ns) {
    return ht_effort_plus(effort_until(lives, life, to_ns), effort_until(lives, life, from_ns), -1);
}

double ht_work_done_by(const struct ht_lives *lives, const struct ht_life *life, int64_t time_ns) {
    double whole_s = bins_of(lives, life)[life->bin_count].work_s;
    return whole_s > 0 ? effort_until(lives, life, time_ns).work_s / whole_s : 0;
}

int64_t ht_time_of_work(const struct ht_lives *lives, const struct ht_life *life, double share) {
    const struct ht_effort *edges = bins_of(lives, life);
    double work_s = share * edges[life->bin_count].work_s;
    size_t bin = ht_first_where(at, 0, life->bin_count - 1, edges[at + 1].work_s >= work_s);
    double within = (work_s - edges[bin].work_s) / fmax(edges[bin + 1].work_s - edges[bin].work_s, 1e-9);
    return ht_plus(life->from_ns, ht_whole(((double)bin + fmin(within, 1)) * bin_seconds(life) * (double)HT_SECOND));
}
