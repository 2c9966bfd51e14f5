#include "capture/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "capture/encoder.h"
#include "capture/timeline.h"

struct ht_writer {
    struct ht_capture *capture;
    struct ht_encoder encoder;
    int fd;
    char *path;
    uint64_t max_bytes, file_bytes;
    uint64_t file_limit_bytes;   // Above max_bytes only if what is never thinned exceeds that.
    uint64_t memory_limit_bytes; // For the timeline.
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
    return writer;
}

void ht_writer_destroy(struct ht_writer *writer) {
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++) {
        ht_vector_free(&writer->tables[table].touched);
        ht_vector_free(&writer->tables[table].is_touched);
    }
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

static void encode_news(struct ht_writer *writer) {
    writer->encoder.out.count = 0;
    if (!writer->file_bytes)
        ht_encode_file_header(&writer->encoder);
    ht_writer_touch(writer, HT_TABLE_RUNS, 1);
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++) {
        struct progress *progress = &writer->tables[table];
        ht_vector_sort(&progress->touched, by_id);
        ht_encode_table(&writer->encoder, writer->capture, table, &progress->touched, progress->written);
    }
    ht_encode_mark(&writer->encoder, HT_CHUNK_COMMIT);
}

static void encode_whole_tables(struct ht_writer *writer, enum ht_table first, enum ht_table end) {
    for (enum ht_table table = first; table < end; table++) {
        ht_ids replaced = {.items = (uint32_t[]){1}, .count = table == HT_TABLE_RUNS};
        ht_encode_table(&writer->encoder, writer->capture, table, &replaced, first_record(table));
    }
    ht_encode_end_chunk(&writer->encoder);
}

static bool halve_timeline(struct ht_writer *writer) {
    size_t ticks = writer->capture->ticks.count - 1;
    ht_timeline_thin(writer->capture, ticks / 2);
    return ticks > 1;
}

// Thins the timeline until it takes at most `share` of the room that the other tables leave under the cap.
static void encode_everything(struct ht_writer *writer, double share) {
    ht_buffer *out = &writer->encoder.out;
    out->count = 0;
    ht_encode_file_header(&writer->encoder);
    encode_whole_tables(writer, 0, HT_TABLE_TICKS);
    size_t fixed_bytes = out->count;
    double room = share * ((double)writer->max_bytes - (double)fixed_bytes);
    do {
        out->count = fixed_bytes;
        encode_whole_tables(writer, HT_TABLE_TICKS, HT_TABLE_COUNT);
        ht_encode_mark(&writer->encoder, HT_CHUNK_COMMIT);
    } while ((double)(out->count - fixed_bytes) > room && halve_timeline(writer));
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
    return named.st_dev == ours.st_dev && named.st_ino == ours.st_ino;
}

static bool replace_file(struct ht_writer *writer, double share) {
    encode_everything(writer, share);
    mark_written(writer);
    const ht_buffer *out = &writer->encoder.out;
    ht_auto_free char *temporary = NULL;
    ht_auto_close int fd = ht_create_beside(writer->path, &temporary);
    if (fd < 0 || !ht_write_all(fd, out->items, out->count) || rename(temporary, writer->path)) {
        fail(writer, errno);
        if (fd >= 0)
            unlink(temporary);
        return false;
    }
    writer->file_bytes = out->count;
    writer->file_limit_bytes = out->count <= writer->max_bytes ? writer->max_bytes : out->count + out->count / 2;
    writer->has_failed = false;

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
