// The program's anonymous mappings, as ranges of addresses that do not overlap. All of this needs ht_agent.ranges_lock.
#pragma once

#include "base/compiler.h"

struct ht_range {
    uintptr_t start, end;
    uint32_t row; // 0 for a reservation, which is not heap.
    struct ht_range *lower, *higher;
};

void ht_ranges_start(void);

// The lowest range that ends above `address`, or NULL. Its row may be changed, and its end lowered.
struct ht_range *ht_range_from(uintptr_t address);

// Returns false if recording has been abandoned.
bool ht_range_insert(uintptr_t start, uintptr_t end, uint32_t row);

void ht_range_remove(struct ht_range *range);
