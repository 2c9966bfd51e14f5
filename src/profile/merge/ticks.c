// Interleaves the sources' ticks. Between two of its ticks a source holds what it held at the first.
#include "capture/timeline.h"
#include "profile/merge/merger.h"

// A source's tick, or, one beyond its last, its leaving.
struct turn {
    int64_t time_ns;
    size_t source, tick;
};

typedef HT_VECTOR(struct turn) turns;

struct contribution {
    struct ht_usage own;
    int64_t others_heap_bytes, others_resident_bytes; // At its last turn.
};

static int in_order(const void *a, const void *b) {
    const struct turn *first = a, *second = b;
    return ht_order(first->time_ns, second->time_ns) ?: ht_order(first->source, second->source) ?: ht_order(first->tick, second->tick);
}

static turns turns_of(const struct ht_merger *merger) {
    turns all = {0};
    for (size_t index = 0; index < merger->sources.count; index++) {
        const struct ht_merge_source *source = &merger->sources.items[index];
        for (size_t tick = 1; tick < source->capture.ticks.count; tick++)
            ht_vector_push(&all, (struct turn){source->capture.ticks.items[tick].usage.time_ns, index, tick});
        if (source->end_ns < ht_capture_run(merger->merged)->duration_ns)
            ht_vector_push(&all, (struct turn){source->end_ns + 1, index, source->capture.ticks.count});
    }
    ht_vector_sort(&all, in_order);
    return all;
}

static void add_changes(const struct ht_merge_source *source, size_t tick, ht_changes *changes) {
    const struct ht_capture *capture = &source->capture;
    const uint32_t *rows = source->ids[HT_TABLE_ROWS];
    if (tick == capture->ticks.count) {
        for (size_t row = 1; row < capture->rows.count; row++)
            ht_vector_push(changes, (struct ht_change){rows[row], ht_tally_minus((struct ht_tally){0},
                                                                                 capture->rows.items[row].live)});
        return;
    }
    for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);)
        ht_vector_push(changes, (struct ht_change){rows[at.change.row], at.change.live, at.change.total});
}

// When a source had its high is not known, so the others count with the less of what they held before and after.
static void move_sum(int64_t *sum, int64_t *sum_high, int64_t *others_before, int64_t own_before, int64_t own,
                     int64_t own_high) {
    int64_t others = ht_minus(*sum, own_before), high = ht_plus(own_high, ht_min(others, *others_before));
    *sum = ht_plus(others, own);
    *sum_high = ht_max(*sum_high, high);
    *others_before = others;
}

static void take_turn(struct ht_usage *sum, struct contribution *contribution, const struct ht_capture *capture,
                      size_t tick) {
    struct ht_usage own = tick < capture->ticks.count ? capture->ticks.items[tick].usage
                                                      : (struct ht_usage){.cpu_ns = contribution->own.cpu_ns};
    move_sum(&sum->heap_bytes, &sum->heap_high_bytes, &contribution->others_heap_bytes, contribution->own.heap_bytes,
             own.heap_bytes, own.heap_high_bytes);
    move_sum(&sum->resident_bytes, &sum->resident_high_bytes, &contribution->others_resident_bytes,
             contribution->own.resident_bytes, own.resident_bytes, own.resident_high_bytes);
    sum->cpu_ns = ht_plus(sum->cpu_ns, ht_minus(own.cpu_ns, contribution->own.cpu_ns));
    contribution->own = own;
}

void ht_merge_ticks(struct ht_merger *merger) {
    struct ht_capture *merged = merger->merged;
    struct ht_run *run = ht_capture_run(merged);
    ht_vector_each (row, &merged->rows)
        row->live = row->total = (struct ht_tally){0};
    ht_auto_vector turns all = turns_of(merger);
    ht_auto_free struct contribution *contributions = ht_new(struct contribution, merger->sources.count);
    ht_auto_vector ht_changes changes = {0};
    struct ht_usage sum = {0};
    ht_vector_each (turn, &all) {
        const struct ht_merge_source *source = &merger->sources.items[turn->source];
        add_changes(source, turn->tick, &changes);
        take_turn(&sum, &contributions[turn->source], &source->capture, turn->tick);
        // A tick may name a row only once.
        if (turn + 1 < all.items + all.count && turn[1].time_ns == turn->time_ns && turn[1].source != turn->source)
            continue;
        sum.time_ns = turn->time_ns;
        sum.heap_high_bytes = ht_max(sum.heap_high_bytes, sum.heap_bytes);
        sum.resident_high_bytes = ht_max(sum.resident_high_bytes, sum.resident_bytes);
        run->peak_resident_bytes = ht_max(run->peak_resident_bytes, sum.resident_high_bytes);
        ht_timeline_add_tick(merged, sum, &changes);
        changes.count = 0;
        sum.heap_high_bytes = sum.resident_high_bytes = 0;
    }
}

