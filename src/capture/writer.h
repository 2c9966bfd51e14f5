// Keeps a file in step with a growing capture, within a cap on its size.
#pragma once

#include "capture/encoder.h"
#include "capture/renumbering.h"

struct ht_extent {
    uint64_t start, end;
};

struct ht_writer {
    struct ht_capture *capture;
    struct ht_encoder encoder;
    int fd; // Changes when the file is replaced.
    char *path;
    uint64_t max_bytes, file_bytes; // The cap and the size, both without the event log.
    uint64_t max_log_bytes, log_bytes;
    HT_VECTOR(struct ht_extent) log_extents; // Where the log is in the file, for copying it to the next.
    uint64_t most_pinned_bytes;
    struct ht_pins pins;
    uint64_t memory_limit_bytes; // For the timeline.
    bool spares_memory;          // Set it to have a large timeline thinned in memory well before the cap demands it.
    bool is_behind;   // The file's ids are not the capture's, or it lacks records, so nothing can be appended.
    bool is_abridged; // The file has less detail than the capture.
    int64_t due_ns;   // Of the next abridged file.
    bool has_failed;
    struct ht_error failure;
    struct ht_table_progress {
        size_t written;
        ht_ids touched;
        ht_buffer is_touched;
    } tables[HT_TABLE_COUNT];
};

// Takes over `fd`, which is empty and open at `path` for reading and writing. With a NULL path, as for a pipe, the file
// is only appended to: only its event log is capped. Writes nothing yet.
struct ht_writer *ht_writer_create(struct ht_capture *capture, int fd, const char *path, uint64_t max_bytes);
void ht_writer_destroy(struct ht_writer *writer);

// New records and the run are written unasked. Call this for any other record that has changed. `writer` may be NULL.
void ht_writer_touch(struct ht_writer *writer, enum ht_table table, uint32_t id);

// Appends what is new. Where that would pass the cap, it replaces the file with a compact one instead. See compact.h.
// After a failure the file still opens, and only ht_writer_rewrite tries again; the capture in memory stays bounded.
bool ht_writer_flush(struct ht_writer *writer, struct ht_error *error);

// ht_writer_flush for the end of a tick. A capture that has to be abridged is written only now and then.
bool ht_writer_tick(struct ht_writer *writer, struct ht_error *error);

// Makes the next flush write the whole capture, as it must after records have been renumbered.
void ht_writer_start_afresh(struct ht_writer *writer);

struct ht_pins ht_writer_pins(const struct ht_writer *writer);

// Ends the file with the cause. It allocates nothing, and any thread may call it.
void ht_writer_note_out_of_memory(const struct ht_writer *writer);

// Replaces the file, atomically, with the capture in its most compact form.
bool ht_writer_rewrite(struct ht_writer *writer, struct ht_error *error);

// ht_writer_rewrite at another path, which the writer keeps from then on.
bool ht_writer_save_as(struct ht_writer *writer, const char *path, struct ht_error *error);

// Sets most of the cap aside for an event log. Call it before the first flush.
void ht_writer_start_log(struct ht_writer *writer);

// How many events to gather for one call of ht_writer_log.
size_t ht_writer_batch_events(const struct ht_writer *writer);

// Appends one image's events at once, and keeps none in memory. They count from the next flush, and there must have
// been an earlier one. Fails if they do not fit under the cap, or cannot be written.
bool ht_writer_log(struct ht_writer *writer, const ht_events *events, struct ht_error *error);
