#include "capture/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/compact.h"
#include "capture/lock.h"
#include "capture/timeline.h"

// A timeline above this size gives up the ticks that the finished file would not keep. Every fold goes through all of
// it.
#define MODEST_TIMELINE_BYTES (12 * HT_MIB)
enum { TICKS_BESIDE_FOLDS = 200 };

// About twenty times what abridging costs.
#define REST_PER_ROW_NS (50 * HT_MICROSECOND)

// What a record that the event log pins may take in an abridged file.
enum { PINNED_ROW_BYTES = 32, PINNED_IMAGE_BYTES = 256 };

// The timeline is not compressed in memory, so it may be larger than the cap there.
static uint64_t memory_for(uint64_t max_bytes) {
    return 3 * ht_min(max_bytes, UINT64_MAX / 3);
}

struct ht_writer *ht_writer_create(struct ht_capture *capture, int fd, const char *path, uint64_t max_bytes) {
    struct ht_writer *writer = ht_new(struct ht_writer, 1);
    *writer = (struct ht_writer){.capture = capture,
                                 .fd = fd,
                                 .path = path ? ht_copy_text(path) : NULL,
                                 .max_bytes = max_bytes,
                                 .memory_limit_bytes = memory_for(max_bytes)};
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++)
        writer->tables[table].written = ht_first_new_record(table);
    ht_lock_capture(fd);
    return writer;
}

void ht_writer_destroy(struct ht_writer *writer) {
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++)
        ht_vectors_free(&writer->tables[table].touched, &writer->tables[table].is_touched);
    ht_vector_free(&writer->log_extents);
    ht_encoder_deinit(&writer->encoder);
    ht_close_at(&writer->fd);
    free(writer->path);
    free(writer);
}

void ht_writer_touch(struct ht_writer *writer, enum ht_table table, uint32_t id) {
    if (!writer || id >= writer->tables[table].written)
        return;
    struct ht_table_progress *progress = &writer->tables[table];
    if (id >= progress->is_touched.count)
        ht_vector_resize(&progress->is_touched, progress->written);
    if (!progress->is_touched.items[id])
        ht_vector_push(&progress->touched, id);
    progress->is_touched.items[id] = true;
}

static void mark_written(struct ht_writer *writer) {
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++) {
        struct ht_table_progress *progress = &writer->tables[table];
        ht_vector_each (id, &progress->touched)
            progress->is_touched.items[*id] = false;
        progress->touched.count = 0;
        progress->written = ht_table_records(writer->capture, table)->count;
    }
}

static int by_id(const void *a, const void *b) {
    return ht_order(*(const uint32_t *)a, *(const uint32_t *)b);
}

// Where many records were touched, as all rows are at the end, their flags give the order faster than sorting does.
static void order_touched(struct ht_table_progress *progress) {
    if (progress->touched.count < progress->is_touched.count / 32) {
        ht_vector_sort(&progress->touched, by_id);
        return;
    }
    progress->touched.count = 0;
    for (uint32_t id = 0; id < progress->is_touched.count; id++)
        if (progress->is_touched.items[id])
            ht_vector_push(&progress->touched, id);
}

static void encode_changes(struct ht_writer *writer) {
    writer->encoder.out.count = 0;
    if (!writer->file_bytes)
        ht_encode_file_header(&writer->encoder);
    ht_writer_touch(writer, HT_TABLE_RUNS, 1);
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++) {
        struct ht_table_progress *progress = &writer->tables[table];
        order_touched(progress);
        ht_encode_table(&writer->encoder, writer->capture, table, &progress->touched, progress->written);
    }
    ht_encode_mark(&writer->encoder, HT_CHUNK_COMMIT);
}

static bool fail(struct ht_writer *writer, int os_errno) {
    writer->has_failed = true;
    return ht_fail_os(&writer->failure, os_errno, "cannot write %s", writer->path ? writer->path : "the capture");
}

// Someone may have moved the capture, removed it, or put another file in its place. Returns the name under which to
// replace it, or NULL. The caller frees it.
static char *own_path(const struct ht_writer *writer) {
    if (!writer->path || ht_path_leads_to(writer->path, writer->fd))
        return writer->path ? ht_copy_text(writer->path) : NULL;
    char *moved = ht_present_path(writer->fd);
    return moved || !access(writer->path, F_OK) ? moved : ht_copy_text(writer->path);
}

static void note_extent(struct ht_writer *writer, uint64_t start, uint64_t length) {
    size_t count = writer->log_extents.count;
    if (count && writer->log_extents.items[count - 1].end == start)
        writer->log_extents.items[count - 1].end += length;
    else if (writer->path)
        ht_vector_push(&writer->log_extents, (struct ht_extent){start, start + length});
}

