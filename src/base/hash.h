// Hashes for tables. They are fast and well spread, and make no promise against chosen input.
#pragma once

#include <string.h>

#include "base/compiler.h"

#define HT_GOLDEN_RATIO 0x9e3779b97f4a7c15u

// The high bits of the result are the good ones.
HT_INLINE uint64_t ht_hash_word(uint64_t word) {
    return word * HT_GOLDEN_RATIO;
}

// Every bit of the result depends on every bit of `word` (the SplitMix64 finalizer).
HT_INLINE uint64_t ht_hash_mix(uint64_t word) {
    word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9u;
    word = (word ^ (word >> 27)) * 0x94d049bb133111ebu;
    return word ^ (word >> 31);
}

// The analyzer cannot follow a struct that is read as bytes.
// NOLINTBEGIN(clang-analyzer-*)
static inline uint64_t ht_hash_bytes(const void *bytes, size_t length) {
    const char *next = bytes;
    uint64_t hash = ht_hash_word(length), word;
    for (; length >= sizeof word; length -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = ht_hash_mix(hash ^ word);
    }
    for (word = 0; length; length--)
        word = word << 8 | (uint8_t)*next++;
    return ht_hash_mix(hash ^ word);
}
// NOLINTEND(clang-analyzer-*)

HT_INLINE uint64_t ht_pair(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}
