#include "capture/chunk.h"

#include <zstd.h>

bool ht_chunk_unpack(const struct ht_chunk_header *header, const uint8_t *payload, ht_buffer *room,
                     struct ht_cursor *raw, struct ht_error *error) {
    if (header->raw_bytes > ht_min((uint64_t)header->stored_bytes * HT_CHUNK_MAX_RATIO, HT_CHUNK_MAX_RAW_BYTES))
        return ht_fail(error, "a chunk of %u bytes claims to hold %u", header->stored_bytes, header->raw_bytes);
    if (header->raw_bytes != header->stored_bytes) {
        ht_vector_reserve(room, header->raw_bytes);
        if (ZSTD_decompress(room->items, header->raw_bytes, payload, header->stored_bytes) != header->raw_bytes)
            return ht_fail(error, "a chunk does not decompress");
        payload = room->items;
    }
    *raw = (struct ht_cursor){payload, payload + header->raw_bytes};
    return true;
}