static bool copy_log(const struct ht_writer *writer, int fd) {
    ht_vector_each (extent, &writer->log_extents) {
        for (off_t at = (off_t)extent->start; (uint64_t)at < extent->end;) {
            errno = ENODATA; // If someone has cut the file short.
            if (sendfile(fd, writer->fd, &at, extent->end - (uint64_t)at) <= 0)
                return false;
        }
    }
    return true;
}

static void drop_log(struct ht_writer *writer) {
    ht_capture_warn(writer->capture, "the event log was dropped, since the capture did not fit --max-size with it");
    ht_capture_run(writer->capture)->log = HT_LOG_CUT;
    ht_capture_run(writer->capture)->event_count = 0;
    writer->log_extents.count = writer->log_bytes = 0;
    writer->pins = (struct ht_pins){0};
}

// Leaves in the encoder all of a new file but its log and its commit.
static void encode_everything(struct ht_writer *writer, uint64_t max_bytes, bool leaves_room) {
    for (;;) {
        struct ht_compact_request request = {max_bytes, leaves_room, writer->pins};
        writer->is_abridged = ht_encode_compact(&writer->encoder, writer->capture, &request);
        if (writer->encoder.out.count + sizeof(struct ht_chunk_header) <= max_bytes || !writer->log_bytes)
            break;
        drop_log(writer);
    }
    mark_written(writer);
}

static bool write_mark(int fd, enum ht_chunk_type type) {
    struct ht_chunk_header mark = ht_chunk_mark(type);
    return ht_write_all(fd, &mark, sizeof mark);
}

static void replace_file(struct ht_writer *writer, const char *path, bool leaves_room) {
    encode_everything(writer, writer->max_bytes, leaves_room);
    const ht_buffer *out = &writer->encoder.out;
    ht_auto_free char *temporary = NULL;
    ht_auto_close int fd = ht_create_beside(path, &temporary);
    ht_lock_capture(fd);
    writer->is_behind = true;
    if (fd < 0 || !ht_write_all(fd, out->items, out->count) || !copy_log(writer, fd) ||
        !write_mark(fd, HT_CHUNK_COMMIT) || rename(temporary, path)) {
        fail(writer, errno);
        if (fd >= 0)
            unlink(temporary);
        return;
    }
    (void)write_mark(writer->fd, HT_CHUNK_REPLACED);
    close(writer->fd);
    writer->fd = ht_take_fd(&fd);
    writer->file_bytes = out->count + sizeof(struct ht_chunk_header);
    writer->has_failed = false;
    writer->is_behind = writer->is_abridged;
    writer->log_extents.count = 0;
    note_extent(writer, out->count, writer->log_bytes);

    int64_t rest_ns = ht_max(REST_PER_ROW_NS * (int64_t)writer->capture->rows.count, HT_SECOND);
    writer->due_ns = writer->is_abridged ? ht_capture_run(writer->capture)->duration_ns + rest_ns : 0;
}

// What cannot be replaced goes on as a stream does, with a new file after the old one.
static void append_new_file(struct ht_writer *writer) {
    encode_everything(writer, UINT64_MAX, false);
    const ht_buffer *out = &writer->encoder.out;
    if ((writer->file_bytes && !write_mark(writer->fd, HT_CHUNK_REPLACED)) ||
        !ht_write_all(writer->fd, out->items, out->count) || !write_mark(writer->fd, HT_CHUNK_COMMIT))
        fail(writer, errno);
    writer->file_bytes += out->count;
    writer->is_behind = false;
}

static bool append(struct ht_writer *writer) {
    encode_changes(writer);
    const ht_buffer *out = &writer->encoder.out;
    if (writer->path && writer->file_bytes + out->count > writer->max_bytes)
        return false;
    if (!ht_write_all(writer->fd, out->items, out->count))
        fail(writer, errno);
    writer->file_bytes += out->count;
    return true;
}

static void catch_up(struct ht_writer *writer) {
    writer->is_behind = writer->is_behind || !append(writer);
    if (!writer->is_behind)
        return;
    // A file that has lost its name to another is of use to nobody, and is left as it is.
    ht_auto_free char *path = own_path(writer);
    if (path)
        replace_file(writer, path, true);
    else if (!writer->path)
        append_new_file(writer);
}

