#include "capture/events.h"

#include "capture/decoder.h"
#include "capture/event_batch.h"

const char *const ht_event_names[HT_EVENT_KIND_COUNT] = {
    [HT_EVENT_ALLOCATE] = "allocate", [HT_EVENT_FREE] = "free", [HT_EVENT_RESTORE] = "restore", [HT_EVENT_END] = "end"};

bool ht_events_check(const struct ht_capture *capture, struct ht_error *error) {
    return ht_capture_run(capture)->log || ht_fail(error, "the capture has no events; record them with --events");
}

static bool read_exactly(struct ht_event_reader *reader, void *bytes, size_t length) {
    const struct ht_log_source *source = &reader->capture->log_source;
    uint64_t offset = source->start + reader->offset;
    reader->offset += length;
    if (source->is_in_file ? pread(source->fd, bytes, length, (off_t)offset) != (ssize_t)length
                           : offset + length > source->chunks.count)
        return ht_fail(&reader->failure, "it is cut short");
    if (!source->is_in_file)
        memcpy(bytes, source->chunks.items + offset, length);
    return true;
}

static bool read_batch(struct ht_event_reader *reader) {
    struct ht_chunk_header header = {0};
    while (header.type != HT_CHUNK_EVENTS) {
        reader->offset += header.stored_bytes;
        if (!read_exactly(reader, &header, sizeof header))
            return false;
    }
    if (ht_max(header.stored_bytes, header.raw_bytes) > HT_BATCH_MAX_BYTES)
        return ht_fail(&reader->failure, "a batch is too large");
    ht_vector_reserve(&reader->stored, header.stored_bytes);
    if (!read_exactly(reader, reader->stored.items, header.stored_bytes))
        return false;
    if (ht_chunk_checksum(&header, reader->stored.items) != header.checksum)
        return ht_fail(&reader->failure, "a checksum is wrong");
    struct ht_cursor raw;
    return ht_chunk_unpack(&header, reader->stored.items, &reader->raw, &raw, &reader->failure) &&
           (ht_batch_decode(raw, reader->capture, &reader->batch) || ht_fail(&reader->failure, "a batch is malformed"));
}

const struct ht_event *ht_event_reader_next(struct ht_event_reader *reader) {
    // A growing file may have more than its last commit covers.
    if (reader->has_failed || reader->events_read >= ht_capture_run(reader->capture)->event_count)
        return NULL;
    if (reader->next == reader->batch.count) {
        reader->next = 0;
        reader->has_failed = !read_batch(reader);
    }
    if (reader->has_failed) {
        ht_fail_while(&reader->failure, "the event log is damaged after %lld events", (long long)reader->events_read);
        return NULL;
    }
    reader->events_read++;
    return &reader->batch.items[reader->next++];
}

void ht_event_reader_deinit(struct ht_event_reader *reader) {
    ht_vectors_free(&reader->stored, &reader->raw, &reader->batch);
}
