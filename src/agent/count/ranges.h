// The program's anonymous mappings and its labels (see HT_LABEL_TAG), as ranges of addresses that do not overlap. All
// of this needs ht_agent.ranges_lock.
#pragma once

#include "agent/count/blocks.h"

enum ht_range_kind { HT_RANGE_RESERVED, HT_RANGE_HEAP, HT_RANGE_LABEL, HT_RANGE_KIND_COUNT };

struct ht_range {
    uintptr_t start, end;
    enum ht_range_kind kind;
    uint32_t node;         // A label's.
    struct ht_block block; // What it is counted as, if it is heap. Its size is not kept up.
    struct ht_range *lower, *higher;
};

void ht_ranges_start(void);

// The lowest range of this kind that ends above `address`, or NULL.
struct ht_range *ht_range_from(uintptr_t address, enum ht_range_kind kind);

// Returns false if recording has been abandoned.
bool ht_range_insert(const struct ht_range *model);

void ht_range_shorten(struct ht_range *range, uintptr_t end);
void ht_range_remove(struct ht_range *range);

// These two need the gate closed instead.
void ht_ranges_forget(void);
void ht_ranges_forget_rows(void);
