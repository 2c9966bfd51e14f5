// The Rust crate's allocator, which is told each block's size when that is freed.
//
// Where the crate records by itself, with no hooks and no recorder, a block that is not sampled then needs no record:
// it only changes its thread's counters. Elsewhere these calls are those of heaptide.h.
#pragma once

#include "base/tally.h"
#include "heaptide.h"

// Call it directly after a heaptide_start that has succeeded, before any block is counted.
void ht_sized_begin(void);

void *ht_sized_alloc(heaptide_allocating_call *call, void *context, size_t size);
void *ht_sized_realloc(heaptide_allocating_call *call, void *context, const void *old, size_t old_size, size_t size);
void ht_sized_free(const void *address, size_t size);

// All that has been allocated and is in no row.
struct ht_tally ht_sized_total(void);