// Puts the sources on one clock.

static void shift(const struct ht_merge_source *source, int64_t *time_ns) {
    *time_ns = ht_min(ht_max(*time_ns, 0), source->end_ns - source->start_ns) + source->start_ns;
}

// 0 is "not yet".
static void shift_end(const struct ht_merge_source *source, int64_t *time_ns) {
    if (*time_ns)
        *time_ns = ht_plus(*time_ns, source->start_ns);
}

// Record 0 of the ticks then stands for the empty heap at the start.
static void shift_times(struct ht_merge_source *source) {
    struct ht_capture *capture = &source->capture;
    // Not held within the run, since this is how a process is known again in a later merge.
    ht_vector_each (process, &capture->processes) {
        process->start_ns = ht_plus(process->start_ns, source->start_ns);
        shift_end(source, &process->end_ns);
    }
    ht_vector_each (image, &capture->images) {
        shift(source, &image->start_ns);
        shift(source, &image->peak_ns);
        shift_end(source, &image->end_ns);
    }
    int64_t last_ns = 0;
    ht_vector_each (tick, &capture->ticks) {
        shift(source, &tick->usage.time_ns);
        last_ns = tick->usage.time_ns = ht_max(tick->usage.time_ns, last_ns);
    }
    ht_vector_each (reading, &capture->readings)
        shift(source, &reading->usage.time_ns);
    ht_vector_each (step, &capture->steps)
        shift(source, &step->time_ns);
    ht_vector_each (scan, &capture->scans)
        shift(source, &scan->time_ns);
    ht_vector_each (snapshot, &capture->snapshots)
        shift(source, &snapshot->time_ns);
    shift(source, &ht_capture_run(capture)->peak_ns);
}

// Nothing is known of it afterwards, so its images end there, with what they then held.
static void close_images(struct ht_merge_source *source) {
    struct ht_capture *capture = &source->capture;
    ht_vector_each (row, &capture->rows)
        if (!capture->images.items[row->image].has_end)
            row->end = row->live;
    ht_auto_free struct ht_usage *latest = ht_new(struct ht_usage, capture->images.count);
    ht_vector_each (reading, &capture->readings)
        latest[reading->image] = reading->usage;
    for (uint32_t id = 1; id < capture->images.count; id++) {
        struct ht_image *image = &capture->images.items[id];
        image->has_end = true;
        image->end_ns = image->end_ns ? image->end_ns : source->end_ns;
        if (!latest[id].heap_bytes && !latest[id].resident_bytes)
            continue;
        ht_vector_push(&capture->readings, (struct ht_reading){id, {source->end_ns + 1, .cpu_ns = latest[id].cpu_ns}});
        // Otherwise its last RSS scan would stand until the end, if it is part of that.
        if (!image->left_early && capture->scans.count > 1)
            ht_vector_push(&capture->scans, (struct ht_rss_scan){id, source->end_ns + 1});
    }
}

void ht_merge_align(struct ht_merger *merger) {
    struct ht_run *run = ht_capture_run(merger->merged);
    run->start_unix_ns = ht_capture_run(&merger->sources.items[0].capture)->start_unix_ns;
    ht_vector_each (source, &merger->sources) {
        source->start_ns = ht_capture_run(&source->capture)->start_unix_ns - run->start_unix_ns;
        source->end_ns = source->start_ns + ht_capture_run(&source->capture)->duration_ns;
        shift_times(source);
        run->duration_ns = ht_max(run->duration_ns, source->end_ns);
    }
    ht_vector_each (source, &merger->sources)
        if (source->end_ns < run->duration_ns)
            close_images(source);
}