// Nothing refers to a tick or a reading, so they can be thinned in memory while the file keeps them all.
static void limit_timeline(struct ht_writer *writer) {
    struct ht_capture *capture = writer->capture;
    size_t bytes = ht_timeline_bytes(capture), ticks = capture->ticks.count - 1;
    bool has_spare_ticks =
        writer->spares_memory && bytes > MODEST_TIMELINE_BYTES &&
        ticks > (ht_capture_has_folds(capture) ? TICKS_BESIDE_FOLDS : 4 * ht_ticks_worth_keeping(capture));
    if (!has_spare_ticks && bytes <= writer->memory_limit_bytes)
        return;
    ht_timeline_thin(capture, 3 * ticks / 4, true);
    writer->memory_limit_bytes = ht_max(memory_for(writer->max_bytes), ht_timeline_bytes(capture) * 3 / 2);
}

static bool outcome(const struct ht_writer *writer, struct ht_error *error) {
    if (writer->has_failed)
        *error = writer->failure;
    return !writer->has_failed;
}

static bool flush(struct ht_writer *writer, bool writes, struct ht_error *error) {
    if (writes && !writer->has_failed)
        catch_up(writer);
    limit_timeline(writer);
    mark_written(writer);
    return outcome(writer, error);
}

bool ht_writer_flush(struct ht_writer *writer, struct ht_error *error) {
    return flush(writer, true, error);
}

bool ht_writer_tick(struct ht_writer *writer, struct ht_error *error) {
    return flush(writer, !writer->is_behind || ht_capture_run(writer->capture)->duration_ns >= writer->due_ns, error);
}

bool ht_writer_rewrite(struct ht_writer *writer, struct ht_error *error) {
    ht_auto_free char *path = own_path(writer);
    if (path)
        replace_file(writer, path, false);
    return outcome(writer, error);
}

bool ht_writer_save_as(struct ht_writer *writer, const char *path, struct ht_error *error) {
    free(writer->path);
    writer->path = ht_copy_text(path);
    replace_file(writer, path, false);
    return outcome(writer, error);
}

void ht_writer_start_afresh(struct ht_writer *writer) {
    writer->is_behind = true;
    limit_timeline(writer);
    mark_written(writer);
}

struct ht_pins ht_writer_pins(const struct ht_writer *writer) {
    // The log of a pipe cannot be sent again, and so neither can the rest.
    bool is_stuck = !writer->path && ht_capture_run(writer->capture)->log;
    return is_stuck ? (struct ht_pins){SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX} : writer->pins;
}

void ht_writer_note_out_of_memory(const struct ht_writer *writer) {
    (void)write_mark(writer->fd, HT_CHUNK_OUT_OF_MEMORY);
}

void ht_writer_start_log(struct ht_writer *writer) {
    uint64_t rest_bytes = ht_min(writer->max_bytes / 4, 64 * HT_MIB);
    writer->max_log_bytes = writer->max_bytes - rest_bytes;
    writer->max_bytes = rest_bytes;
    writer->most_pinned_bytes = 2 * rest_bytes;
    writer->memory_limit_bytes = memory_for(rest_bytes);
    ht_capture_run(writer->capture)->log = HT_LOG_WHOLE;
}

// A batch fits whole or not at all, so a small cap needs small ones.
size_t ht_writer_batch_events(const struct ht_writer *writer) {
    return ht_min(writer->max_log_bytes / 32 + 1, (uint64_t)HT_BATCH_MAX_EVENTS);
}

bool ht_writer_log(struct ht_writer *writer, const ht_events *events, struct ht_error *error) {
    if (!outcome(writer, error))
        return false;
    ht_buffer *out = &writer->encoder.out;
    out->count = 0;
    ht_encode_events(&writer->encoder, events);
    const struct ht_capture *capture = writer->capture;
    struct ht_pins pins = {capture->processes.count, capture->images.count, capture->threads.count,
                           capture->rows.count};
    uint64_t pinned_bytes = PINNED_ROW_BYTES * (pins.rows + pins.threads) + PINNED_IMAGE_BYTES * pins.images;
    uint64_t scratch_bytes = pinned_bytes - ht_min(pinned_bytes, writer->max_bytes);
    if (writer->log_bytes + out->count + scratch_bytes > writer->max_log_bytes)
        return ht_fail(error, "it has reached the capture's size cap; raise --max-size");
    if (pinned_bytes > writer->most_pinned_bytes)
        return ht_fail(error, "it would name more stacks and processes than the capture's size cap has room for");
    writer->max_bytes += scratch_bytes;
    writer->max_log_bytes -= scratch_bytes;
    writer->pins = pins;
    if (!ht_write_all(writer->fd, out->items, out->count)) {
        fail(writer, errno);
        return outcome(writer, error);
    }
    note_extent(writer, writer->file_bytes + writer->log_bytes, out->count);
    writer->log_bytes += out->count;
    ht_capture_run(writer->capture)->event_count += (int64_t)events->count;
    return true;
}
