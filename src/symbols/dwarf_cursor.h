// DWARF's little-endian encodings, beyond the unsigned LEB128 that ht_get_varint reads.
#pragma once

#include "base/bytes.h"

// Returns a cursor over the next `length` bytes, and moves past them.
static inline struct ht_cursor ht_get_part(struct ht_cursor *cursor, uint64_t length) {
    if (length > ht_cursor_left(cursor)) {
        *cursor = (struct ht_cursor){cursor->end, cursor->end, true};
        return *cursor;
    }
    const uint8_t *start = cursor->next;
    cursor->next += length;
    return (struct ht_cursor){start, cursor->next};
}

static inline struct ht_cursor ht_cursor_at(struct ht_cursor section, uint64_t offset) {
    ht_get_part(&section, offset);
    return section;
}

static inline uint64_t ht_get_fixed(struct ht_cursor *cursor, size_t size) {
    struct ht_cursor part = ht_get_part(cursor, size);
    uint64_t value = 0;
    while (part.end != part.next)
        value = value << 8 | *--part.end;
    return value;
}

// In two's complement.
static inline uint64_t ht_get_signed_leb(struct ht_cursor *cursor) {
    const uint8_t *start = cursor->next;
    uint64_t value = ht_get_varint(cursor);
    size_t bits = 7 * (size_t)(cursor->next - start);
    return bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

// Never NULL.
static inline const char *ht_get_c_string(struct ht_cursor *cursor) {
    size_t left = ht_cursor_left(cursor);
    struct ht_cursor text = ht_get_part(cursor, (left ? strnlen((const char *)cursor->next, left) : 0) + 1);
    return text.overran ? "" : (const char *)text.next;
}
