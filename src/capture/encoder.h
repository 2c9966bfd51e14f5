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
    size_t full_chunk_bytes; // A chunk is ended at about this size, before compression. 0 is the usual size.
};

void ht_encoder_deinit(struct ht_encoder *encoder);

// A reader starts with the records that ht_capture_init makes.
static inline size_t ht_first_new_record(enum ht_table table) {
    return table == HT_TABLE_RUNS ? 2 : 1;
}

void ht_encode_file_header(struct ht_encoder *encoder);

// The records from `first_new` to the table's end, after those in `replaced`, which is in rising order.
void ht_encode_table(struct ht_encoder *encoder, const struct ht_capture *capture, enum ht_table table,
                     const ht_ids *replaced, size_t first_new);

// Moves all that has been encoded to `out`.
void ht_encode_end_chunk(struct ht_encoder *encoder);

// ht_encode_end_chunk for sections that are not of a data chunk and have been kept from filling one.
void ht_encode_end_chunk_as(struct ht_encoder *encoder, enum ht_chunk_type type);

// Ends the data chunk, and adds a chunk without a payload.
void ht_encode_mark(struct ht_encoder *encoder, enum ht_chunk_type type);

// Ends the data chunk, and adds a chunk with these events. See ht_batch_encode.
void ht_encode_events(struct ht_encoder *encoder, const ht_events *events);
