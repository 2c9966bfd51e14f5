// Merges a capture and encodes it for pushing, for the sanitizers to watch.
#pragma once

#include <sys/mman.h>

#include "base/file.h"
#include "capture/reader.h"
#include "profile/merge/merge.h"
#include "push/messages.h"

// Only the recorder's own captures are pushed, so the times are sound. The rows are a program's to scribble on.
static inline void encode_for_pushing(const struct ht_capture *capture, size_t max_bytes) {
    struct ht_interval interval = {0};
    ht_interval_advance(&interval, capture);
    struct ht_batch *batch = ht_batch_create(capture, &interval, &(struct ht_push_series){0}, 0);
    ht_auto_vector ht_buffer request = {0};
    for (size_t i = 0; i < HT_BATCH_PROFILES; i++)
        ht_otlp_request(&request, batch, &batch->profiles[i], &(ht_pairs){0}, max_bytes);
    ht_otlp_response(&capture->changes, max_bytes % 2);
    ht_batch_destroy(batch);
    ht_interval_deinit(&interval);
}

// The bytes are a capture that opens. What is merged from it must open too.
static inline void merge_with_itself(const uint8_t *bytes, size_t length) {
    struct ht_error error;
    ht_merge_sources sources = {0};
    for (int64_t copy = 0; copy < 2; copy++) {
        struct ht_merge_source source = {"name"};
        ht_capture_parse(&source.capture, bytes, length, &error);
        struct ht_run *run = ht_capture_run(&source.capture);
        run->start_unix_ns = ht_plus(run->start_unix_ns, copy * (run->duration_ns / 2));
        ht_vector_push(&sources, source);
    }
    struct ht_capture merged, again;
    ht_capture_init(&merged);
    ht_auto_close int fd = memfd_create("merged", 0);
    ht_auto_vector ht_buffer file = {0};
    if (ht_merge(&merged, &sources, &error) && ht_merge_write(&merged, &sources, dup(fd), &error)) {
        if (lseek(fd, 0, SEEK_SET) || !ht_read_up_to(fd, &file, SIZE_MAX) ||
            !ht_capture_parse(&again, file.items, file.count, &error))
            abort();
        ht_capture_deinit(&again);
    }
    ht_capture_deinit(&merged);
    ht_merge_sources_free(&sources);
}
