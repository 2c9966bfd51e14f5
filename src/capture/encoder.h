// Turns records into the bytes of chunks.
#pragma once

#include <zstd.h>

#include "capture/event_batch.h"
#include "capture/format.h"
#include "capture/tables.h"

struct ht_encoder {
    ht_buffer out; // Finished chunks.
    ht_buffer sections, records;
    struct ht_batch_encoder batches;
    ZSTD_CCtx *compressor;
};

void ht_encoder_deinit(struct ht_encoder *encoder);

void ht_encode_file_header(struct ht_encoder *encoder);

// The records from `first_new` to the table's end, after those in `replaced`, which is in rising order.
void ht_encode_table(struct ht_encoder *encoder, const struct ht_capture *capture, enum ht_table table,
                     const ht_ids *replaced, size_t first_new);

// Moves all that has been encoded to `out`.
void ht_encode_end_chunk(struct ht_encoder *encoder);

// The same, followed by a chunk without a payload.
void ht_encode_mark(struct ht_encoder *encoder, enum ht_chunk_type type);

// The same, followed by a chunk with these events. See ht_batch_encode.
void ht_encode_events(struct ht_encoder *encoder, const ht_events *events);
