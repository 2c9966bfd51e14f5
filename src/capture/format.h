// The framing of a capture file: a header, and then chunks. docs/capture-format.md specifies it.
#pragma once

#include <zlib.h>

#include "base/compiler.h"

#define HT_CAPTURE_MAGIC "HEAPTIDE"
#define HT_CAPTURE_VERSION 1u

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are copied to and from the file as they are");

struct ht_file_header {
    char magic[8];
    uint32_t version;
};

enum ht_chunk_type {
    HT_CHUNK_DATA = 1,     // Sections of records.
    HT_CHUNK_COMMIT = 2,   // The chunks so far describe one consistent moment.
    HT_CHUNK_REPLACED = 3, // The capture goes on in a new file under the same name.
    HT_CHUNK_EVENTS = 4,   // A batch of the event log.
    // The digest and the sums are in a compact file, for a reader that finds it cut short.
    HT_CHUNK_DIGEST = 5,        // The sections of a small capture of its own, with the run and the largest rows.
    HT_CHUNK_SUMS = 6,          // The sections of the timeline as one tick. All other tables precede it.
    HT_CHUNK_OUT_OF_MEMORY = 7, // The recorder could not go on.
};

struct ht_chunk_header {
    uint32_t type;
    uint32_t stored_bytes;
    uint32_t raw_bytes; // Equal to stored_bytes if the payload is not compressed.
    uint32_t checksum;  // CRC-32 of the three fields above and the stored payload.
};

// These bound the memory that a small file can make a reader spend.
#define HT_CHUNK_MAX_RAW_BYTES HT_GIB
#define HT_CHUNK_MAX_RATIO 32

static inline uint32_t ht_chunk_checksum(const struct ht_chunk_header *header, const uint8_t *payload) {
    uLong sum = crc32(0, (const Bytef *)header, offsetof(struct ht_chunk_header, checksum));
    return (uint32_t)(header->stored_bytes ? crc32(sum, payload, header->stored_bytes) : sum);
}

// A whole chunk that has no payload.
static inline struct ht_chunk_header ht_chunk_mark(enum ht_chunk_type type) {
    struct ht_chunk_header mark = {type};
    mark.checksum = ht_chunk_checksum(&mark, NULL);
    return mark;
}
