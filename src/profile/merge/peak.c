// The peak of the whole, as a recorder finds a tree's: the largest of the sums at each tick, and of each source's or
// image's own peak plus the others at their nearest ticks.
#include "base/clock.h"
#include "base/units.h"
#include "capture/timeline.h"
#include "profile/merge/merger.h"
#include "profile/profile.h"

struct moment {
    int64_t bytes, time_ns;
    const struct ht_merge_source *leader; // The one that was at a peak, or NULL at a tick.
    uint32_t image;                       // The leader's, if the peak was only that image's.
};

// The last tick at or before a time. 0 if there is none, or if the source had ended.
static size_t latest_tick(const struct ht_merge_source *source, int64_t time_ns) {
    return time_ns <= source->end_ns ? ht_tick_until(&source->capture, time_ns) : 0;
}

// The last tick is not taken early for a fall, since it is read after the program has freed all on its way out.
static size_t nearest_tick(const struct ht_merge_source *source, int64_t time_ns) {
    size_t tick = latest_tick(source, time_ns), count = source->capture.ticks.count;
    if (time_ns < source->start_ns || time_ns > source->end_ns || tick + 1 == count)
        return tick;
    struct ht_usage before = source->capture.ticks.items[tick].usage,
                    after = source->capture.ticks.items[tick + 1].usage;
    bool is_way_out = tick + 2 == count && after.heap_bytes < before.heap_bytes;
    return tick + (after.time_ns - time_ns < time_ns - before.time_ns && !is_way_out);
}

static size_t tick_at(const struct ht_merge_source *source, const struct moment *moment) {
    return moment->leader ? nearest_tick(source, moment->time_ns) : latest_tick(source, moment->time_ns);
}

// `moment.bytes` is the leader's part.
static void consider(const struct ht_merger *merger, struct moment moment, struct moment *best) {
    ht_vector_each (source, &merger->sources)
        if (source != moment.leader)
            moment.bytes =
                ht_plus(moment.bytes, source->capture.ticks.items[tick_at(source, &moment)].usage.heap_bytes);
    if (moment.bytes > best->bytes)
        *best = moment;
}

static void consider_images(const struct ht_merger *merger, const struct ht_merge_source *source, int64_t sum_of_peaks,
                            struct moment *best) {
    const struct ht_capture *capture = &source->capture;
    ht_auto_free struct {
        struct ht_usage whole;
        int64_t own_bytes;
    } *nearest = ht_allocate_zeroed(capture->images.count, sizeof *nearest);
    for (size_t id = 1; id < capture->images.count; id++)
        nearest[id].whole = capture->ticks.items[nearest_tick(source, capture->images.items[id].peak_ns)].usage;
    ht_vector_each (reading, &capture->readings)
        if (reading->usage.time_ns <= nearest[reading->image].whole.time_ns)
            nearest[reading->image].own_bytes = reading->usage.heap_bytes;
    int64_t peak_bytes = ht_capture_run(capture)->peak_bytes;
    for (uint32_t id = 1; id < capture->images.count; id++) {
        const struct ht_image *image = &capture->images.items[id];
        int64_t bytes = ht_plus(image->peak_bytes, ht_minus(nearest[id].whole.heap_bytes, nearest[id].own_bytes));
        if (capture->processes.items[image->process].folded_count)
            continue;
        // The source's recorder had finer ticks, and knew better than any sum above its peak.
        if (bytes <= peak_bytes && ht_plus(bytes, ht_minus(sum_of_peaks, peak_bytes)) > best->bytes)
            consider(merger, (struct moment){bytes, image->peak_ns, source, id}, best);
    }
}

static struct moment fullest_moment(const struct ht_merger *merger) {
    struct moment best = {INT64_MIN};
    int64_t sum_of_peaks = 0;
    ht_vector_each (source, &merger->sources) {
        const struct ht_run *run = ht_capture_run(&source->capture);
        sum_of_peaks = ht_plus(sum_of_peaks, run->peak_bytes);
        consider(merger, (struct moment){run->peak_bytes, run->peak_ns, source}, &best);
    }
    ht_vector_each (tick, &merger->merged->ticks)
        if (ht_min(tick->usage.heap_bytes, sum_of_peaks) > best.bytes)
            best = (struct moment){tick->usage.heap_bytes, tick->usage.time_ns};
    ht_vector_each (source, &merger->sources)
        consider_images(merger, source, sum_of_peaks, &best);
    return best;
}

static void take_shares(struct ht_capture *merged, const struct ht_merge_source *source, const struct moment *moment) {
    const struct ht_capture *capture = &source->capture;
    bool leads = source == moment->leader;
    if (leads && !moment->image)
        return;
    ht_auto_free struct ht_tally *live = ht_new(struct ht_tally, capture->rows.count);
    for (size_t tick = 1, last = tick_at(source, moment); tick <= last; tick++)
        for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);)
            live[at.change.row] = ht_tally_plus(live[at.change.row], at.change.live);
    for (size_t id = 1; id < capture->rows.count; id++) {
        const struct ht_row *row = &capture->rows.items[id];
        merged->rows.items[source->ids[HT_TABLE_ROWS][id]].tree_peak =
            leads && row->image == moment->image ? row->peak : live[id];
    }
}

