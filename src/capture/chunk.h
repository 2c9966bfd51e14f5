// Opens one chunk of a file.
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "capture/format.h"

// Points `raw` at the payload, which is decompressed into `room` if need be.
bool ht_chunk_unpack(const struct ht_chunk_header *header, const uint8_t *payload, ht_buffer *room,
                     struct ht_cursor *raw, struct ht_error *error);
