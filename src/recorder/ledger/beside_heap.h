// One image's resident memory that is no heap and has a line: what its last RSS scan found, and the rows that show it.
#pragma once

#include "recorder/ledger/rows.h"

// Addresses that a stack is responsible for.
struct ht_owned_range {
    uint64_t start, end;
    uint64_t weight; // The bytes that they stand for.
    uint32_t node;   // In the capture.
};

typedef HT_VECTOR(struct ht_owned_range) ht_owned_ranges;

void ht_owned_ranges_sort(ht_owned_ranges *ranges);

// The ranges are sorted, and none lies within another.
bool ht_owned_ranges_overlap(const ht_owned_ranges *ranges, uint64_t start, uint64_t end);

struct ht_beside_amount {
    uint32_t node; // Its last frame is the marker for the kind of memory.
    struct ht_tally tally;
};

typedef HT_VECTOR(struct ht_beside_amount) ht_beside_amounts;

// A part of a file of shared memory.
struct ht_file_range {
    uint64_t file, start, end;
};

struct ht_shared_mapping {
    struct ht_file_range range;
    uint32_t node;
    bool is_huge;
    int64_t heap_bytes; // Those of its resident bytes that a row of the heap has already.
};

struct ht_beside_scan {
    ht_beside_amounts amounts; // Stacks and copies. Shared memory is divided among all the images.
    HT_VECTOR(struct ht_shared_mapping) mappings;
    HT_VECTOR(struct ht_file_range) resident; // Within those mappings.
};

void ht_beside_scan_deinit(struct ht_beside_scan *scan);

struct ht_beside_heap {
    ht_owned_ranges inherited[HT_INHERITED_KIND_COUNT]; // See inherited.h.
    bool has_read_inherited;

    struct ht_beside_scan scan;
    bool has_changed; // Since the rows were set.

    struct ht_map by_node; // To an index in `rows`, plus 1.
    HT_VECTOR(struct ht_beside_row {
        uint32_t row;
        struct ht_tally tally;
    }) rows;
};

void ht_beside_heap_deinit(struct ht_beside_heap *beside);
void ht_beside_heap_renumber(struct ht_beside_heap *beside, const struct ht_renumbering *renumbering);

// Takes over `scan`, and leaves it empty. An image that leaves is given an empty one.
void ht_beside_heap_replace(struct ht_beside_heap *beside, struct ht_beside_scan *scan);

// Adds the steps that bring the image's rows to these amounts, and all its other rows to 0.
void ht_beside_heap_set_rows(struct ht_beside_heap *beside, struct ht_ledger_rows *rows,
                             const ht_beside_amounts *amounts);
