// Decides which requests get a stack. Each thread counts bytes down to a point drawn from an exponential distribution.
// The distribution has no memory, so bytes that are counted down twice, or whose sample is thrown away, add no bias.
// docs/sampling.md has the mathematics.
#pragma once

#include "agent/threads/gate.h"

HT_INLINE bool ht_sampler_counts_down(size_t size, size_t sees_all_sizes) {
    // Adding the complement takes off the size and one more, and carries if the countdown was above the size.
    uint64_t left = ~(size | sees_all_sizes);
    if (ht_unlikely(!ht_add_carries(&left, ht_tls.countdown)))
        return false;
    ht_tls.countdown = left;
    return true;
}

// The whole cost of a request that is not recorded. The countdown never exceeds the size from which all blocks are
// tracked, so this one comparison covers those too.
HT_INLINE bool ht_sampler_skips(size_t size) {
    return ht_sampler_counts_down(size, ht_load(ht_agent.sees_all_sizes));
}

// For a request that the countdown does not cover: whether it gets a stack.
bool ht_sampler_decides_for(size_t size);

// For a request that was not skipped, from inside the gate: sets ht_tls.is_sampled, and returns whether to record it.
HT_INLINE bool ht_sampler_picks(size_t size) {
    ht_tls.is_sampled =
        ht_load(ht_agent.level) == HT_LEVEL_EXACT || (!ht_sampler_counts_down(size, 0) && ht_sampler_decides_for(size));
    return ht_load(ht_agent.sees_all_sizes) || ht_tls.is_sampled;
}

// For a request that was not skipped and cannot be recorded. Keeping a countdown because it is short would be a bias.
void ht_sampler_passes(size_t size);

// After ht_sampler_skips has returned false: whether to record the request. If so, the caller must call ht_leave.
HT_INLINE bool ht_enter_for(size_t size) {
    if (ht_unlikely(!ht_enter())) {
        ht_sampler_passes(size);
        return false;
    }
    if (ht_unlikely(ht_load(ht_agent.snapshot_step)))
        ht_upcall_step_before_allocating();
    if (ht_likely(ht_sampler_picks(size)))
        return true;
    ht_leave();
    return false;
}

// The calling thread's next random number, from inside the gate.
uint64_t ht_sampler_random(void);

// What a sampled block of this size stands for. It depends on the size alone, so a free takes off the same.
struct ht_tally ht_sampler_weight(size_t size);

// For ht_row_key.size_class: 0 if the block was sure to be sampled.
uint8_t ht_sampler_size_class(size_t size);
