#include "capture/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/aside.h"
#include "base/file.h"
#include "capture/encoder.h"
#include "capture/lock.h"
#include "capture/timeline.h"

struct extent {
    uint64_t start, end;
};

struct ht_writer {
    struct ht_capture *capture;
    struct ht_encoder encoder;
    int fd;
    char *path;
    uint64_t max_bytes, file_bytes; // Without the event log.
    uint64_t max_log_bytes, log_bytes;
    HT_VECTOR(struct extent) log_extents; // Where the log is in the file, for copying it to the next.
    uint64_t file_limit_bytes;            // Above max_bytes only if what is never thinned exceeds that.
    uint64_t memory_limit_bytes;          // For the timeline.
    bool has_failed;
    struct ht_error failure;
    struct progress {
        size_t written;
        ht_ids touched;
        ht_buffer is_touched;
    } tables[HT_TABLE_COUNT];
};

// The timeline is not compressed in memory, so it may be this many times the cap there.
enum { MEMORY_RATIO = 3 };

// A reader starts with the same records as ht_capture_init.
static size_t first_record(enum ht_table table) {
    return table == HT_TABLE_RUNS ? 2 : 1;
}

struct ht_writer *ht_writer_create(struct ht_capture *capture, int fd, const char *path, uint64_t max_bytes) {
    struct ht_writer *writer = ht_new(struct ht_writer, 1);
    *writer = (struct ht_writer){.capture = capture,
                                 .fd = fd,
                                 .path = path ? ht_copy_text(path) : NULL,
                                 .max_bytes = max_bytes,
                                 .file_limit_bytes = max_bytes,
                                 .memory_limit_bytes = MEMORY_RATIO * max_bytes};
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++)
        writer->tables[table].written = first_record(table);
    ht_lock_capture(fd);
    return writer;
}

void ht_writer_destroy(struct ht_writer *writer) {
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++) {
        ht_vector_free(&writer->tables[table].touched);
        ht_vector_free(&writer->tables[table].is_touched);
    }
    ht_vector_free(&writer->log_extents);
    ht_encoder_deinit(&writer->encoder);
    ht_close_at(&writer->fd);
    free(writer->path);
    free(writer);
}

void ht_writer_touch(struct ht_writer *writer, enum ht_table table, uint32_t id) {
    struct progress *progress = &writer->tables[table];
    if (id >= progress->written)
        return;
    if (id >= progress->is_touched.count)
        ht_vector_resize(&progress->is_touched, progress->written);
    if (!progress->is_touched.items[id])
        ht_vector_push(&progress->touched, id);
    progress->is_touched.items[id] = true;
}

static void mark_written(struct ht_writer *writer) {
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++) {
        struct progress *progress = &writer->tables[table];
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
static void order_touched(struct progress *progress) {
    if (progress->touched.count < progress->is_touched.count / 32) {
        ht_vector_sort(&progress->touched, by_id);
        return;
    }
    progress->touched.count = 0;
    for (uint32_t id = 0; id < progress->is_touched.count; id++)
        if (progress->is_touched.items[id])
            ht_vector_push(&progress->touched, id);
}

static void encode_news(struct ht_writer *writer) {
    writer->encoder.out.count = 0;
    if (!writer->file_bytes)
        ht_encode_file_header(&writer->encoder);
    ht_writer_touch(writer, HT_TABLE_RUNS, 1);
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++) {
        struct progress *progress = &writer->tables[table];
        order_touched(progress);
        ht_encode_table(&writer->encoder, writer->capture, table, &progress->touched, progress->written);
    }
    ht_encode_mark(&writer->encoder, HT_CHUNK_COMMIT);
}

static void encode_whole_tables(struct ht_encoder *encoder, const struct ht_capture *capture, enum ht_table first,
                                enum ht_table end) {
    for (enum ht_table table = first; table < end; table++) {
        ht_ids replaced = {.items = (uint32_t[]){1}, .count = table == HT_TABLE_RUNS};
        ht_encode_table(encoder, capture, table, &replaced, first_record(table));
    }
    ht_encode_end_chunk(encoder);
}

// What follows the stacks in a compact file. Another thread encodes it meanwhile.
struct figures {
    const struct ht_capture *capture;
    struct ht_encoder encoder;
    size_t timeline_start; // In the encoder's output.
};

static void encode_timeline(struct figures *figures) {
    figures->encoder.out.count = figures->timeline_start;
    encode_whole_tables(&figures->encoder, figures->capture, HT_TABLE_TICKS, HT_TABLE_COUNT);
    ht_encode_mark(&figures->encoder, HT_CHUNK_COMMIT);
}

static void *encode_figures(void *context) {
    struct figures *figures = context;
    encode_whole_tables(&figures->encoder, figures->capture, HT_TABLE_ROWS, HT_TABLE_TICKS);
    figures->timeline_start = figures->encoder.out.count;
    encode_timeline(figures);
    return NULL;
}

static bool halve_timeline(struct ht_writer *writer) {
    size_t ticks = writer->capture->ticks.count - 1;
    ht_timeline_thin(writer->capture, ticks / 2);
    return ticks > 1;
}

