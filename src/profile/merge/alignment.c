// Puts the sources on one clock.
#include "profile/merge/merger.h"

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
