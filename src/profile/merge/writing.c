// Writes a merged capture. The event logs pass through a batch at a time, the earliest first.
#include "capture/event_batch.h"
#include "profile/merge/merge.h"

// A merge thins nothing.
#define NO_CAP_BYTES (UINT64_C(1) << 60)

struct log {
    const struct ht_merge_source *source;
    struct ht_event_reader reader;
    bool has_next;
    struct ht_event next; // In the merged capture's terms.
};

typedef HT_VECTOR(struct log) logs;

static bool advance(struct log *log, struct ht_error *error) {
    const struct ht_event *event = ht_event_reader_next(&log->reader);
    log->has_next = event;
    if (!event)
        return !log->reader.has_failed ||
               ht_fail(error, "cannot merge %s: %s", log->source->name, log->reader.failure.message);
    uint32_t *const *ids = log->source->ids;
    log->next = *event;
    log->next.time_ns = ht_min(ht_max(event->time_ns, 0), INT64_MAX - log->source->start_ns) + log->source->start_ns;
    log->next.image = ids[HT_TABLE_IMAGES][event->image];
    log->next.row = ids[HT_TABLE_ROWS][event->row];
    log->next.thread = ids[HT_TABLE_THREADS][event->thread];
    return true;
}

static struct log *earliest(const logs *all) {
    struct log *first = NULL;
    ht_vector_each (log, all)
        if (log->has_next && (!first || log->next.time_ns < first->next.time_ns))
            first = log;
    return first;
}

static bool copy_batch(struct ht_writer *writer, struct log *log, ht_events *batch, struct ht_error *error) {
    batch->count = 0;
    struct ht_event last;
    do {
        last = log->next;
        ht_vector_push(batch, last);
        if (!advance(log, error))
            return false;
    } while (log->has_next && log->next.image == last.image && log->next.time_ns >= last.time_ns &&
             batch->count < HT_BATCH_MAX_EVENTS);
    return ht_writer_log(writer, batch, error);
}

static bool copy_logs(struct ht_writer *writer, const ht_merge_sources *sources, struct ht_error *error) {
    ht_auto_vector logs all = {0};
    ht_auto_vector ht_events batch = {0};
    bool is_sound = true;
    ht_vector_each (source, sources)
        if (!source->omission && ht_capture_run(&source->capture)->log)
            ht_vector_push(&all, (struct log){source, {&source->capture}});
    ht_vector_each (log, &all)
        is_sound = is_sound && advance(log, error);
    for (struct log *log = earliest(&all); is_sound && log; log = earliest(&all))
        is_sound = copy_batch(writer, log, &batch, error);
    ht_vector_each (log, &all)
        ht_event_reader_deinit(&log->reader);
    return is_sound;
}

bool ht_merge_write(struct ht_capture *merged, const ht_merge_sources *sources, int fd, struct ht_error *error) {
    struct ht_writer *writer = ht_writer_create(merged, fd, NULL, NO_CAP_BYTES);
    struct ht_run *run = ht_capture_run(merged), whole = *run;
    bool is_written = true;
    ht_writer_start_afresh(writer);
    if (whole.log) {
        ht_writer_start_log(writer);
        run->log = whole.log;
        run->complete = false;
        is_written = ht_writer_flush(writer, error) && copy_logs(writer, sources, error);
        run->complete = whole.complete;
    }
    is_written = is_written && ht_writer_flush(writer, error);
    ht_writer_destroy(writer);
    return is_written;
}
