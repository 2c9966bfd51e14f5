// A uniform sample of the allocations. Each draws a random key, and those with the lowest keys are kept, so a thread
// takes the lock only when its key is below the highest that is in.
#pragma once

#include "agent/core/top_k.h"
#include "agent/threads/thread.h"

void ht_reservoir_start(void);

// Empties the reservoir and gives it a size, which may be 0. Needs the gate closed.
bool ht_reservoir_open(size_t capacity);

// `node` is the allocation's stack if that is known; else 0.
void ht_reservoir_offer(size_t size, enum ht_allocator allocator, uint32_t node, const void *hook_frame);

// Gives up to `most` samples to `take`, with the thread's id as their `extra`, and begins anew. Returns how many
// allocations they were drawn from. Needs the lock.
uint64_t ht_reservoir_drain(size_t most, void take(void *context, const struct ht_top_k_item *sample), void *context);
