// Turns the bytes of chunks into records, and checks every id.
#pragma once

#include "base/error.h"
#include "capture/capture.h"
#include "capture/format.h"

// Adds a chunk's sections to the capture. `stacks_revision`, which may be NULL, rises if symbols, frames or nodes
// change.
bool ht_decode_chunk(struct ht_capture *capture, const struct ht_chunk_header *header, const uint8_t *payload,
                     uint64_t *stacks_revision, struct ht_error *error);

// Adds the data chunks and the events among whole chunks that follow one another.
bool ht_decode_chunks(struct ht_capture *capture, const ht_buffer *chunks, uint64_t *stacks_revision,
                      struct ht_error *error);

// Whether a data chunk says that the run is complete. It needs none of the chunks before it.
bool ht_chunk_completes_run(const struct ht_chunk_header *header, const uint8_t *payload);

// Points `raw` at the payload, which is decompressed into `room` if need be.
bool ht_chunk_unpack(const struct ht_chunk_header *header, const uint8_t *payload, ht_buffer *room,
                     struct ht_cursor *raw, struct ht_error *error);