// Thins the timeline until it takes at most `share` of the room that the other tables leave under the cap.
static void encode_everything(struct ht_writer *writer, double share) {
    struct figures figures = {writer->capture};
    struct ht_aside aside = ht_aside_start(encode_figures, &figures, writer->capture->rows.count > 1000);
    ht_buffer *out = &writer->encoder.out;
    const ht_buffer *rest = &figures.encoder.out;
    out->count = 0;
    ht_encode_file_header(&writer->encoder);
    encode_whole_tables(&writer->encoder, writer->capture, 0, HT_TABLE_ROWS);
    ht_aside_finish(&aside);
    double room = share * ((double)writer->max_bytes - (double)(out->count + figures.timeline_start));
    while ((double)(rest->count - figures.timeline_start) > room && halve_timeline(writer))
        encode_timeline(&figures);
    ht_put_bytes(out, rest->items, rest->count);
    ht_encoder_deinit(&figures.encoder);
}

static bool fail(struct ht_writer *writer, int os_errno) {
    writer->has_failed = true;
    return ht_fail_os(&writer->failure, os_errno, "cannot write %s", writer->path ? writer->path : "the capture");
}

// Someone may have moved the capture away, or put another file in its place.
static bool owns_path(const struct ht_writer *writer) {
    struct stat ours, named;
    if (!writer->path || fstat(writer->fd, &ours))
        return false;
    if (stat(writer->path, &named))
        return !ours.st_nlink;
    return ht_is_same_file(&named, &ours);
}

static void note_extent(struct ht_writer *writer, uint64_t start, uint64_t length) {
    size_t count = writer->log_extents.count;
    if (count && writer->log_extents.items[count - 1].end == start)
        writer->log_extents.items[count - 1].end += length;
    else if (writer->path)
        ht_vector_push(&writer->log_extents, (struct extent){start, start + length});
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

// The log goes between the header and the rest of what has been encoded.
static bool write_with_log(const struct ht_writer *writer, int fd) {
    const ht_buffer *out = &writer->encoder.out;
    size_t header_bytes = sizeof(struct ht_file_header);
    return ht_write_all(fd, out->items, header_bytes) && copy_log(writer, fd) &&
           ht_write_all(fd, out->items + header_bytes, out->count - header_bytes);
}

static bool replace_file(struct ht_writer *writer, double share) {
    encode_everything(writer, share);
    mark_written(writer);
    const ht_buffer *out = &writer->encoder.out;
    ht_auto_free char *temporary = NULL;
    ht_auto_close int fd = ht_create_beside(writer->path, &temporary);
    ht_lock_capture(fd);
    if (fd < 0 || !write_with_log(writer, fd) || rename(temporary, writer->path)) {
        fail(writer, errno);
        if (fd >= 0)
            unlink(temporary);
        return false;
    }
    writer->file_bytes = out->count;
    writer->file_limit_bytes = out->count <= writer->max_bytes ? writer->max_bytes : out->count + out->count / 2;
    writer->has_failed = false;
    writer->log_extents.count = 0;
    note_extent(writer, sizeof(struct ht_file_header), writer->log_bytes);

    writer->encoder.out.count = 0;
    ht_encode_mark(&writer->encoder, HT_CHUNK_REPLACED);
    (void)ht_write_all(writer->fd, out->items, out->count);
    close(writer->fd);
    writer->fd = ht_take_fd(&fd);
    return true;
}

static void append(struct ht_writer *writer) {
    encode_news(writer);
    const ht_buffer *out = &writer->encoder.out;
    if (writer->file_bytes + out->count > writer->file_limit_bytes && owns_path(writer))
        replace_file(writer, 0.5);
    else if (ht_write_all(writer->fd, out->items, out->count))
        writer->file_bytes += out->count;
    else
        fail(writer, errno);
}

static bool outcome(const struct ht_writer *writer, struct ht_error *error) {
    if (writer->has_failed)
        *error = writer->failure;
    return !writer->has_failed;
}

bool ht_writer_flush(struct ht_writer *writer, struct ht_error *error) {
    if (!writer->has_failed)
        append(writer);
    // Nothing refers to a tick or a reading, so they can be thinned in memory while the file keeps them all.
    if (ht_timeline_bytes(writer->capture) > writer->memory_limit_bytes) {
        halve_timeline(writer);
        writer->memory_limit_bytes =
            ht_max(MEMORY_RATIO * writer->max_bytes, ht_timeline_bytes(writer->capture) * 3 / 2);
    }
    mark_written(writer);
    return outcome(writer, error);
}

bool ht_writer_rewrite(struct ht_writer *writer, struct ht_error *error) {
    if (owns_path(writer))
        replace_file(writer, 1);
    return outcome(writer, error);
}

bool ht_writer_save_as(struct ht_writer *writer, const char *path, struct ht_error *error) {
    free(writer->path);
    writer->path = ht_copy_text(path);
    replace_file(writer, 1);
    return outcome(writer, error);
}

int ht_writer_fd(const struct ht_writer *writer) {
    return writer->fd;
}

void ht_writer_start_log(struct ht_writer *writer) {
    uint64_t rest_bytes = ht_min(writer->max_bytes / 4, 64 * HT_MIB);
    writer->max_log_bytes = writer->max_bytes - rest_bytes;
    writer->max_bytes = writer->file_limit_bytes = rest_bytes;
    writer->memory_limit_bytes = MEMORY_RATIO * rest_bytes;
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
    if (writer->log_bytes + out->count > writer->max_log_bytes)
        return ht_fail(error, "it has reached the capture's size cap; raise --max-size");
    if (!ht_write_all(writer->fd, out->items, out->count)) {
        fail(writer, errno);
        return outcome(writer, error);
    }
    note_extent(writer, writer->file_bytes + writer->log_bytes, out->count);
    writer->log_bytes += out->count;
    ht_capture_run(writer->capture)->event_count += (int64_t)events->count;
    return true;
}
