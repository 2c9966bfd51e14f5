// The part of a ledger that holds CPU time. It is the end of the file, and signal handlers write it without a lock.
//
//   | header | dirty map | records ... | rows ... |
//
// Its texts, frames and nodes are like the ledger's others, but are named by their offsets in words from the start of
// this part. Each recording has a new part. The recorder must treat every byte as possibly garbage.
#pragma once

#include "arch/arch.h"
#include "base/compiler.h"

enum { HT_TIME_ROWS_PER_GROUP = 16 };

// Before each record and row. Only the agent reads it.
struct ht_time_link {
    uint32_t next; // With the same hash.
    uint32_t key_bytes;
};

struct ht_time_key {
    uint32_t node;
    uint32_t origin; // A node of the ledger proper, which the stack hangs from.
    uint32_t name;   // Text: the name of a thread that has no slot.
    uint16_t slot;
    uint16_t is_python;
};

// Any thread may add to it, and then sets its group's byte in the dirty map.
struct ht_time_row {
    struct ht_time_link link;
    struct ht_time_key key;
    int64_t ns, samples;
};

struct ht_time_header {
    uint32_t group_count; // No later group has ever been dirty.
    uint8_t dirty[];      // Cleared by the recorder.
};

// The part comes out of the cap on the ledger.
static inline uint64_t ht_time_part_bytes(uint64_t max_ledger_bytes) {
    return ht_max(ht_min(max_ledger_bytes / 4, 256 * HT_MIB) & -ht_page_size(), ht_page_size());
}

static inline uint64_t ht_time_rows_offset(uint64_t part_bytes) {
    return part_bytes / 2;
}

static inline uint64_t ht_time_most_rows(uint64_t part_bytes) {
    return (part_bytes - ht_time_rows_offset(part_bytes)) / sizeof(struct ht_time_row);
}

static inline uint64_t ht_time_records_offset(uint64_t part_bytes) {
    return ht_round_up(sizeof(struct ht_time_header) + ht_time_most_rows(part_bytes) / HT_TIME_ROWS_PER_GROUP + 1, 8);
}
