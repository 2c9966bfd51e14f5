// Decides which requests get a stack. Each thread counts bytes down to a point drawn from an exponential distribution.
// The distribution has no memory, so bytes that are counted down twice, or whose sample is thrown away, add no bias.
// docs/sampling.md has the mathematics.
#pragma once

#include "agent/agent.h"

// The whole cost of a request that is not sampled. The countdown never exceeds the size from which all blocks are
// tracked, and stays 0 at the exact level, so this one comparison covers those too.
HT_INLINE bool ht_sampler_skips(size_t size) {
    uint64_t countdown = ht_tls.countdown;
    if (ht_unlikely(size >= countdown))
        return false;
    ht_tls.countdown = countdown - size - 1;
    return true;
}

// For a request that ht_sampler_skips did not skip, at any level but exact: whether it is to be recorded.
bool ht_sampler_decides_for(size_t size);

// After ht_sampler_skips has returned false: whether to record the request.
HT_INLINE bool ht_sampler_picks(size_t size) {
    return ht_load(ht_agent.level) == HT_LEVEL_EXACT || ht_sampler_decides_for(size);
}

// The same. If it returns true, the caller must call ht_leave.
HT_INLINE bool ht_enter_for(size_t size) {
    return ht_sampler_picks(size) && ht_enter();
}

// Gives the calling thread its own sequence of draws.
void ht_sampler_seed(uint64_t seed);

HT_INLINE bool ht_sampler_is_certain(size_t size) {
    return ht_settings.level == HT_LEVEL_EXACT || size >= ht_settings.track_above_bytes;
}

// What a recorded block of this size stands for. It depends on the size alone, so a free takes off the same.
struct ht_tally ht_sampler_weight(size_t size);

// For ht_row_key.size_class.
uint8_t ht_sampler_size_class(size_t size);