// Makes the timeline agree with the peak. Returns the greatest high, which may have had no stacks to show for it.
static int64_t level_highs(struct ht_capture *merged) {
    const struct ht_run *run = ht_capture_run(merged);
    int64_t greatest = 0;
    bool has_peaked = false;
    for (size_t id = 1; id < merged->ticks.count; id++) {
        struct ht_usage *usage = &merged->ticks.items[id].usage;
        greatest = ht_max(greatest, usage->heap_high_bytes);
        if (usage->heap_high_bytes > run->peak_bytes || (!has_peaked && usage->time_ns >= run->peak_ns))
            usage->heap_high_bytes = ht_max(run->peak_bytes, usage->heap_bytes);
        has_peaked = usage->time_ns >= run->peak_ns;
    }
    return greatest;
}

void ht_merge_peak(struct ht_merger *merger) {
    struct ht_capture *merged = merger->merged;
    struct ht_run *run = ht_capture_run(merged);
    struct moment moment = fullest_moment(merger);
    ht_vector_each (source, &merger->sources)
        take_shares(merged, source, &moment);
    run->peak_ns = moment.time_ns;
    ht_vector_each (row, &merged->rows)
        run->peak_bytes = ht_plus(run->peak_bytes, row->tree_peak.bytes);
    int64_t greatest = level_highs(merged);
    if (greatest - greatest / 10 > run->peak_bytes)
        ht_merge_warn(merger, "between two ticks the merged heap may have reached %s; --interval keeps more of them",
                      ht_size_label(greatest).text);
}

// The ranks of a job never end at one instant, and yet its end is all of theirs. So the end of the whole is the sum of
// those that ended together.

#define LEAST_SLACK_NS (2 * HT_SECOND)
#define SLACK_SHARE 0.05
// Ranks that grow until they end come to a little more than the peak. Much more, and they never held it at once.
#define MOST_OF_PEAK 1.1

struct ending {
    const struct ht_merge_source *source;
    double bytes;
};

static int latest_first(const void *a, const void *b) {
    const struct ht_merge_source *first = ((const struct ending *)a)->source;
    const struct ht_merge_source *second = ((const struct ending *)b)->source;
    return ht_order(second->end_ns, first->end_ns) ?: ht_order(first, second);
}

static struct ending ending_of(const struct ht_merge_source *source) {
    return (struct ending){source,
                           (double)ht_view_total(&source->capture, &(struct ht_selection){0}, HT_VIEW_END).tally.bytes};
}

// The steps of an image that leaves early come back to 0, as the recorder would have made them.
static void take_back_beside_heap(struct ht_capture *merged) {
    ht_auto_free struct ht_tally *sums = ht_new(struct ht_tally, merged->rows.count);
    ht_vector_each (step, &merged->steps)
        if (step->series == HT_SERIES_BESIDE_HEAP)
            sums[step->row] = ht_tally_minus(sums[step->row], step->change);
    ht_auto_vector HT_VECTOR(struct ht_step) steps = {0};
    for (uint32_t row = 1; row < merged->rows.count; row++) {
        const struct ht_image *image = &merged->images.items[merged->rows.items[row].image];
        if (!image->left_early || ht_tally_is_zero(sums[row]))
            continue;
        size_t tick = ht_tick_until(merged, image->end_ns) + 1;
        if (tick < merged->ticks.count)
            ht_vector_push(&steps, (struct ht_step){ht_tick_ns(merged, tick), HT_SERIES_BESIDE_HEAP, row, sums[row]});
    }
    ht_timeline_insert_steps(merged, steps.items, steps.count);
}

void ht_merge_end(struct ht_merger *merger) {
    struct ht_capture *merged = merger->merged;
    ht_auto_vector HT_VECTOR(struct ending) endings = {0};
    ht_vector_each (source, &merger->sources)
        ht_vector_push(&endings, ending_of(source));
    ht_vector_sort(&endings, latest_first);
    const struct ht_merge_source *last = NULL;
    double bytes = 0;
    size_t early = 0;
    ht_vector_each (ending, &endings) {
        const struct ht_merge_source *source = ending->source;
        last = last ? last : source;
        int64_t slack_ns = ht_max(LEAST_SLACK_NS, (int64_t)(SLACK_SHARE * (double)(last->end_ns - last->start_ns)));
        bool is_timely = source->end_ns >= ht_max(last->start_ns, last->end_ns - slack_ns);
        bool is_possible = bytes + ending->bytes <= MOST_OF_PEAK * (double)ht_capture_run(merged)->peak_bytes;
        if (source->end_ns == last->end_ns || (is_timely && is_possible)) {
            bytes += ending->bytes;
            continue;
        }
        early++;
        for (size_t image = 1; image < source->capture.images.count; image++) {
            struct ht_image *merged_image = &merged->images.items[source->ids[HT_TABLE_IMAGES][image]];
            merged_image->left_early = true;
            merged_image->counts_at_end = false;
        }
    }
    take_back_beside_heap(merged);
    if (early)
        ht_merge_warn(merger,
                      "the end leaves out %zu of the %zu merged captures, which ended earlier; --pid shows any "
                      "process's own end",
                      early, merger->sources.count);
}
